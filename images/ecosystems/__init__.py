"""What loopbox knows of each language."""

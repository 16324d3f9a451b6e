"""What `import loopbox` offers."""

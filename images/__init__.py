"""Building, caching and setting up the images that boxes start from."""

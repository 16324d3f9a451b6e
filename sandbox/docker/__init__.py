"""Boxes as containers. Importing this package does not load the Docker SDK."""

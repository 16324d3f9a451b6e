"""A run's private record of a tree, and the copies that are made from it."""

"""The only way out of a box: a filtering proxy."""

"""Measurements and long trials, which are too slow for the tests."""

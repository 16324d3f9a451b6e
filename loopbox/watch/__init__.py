"""Runs that start when a source changes. Nothing here prints."""

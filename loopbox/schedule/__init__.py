"""Runs that start at a time. Nothing here prints."""

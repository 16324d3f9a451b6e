"""Runs that start by themselves: when a source changes, or at a time. Nothing here prints."""

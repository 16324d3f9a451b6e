"""A box that runs commands."""

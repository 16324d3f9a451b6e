"""Run a coding agent in a throwaway container and get back a patch, with evidence."""

__version__ = "0.1.0"

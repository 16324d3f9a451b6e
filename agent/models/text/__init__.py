"""Calls and reasoning that travel as plain text."""

"""Helpers for text, numbers and lists."""

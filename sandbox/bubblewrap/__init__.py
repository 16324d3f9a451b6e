"""Boxes without a daemon."""

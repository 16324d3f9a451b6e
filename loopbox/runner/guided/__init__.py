"""Guided mode: loopbox finds the code to mend, and asks a small model for one function at a time."""

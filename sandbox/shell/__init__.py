"""Commands in a box, through one long-lived shell. Every engine builds on this."""

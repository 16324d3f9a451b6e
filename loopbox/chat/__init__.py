"""A run with a person in it. Nothing here reads or prints: the command line does that."""

"""One file for each protocol that a model server may speak."""

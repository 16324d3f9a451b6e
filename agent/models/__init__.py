"""One file per wire, and what the wires share."""

"""Work on the host around runs: applying a patch, tidying up, finding faults."""

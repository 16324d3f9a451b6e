"""Many jobs, on one machine or a Ray cluster."""

"""Source, private copy, baseline, patch."""

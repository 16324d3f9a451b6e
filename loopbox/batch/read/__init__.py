"""From a batch file to jobs."""

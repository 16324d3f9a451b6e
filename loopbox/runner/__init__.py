"""One run, from a job to a receipt. `lifecycle.py` is the way in."""

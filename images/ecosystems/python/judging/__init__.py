"""Reading Python code for those who judge a patch. It is parsed, and never run."""

"""The finish line: the checks, and the rules that keep a patch from being its own judge."""

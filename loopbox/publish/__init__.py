"""From a checked patch to a pull request, and following it there.

`plan` only reads, and `execute` does what a plan says. Both ask the remote and the forge how things stand, so
publishing again, or after a kill, repeats nothing.
"""

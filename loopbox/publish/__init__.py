"""From a checked patch to a pull request, and following it there.

`plan` only reads, and `carry_out` does what a plan says. Both ask the remote and the forge how things stand, so doing
it all twice, or after a kill, does nothing twice.
"""

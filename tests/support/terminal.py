"""The command line in a real pseudo-terminal."""

import os
from contextlib import contextmanager

import pexpect

from tests.support.cli import COMMAND

EDITOR_READY = "\x1b[?2004h"


class Terminal:
    def __init__(self, child):
        self.child = child

    def see(self, text):
        """All that was shown before `text`."""
        self.child.expect_exact(text)
        return self.child.before

    def type(self, keys):
        """At the next prompt."""
        shown = self.see(EDITOR_READY)
        self.child.send(keys)
        return shown

    def ask(self, line, answer):
        self.type(line + "\r")
        return self.see(answer)

    def command(self, line):
        """At the next prompt of a box's shell. Returns all that was shown before it."""
        self.child.expect(r"(?<!\x1b\[K\r)loopbox:/workspace\$ ")  # A resize draws the same prompt again.
        self.child.send(line + "\r")
        return self.child.before

    def ended(self):
        self.child.expect(pexpect.EOF)
        assert "Traceback" not in self.child.before
        return self.child.wait()


@contextmanager
def at_terminal(*args, term="xterm", cwd=None):
    words, env = [*COMMAND[1:], *map(str, args)], {**os.environ, "TERM": term}
    with pexpect.spawn(
        COMMAND[0], words, env=env, cwd=cwd, encoding="utf-8", timeout=90, dimensions=(40, 200)
    ) as child:
        child.delaybeforesend = None
        yield Terminal(child)

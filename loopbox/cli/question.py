"""The question between a preview and the act."""

import select
import sys

from loopbox.base.deadline import POLL, Deadline

from .screen import Screen


def agreed(screen: Screen, done: str, deadline: Deadline | None = None) -> bool:
    """Without a terminal the answer is no. `done` is the verb for what is then left undone, such as `removed`."""
    if sys.stdin.isatty():
        screen.write("Go ahead? [y/N] ")
        while deadline and not select.select([sys.stdin], [], [], POLL)[0]:
            deadline.check()
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return True
    screen.line(f"Nothing was {done}. To go ahead without a question, add --yes.")
    return False

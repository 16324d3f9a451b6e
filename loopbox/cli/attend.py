"""Running one run from the terminal: signals, the live view, the gate's questions, and the ending."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loopbox.base.errors import InputError
from loopbox.base.signals import interruptible
from loopbox.record.events import Entry, to_line
from loopbox.record.receipt import Receipt, to_json
from loopbox.runner.run import Caller

from .screen import Screen
from .summary import summarise
from .view import View


@contextmanager
def at_terminal(*, as_events: bool = False) -> Iterator[Caller]:
    view = View(Screen(sys.stderr))

    def listen(entry: Entry) -> None:
        if as_events:
            print(to_line(entry), flush=True)
        view(entry)

    with interruptible() as deadline, view.spinning():
        yield Caller(deadline, listen, view.confirm if person_present() else None)


def attend(start: Callable[[Caller], Receipt], *, as_json: bool = False, as_events: bool = False) -> int:
    """The exit status."""
    if as_json and as_events:
        raise InputError("--json and --events both write to stdout. Give one.")
    with at_terminal(as_events=as_events) as caller:
        receipt = start(caller)
    summarise(Screen(sys.stderr if as_json or as_events else sys.stdout), receipt)
    if as_json:
        print(to_json(receipt))
    return receipt.exit_status


def person_present() -> bool:
    """A job in the shell's background would be stopped for reading the terminal."""
    try:
        return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False

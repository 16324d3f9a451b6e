"""What a watch shows: one line while the checks pass, and a run's whole view when they do not."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from loopbox.record.events import Busy, Checked, Entry, Started, to_line
from loopbox.record.receipt import Receipt, to_json

from .screen import Screen
from .summary import summarise
from .view import View


class WatchView:
    def __init__(self, *, as_json: bool, as_events: bool) -> None:
        self._as_json, self._as_events = as_json, as_events
        self._screen, self._first = Screen(sys.stderr), True

    def say(self, text: str, style: str = "") -> None:
        with suppress(OSError):  # A closed terminal is no reason to stop in mid-run.
            self._screen.line((f"{datetime.now():%Y-%m-%d %H:%M:%S} ", "dim"), (text, style))

    def warn(self, text: str) -> None:
        self.say(text, "yellow")

    @contextmanager
    def following(self) -> Iterator[Callable[[Entry], None]]:
        view, run_id, failing = View(self._screen), "", False
        # The first run may build an image, and a log should say why that takes minutes.
        tells_waits, self._first = self._first or self._screen.is_terminal, False

        def listen(entry: Entry) -> None:
            nonlocal run_id, failing
            if self._as_events:
                print(to_line(entry), flush=True)
            match entry.event:
                case Started(id=started, kind="run"):
                    run_id = started
                case Checked(None, judgement) if run_id and judgement.verdict == "failed":
                    failing = True
                    self.say(f"The checks fail, so the run {run_id} goes to work.")
            if failing or (tells_waits and isinstance(entry.event, Busy)):
                view(entry)

        with view.spinning():
            yield listen

    def ended(self, receipt: Receipt) -> None:
        with suppress(OSError):
            summarise(self._screen if self._as_json or self._as_events else Screen(sys.stdout), receipt)
            if self._as_json:
                print(json.dumps(json.loads(to_json(receipt))), flush=True)

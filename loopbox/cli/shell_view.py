"""The live view around a shell. It keeps out of the way of what runs there."""

from collections.abc import Iterator
from contextlib import contextmanager

from loopbox.record.events import Busy, Checked, Copied, Entry, Started
from loopbox.sandbox.policy import Decision

from .screen import Screen
from .view import View


class ShellView(View):
    def __init__(self, screen: Screen, *, terse: bool) -> None:
        """A `terse` one adds no line to a command's own, but for a refused connection."""
        super().__init__(screen)
        self._terse, self._entered = terse, False
        self._held: list[Entry] | None = None

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """What happens meanwhile is shown afterwards."""
        self._held, self._entered = [], True
        try:
            yield
        finally:
            held, self._held = self._held, None
            self.restart_clock()
            for entry in held:
                self(entry)

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        inherited = isinstance(event, Started | Copied | Checked) and not self._entered
        wanted = isinstance(event, Decision) or (isinstance(event, Busy) and self.screen.is_terminal)
        if self._held is not None:
            self._held.append(entry)
        elif wanted or not (inherited or self._terse):
            super().__call__(entry)

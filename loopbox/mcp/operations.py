"""Long-running operations. Clients give up on a call after a minute, so a tool only begins one, to be polled."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from loopbox.agent.events import Replied
from loopbox.base.deadline import POLL, Deadline, in_background
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.record.events import Busy, Entry, Started
from loopbox.runner.run import Caller

AT_ONCE = 4
_REMEMBERED = 200


@dataclass(eq=False)
class Operation:
    deadline: Deadline
    id: str = ""
    turns: int = 0
    doing: str = "starting"
    future: Future[Any] = field(init=False)

    def listen(self, entry: Entry) -> None:
        match entry.event:
            case Started(id=run_id):
                self.id = run_id
            case Busy(text):
                self.doing = one_line(text, 200)
            case Replied(turn):
                self.turns, self.doing = turn, "working"


class Operations:
    def __init__(self, deadline: Deadline) -> None:
        self._deadline, self._lock = deadline, threading.Lock()
        self._all: list[Operation] = []

    def begin(self, start: Callable[[Caller], object]) -> Operation:
        """Returns once it has an id, or has failed."""
        with self._lock:
            running = [one for one in self._all if not one.future.done()]
            if len(running) >= AT_ONCE:
                raise InputError(f"{AT_ONCE} are running: {', '.join(one.id for one in running)}. Poll or stop one.")
            operation = Operation(Deadline(parent=self._deadline))
            operation.future = in_background(lambda: start(Caller(operation.deadline, operation.listen)))
            self._all = [*(one for one in self._all if one in running or one in self._all[-_REMEMBERED:]), operation]
        while not (operation.id or wait([operation.future], POLL / 5).done):
            pass
        return operation

    def find(self, run_id: str) -> Operation | None:
        return next((one for one in self._all if one.id == run_id), None)

    def close(self) -> None:
        """Runs end with their patch so far, and can be resumed."""
        self._deadline.interrupt()
        wait([one.future for one in self._all])

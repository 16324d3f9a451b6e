"""Another agent's requests as turns: whether one may begin, and the record of each.

Requests run side by side only while the limits would hold even if all of them used all that they may. So, as in
loopbox's own loop, only one turn can pass a budget.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

from loopbox.agent.events import Dropped, Emit, Replied, Reported
from loopbox.agent.messages import Call, Page, Reply, Usage, latest_results
from loopbox.agent.model import Remark
from loopbox.agent.models.retry import ATTEMPTS
from loopbox.agent.stops import Rules, Stop
from loopbox.agent.transcript import Transcript
from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import ModelError
from loopbox.base.text import one_line

from .pages import as_change

_MOST_REFUSALS = 5
_MOST_TOLD = 200
_MOST_OPEN_CALLS = 1000


class Closed(Exception):
    """No request is taken now. The text says why."""


class Meter:
    """The run's thread enters `serving`. The gateway's thread calls the rest."""

    def __init__(self, transcript: Transcript, emit: Emit) -> None:
        self._transcript, self._emit = transcript, emit
        self._rules: Rules | None = None
        """None outside `serving`."""
        self._working = Deadline()
        self._under_way: list[Usage] = []
        self._changed = threading.Condition()
        self._open_calls: dict[str, tuple[int, Call]] = {}
        self._told: set[Dropped | Remark] = set()
        self._refusals = 0
        self.ending: Stop | Exception | None = None
        """Why the gateway has stopped the agent."""
        self.failure: ModelError | None = None
        """Why the last request failed, if it did."""

    @contextmanager
    def serving(self, rules: Rules, deadline: Deadline) -> Iterator[Deadline]:
        """Requests are taken only in here. On leaving, those under way are cut off, and are in the record."""
        self.ending = self.failure = None
        self._working = Deadline(parent=deadline)
        self._rules = rules
        try:
            yield self._working
        finally:
            with self._changed:
                self._rules = None
                self._changed.wait_for(lambda: not self._under_way, 30)

    @property
    def is_open(self) -> bool:
        return bool(self._rules and not self._working.over)

    def end(self, why: Stop | Exception) -> None:
        if self._rules and not self.ending:
            self.ending = why
            self._working.interrupt()

    @asynccontextmanager
    async def turn(self, at_most: Usage) -> AsyncIterator[None]:
        while not self._admit(at_most):
            await asyncio.sleep(POLL / 5)
        try:
            yield
        finally:
            with self._changed:
                self._under_way.remove(at_most)
                self._changed.notify_all()

    def _admit(self, at_most: Usage) -> bool:
        with self._changed:
            if not ((rules := self._rules) and self.is_open):
                raise Closed("the agent's time is over")
            if rules.leaves_room(self._under_way):
                self._under_way.append(at_most)
                return True
            if not self._under_way and (stop := rules.before_turn()):
                self.end(stop)
                raise Closed(stop.text)
        return False

    def note_results(self, page: Page) -> None:
        """Only those after the page's last reply: some servers give every call the same id."""
        for result in latest_results(page.messages):
            if opened := self._open_calls.pop(result.call_id, None):
                self._emit(Reported(*opened, result))

    def note_turn(self, page: Page, reply: Reply) -> None:
        turn = self._transcript.total_turns + 1
        self.note_results(page)  # The agent may have asked again before the last reply was in the record.
        self._emit(as_change(page, self._transcript.relayed))
        self._emit(Replied(turn, reply))
        calls = [*self._open_calls.items(), *((call.id, (turn, call)) for call in reply.calls)]
        self._open_calls = dict(calls[-_MOST_OPEN_CALLS:])

    def note_failure(self, failure: ModelError | None) -> None:
        """An agent may find a way around a refusal. Some only repeat the request, for minutes."""
        self.failure = failure
        self._refusals = self._refusals + 1 if failure and failure.kind not in ATTEMPTS else 0
        if failure and (failure.lasting or self._refusals >= _MOST_REFUSALS):
            self.end(failure)

    def note_dropped(self, names: Iterable[str]) -> None:
        for name in names:
            self._tell(Dropped(one_line(name, 200)))

    def remark(self, text: str) -> None:
        self._tell(Remark(text))

    def _tell(self, event: Dropped | Remark) -> None:
        """Each thing once, and not so many that an agent could fill the trace."""
        if event not in self._told and len(self._told) < _MOST_TOLD:
            self._told.add(event)
            self._emit(event)

"""How far a batch has come and what it has spent. Workers write to it, and a view may read it at any time."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, replace

from loopbox.agent.events import Called, Compacted, Replied, Returned
from loopbox.agent.messages import Usage
from loopbox.agent.model import Remark
from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.agent.tools.box import subject
from loopbox.record.events import Busy, Event
from loopbox.record.receipt import Receipt
from loopbox.report import outcomes

OUTCOMES = ("passed", "unfinished", "unchanged", "unchecked", "failed", "error", "interrupted")


def outcome_of(receipt: Receipt) -> str:
    """That of its run, unless the job never got its chance to earn a verdict."""
    if receipt.stopped_because in INFRASTRUCTURE:
        return "error"
    return "interrupted" if receipt.stopped_because == "interrupted" else outcomes.outcome(receipt)


def usage_in(event: Event) -> Usage | None:
    if isinstance(event, Replied):
        return event.reply.usage
    return event.usage if isinstance(event, Compacted) else None


@dataclass(frozen=True)
class RunningJob:
    job: str
    attempt: int
    since: float
    turn: int = 0
    doing: str = "starting"


@dataclass(frozen=True)
class Progress:
    total: int
    counts: Counter[str]
    running: tuple[RunningJob, ...]
    spent: float
    seconds_left: float | None


class ProgressTracker:
    def __init__(self) -> None:
        self.total = self.expected = 0
        """All jobs, and those of them that look as if they will run."""
        self.spent = 0.0
        self._counts = Counter[str]()
        self._running: dict[str, RunningJob] = {}
        self._ran, self._began = 0, 0.0
        self._lock = threading.Lock()

    def start(self, job: str, attempt: int) -> None:
        with self._lock:
            self._began = self._began or time.monotonic()
            self._running[job] = RunningJob(job, attempt, time.monotonic())

    def observe(self, job: str, event: Event) -> None:
        with self._lock:
            if usage := usage_in(event):
                self.spent += usage.cost_usd or 0
            if now := self._running.get(job):
                self._running[job] = _after(now, event)

    def end(self, job: str, receipt: Receipt | None) -> None:
        with self._lock:
            self._ran += self._running.pop(job, None) is not None
            if receipt:
                self._counts[outcome_of(receipt)] += 1

    def progress(self) -> Progress:
        with self._lock:
            to_go = max(self.expected - self._ran, len(self._running))
            left = (time.monotonic() - self._began) / self._ran * to_go if self._ran else None
            return Progress(self.total, self._counts.copy(), tuple(self._running.values()), self.spent, left)


def _after(now: RunningJob, event: Event) -> RunningJob:
    match event:
        case Busy(text) | Remark(text):
            return replace(now, doing=text)
        case Called(turn, call):
            return replace(now, turn=turn, doing=f"{call.tool} {subject(call)}")
        case Returned():
            return replace(now, doing="waiting for the model")
    return now

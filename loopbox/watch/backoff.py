"""When a watch may ask the model again. Decisions only: the time is passed in."""

import math
from collections import Counter

from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.record.receipt import Receipt

_FIRST_WAIT = 5
_LONGEST_WAIT = 3600
_MOST_PAID_TRIES = 3


class Backoff:
    def __init__(self) -> None:
        self.tried: dict[str, str] = {}
        """The run that each failing state of the files has had."""
        self.retry_at = math.inf
        self._faults = 0
        self._paid: Counter[str] = Counter()

    def after_run(self, files: str, receipt: Receipt, now: float, *, lasting: bool = False) -> float | None:
        """Seconds until the same files are tried again, or None if they are not to be."""
        if receipt.stopped_because in INFRASTRUCTURE:
            self._paid[files] += bool(receipt.turns)
            if self._paid[files] < _MOST_PAID_TRIES:
                return self.after_fault(now, lasting=lasting)
        if receipt.stopped_because != "already_passing":
            self.tried[files] = receipt.id
        self.reset()
        return None

    def after_fault(self, now: float, *, lasting: bool = False) -> float:
        """A fault that is not the code's. One that only a person can mend gets the longest wait at once."""
        wait: float = _LONGEST_WAIT if lasting else min(_LONGEST_WAIT, _FIRST_WAIT * 3**self._faults)
        self._faults, self.retry_at = self._faults + 1, now + wait
        return wait

    def reset(self) -> None:
        self._faults, self.retry_at = 0, math.inf

    @property
    def waiting(self) -> bool:
        return self._faults > 0

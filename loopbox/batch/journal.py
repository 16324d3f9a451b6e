"""The batch's memory: which run belongs to which job, what it was made from, and how it ended.

Each line is whole in itself, and a job's last line wins. A line is written before its run starts and again when it
ends, so if the second is lost the run's own folder has the result. Only an offset per job is held in memory.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from loopbox.checks.results import Proof
from loopbox.record.receipt import Receipt

from .exports import append_line, as_line


class Attempt(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    job: str
    run: str = ""
    """Empty if the job's input proved bad, which leaves no run."""
    number: int = 1
    escalated: bool = False
    inputs: str
    source: str = ""
    spent_before: float | None = None
    """By the job's other runs, stale and lost ones too."""
    was: str | None = None
    """The id under which the journal knew the job until now."""
    receipt: Receipt | None = None
    best: "Attempt | None" = None
    """Of the job's earlier attempts at the same inputs, the best whose patch passed."""

    @property
    def chosen(self) -> "Attempt":
        """The attempt that is the job's result: the best whose patch passed, or else this one."""
        passed = {_rank(a.receipt): a for a in (self, self.best) if a and a.receipt and a.receipt.verdict == "passed"}
        return passed[min(passed)] if passed else self

    @property
    def succeeded(self) -> bool:
        """Whether the chosen attempt did."""
        receipt = self.chosen.receipt
        return bool(receipt and receipt.succeeded)

    @property
    def spent(self) -> float | None:
        own = self.receipt.usage.cost_usd if self.receipt else None
        known = [cost for cost in (self.spent_before, own) if cost is not None]
        return round(sum(known), 8) if known else None

    def as_best(self) -> "Attempt | None":
        """What the next attempt has to beat."""
        chosen = self.chosen
        passed = chosen.receipt and chosen.receipt.verdict == "passed"
        return chosen.model_copy(update={"best": None}) if passed else None

    def ended(self, receipt: Receipt) -> "Attempt":
        return self.model_copy(update={"receipt": receipt.model_copy(update={"steps": [], "dir": None})})


def _rank(receipt: Receipt) -> tuple[bool, int, float, int]:
    """The lowest is the best: a finished run, the strongest proof, the fewest unrun lines, the smallest patch."""
    checks = receipt.checks
    return (
        not receipt.succeeded,
        get_args(Proof).index(checks.proof or "none"),
        math.inf if checks.lines_unrun is None else checks.lines_unrun,
        receipt.lines_added + receipt.lines_removed,
    )


class Journal:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._offsets: dict[str, int] = {}
        if not path.exists():
            return
        with path.open("rb") as file:
            offset = 0
            for line in file:
                with suppress(ValidationError):  # Torn by a kill or a full disk.
                    self._note(Attempt.model_validate_json(line), offset)
                offset += len(line)

    def __contains__(self, job: str) -> bool:
        return job in self._offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Attempt]:
        """The last attempt of every job."""
        return (attempt for job in list(self._offsets) if (attempt := self.last(job)))

    def last(self, job: str) -> Attempt | None:
        if (offset := self._offsets.get(job)) is None:
            return None
        with self._path.open("rb") as file:
            file.seek(offset)
            return Attempt.model_validate_json(file.readline())

    def add(self, attempt: Attempt) -> None:
        with self._lock:
            self._note(attempt, append_line(self._path, as_line(attempt.model_dump())))

    def _note(self, attempt: Attempt, offset: int) -> None:
        if attempt.was:
            self._offsets.pop(attempt.was, None)
        self._offsets[attempt.job] = offset

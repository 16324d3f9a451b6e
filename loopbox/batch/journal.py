"""The batch's memory: which run belongs to which job, what it was made from, and how it ended.

Each line is whole in itself, and a job's last line wins. A line is written before its run starts and again when it
ends, so if the second is lost the run's own folder has the result. Only an offset per job is held in memory.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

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

    @property
    def spent(self) -> float | None:
        own = self.receipt.usage.cost_usd if self.receipt else None
        known = [cost for cost in (self.spent_before, own) if cost is not None]
        return round(sum(known), 8) if known else None

    def ended(self, receipt: Receipt) -> "Attempt":
        return self.model_copy(update={"receipt": receipt.model_copy(update={"steps": [], "dir": None})})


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

"""Keeps a run from filling the disk. Engines cannot put a quota on a mounted folder, so the host watches."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.repeating import repeating
from loopbox.base.tree import tree_size
from loopbox.base.units import size_text
from loopbox.record.store import RunFolder
from loopbox.sandbox.box import Engine

_POLL_HOST = 0.25
_POLL_ENGINE = 1.0
_MEASURE = 60.0
_FULL = 64 * 1024
"""With less free than this, writes fail in the box too, whatever --min-free-disk allows."""
NO_SPACE = "The disk is full. Free some space (see `loopbox gc`)."


class DiskFull(SandboxError):
    """No run can go on here until space is freed."""


class DiskQuota:
    def __init__(self, folder: RunFolder, most: int, least_free: int, stopper: Deadline) -> None:
        self._folder, self._most, self._least_free, self._stopper = folder, most, least_free, stopper
        self.breach: SandboxError | None = None
        """Why the quota has interrupted `stopper`."""
        self._in_engine: Callable[[], int] = lambda: 0
        self._size, self._free = 0, self._free_now()
        self._taken = 0
        """Since the size was measured. What is freed meanwhile, by anybody, is not set against it."""
        self._next_measure = time.monotonic() + _MEASURE

    def check(self) -> None:
        self._check_host()
        self._check_engine()

    @contextmanager
    def watching_host(self) -> Iterator[None]:
        """Stops the run in mid-command if need be."""
        self._check_host()
        with repeating(partial(self._stop_on_breach, self._check_host), _POLL_HOST):
            yield

    @contextmanager
    def watching_engine(self, engine: Engine, run_id: str) -> Iterator[None]:
        """The same, for volumes and writable roots. Asking may be slow, so it has a thread of its own."""
        wanted = Deadline(parent=self._stopper)
        self._in_engine = partial(engine.disk_used, run_id, wanted, limit=self._most)
        with repeating(partial(self._stop_on_breach, self._check_engine), _POLL_ENGINE):
            try:
                yield
            finally:
                wanted.interrupt()

    def _check_host(self) -> None:
        """Asking for free space is quick, so the copies are measured only when it falls, or once in a while."""
        free = self._free_now()
        if free < self._least_free:
            raise DiskFull(
                f"The disk of {self._folder.path.parent} has only {size_text(free)} free, and runs stop under "
                f"{size_text(self._least_free)}. Free some space (see `loopbox gc`), or lower --min-free-disk."
            )
        if free < _FULL:
            raise DiskFull(NO_SPACE)
        start = time.monotonic()
        self._taken, self._free = self._taken + max(0, self._free - free), free
        if self._size + self._taken > self._most or start > self._next_measure:
            self._size = max(map(tree_size, [self._folder.workspace, *self._folder.scratch.glob("*")]))
            self._taken, self._next_measure = 0, start + max(_MEASURE, 20 * (time.monotonic() - start))
        self._require_room(self._size, "The workspace")

    def _check_engine(self) -> None:
        self._require_room(self._in_engine(), "What the boxes wrote")

    def _require_room(self, size: int, what: str) -> None:
        if size > self._most:
            raise SandboxError(
                f"{what} grew to {size_text(size)}, past its {size_text(self._most)}. "
                "If it needs that much, raise --max-workspace-size."
            )

    def _stop_on_breach(self, check: Callable[[], None]) -> None:
        if self.breach:
            return
        try:
            with suppress(OSError, Cancelled):
                check()
        except SandboxError as error:
            self.breach = error
            self._stopper.interrupt()

    def _free_now(self) -> int:
        return shutil.disk_usage(self._folder.path).free

"""Throwaway copies of the baseline, one after another. Each is made from the last, at the cost of what differs."""

import mmap
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Event

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.trash import throw_away
from loopbox.base.tree import Owner

from .baseline import Baseline
from .patch import Patch
from .store.checkout import Checkout


class Copies:
    def __init__(
        self, baseline: Baseline, scratch: Path, owner: Callable[[Deadline], Owner | None] = lambda deadline: None
    ) -> None:
        self._baseline, self._scratch, self._owner = baseline, scratch, owner
        self._spare: list[Checkout] = []
        self.lent = Event()
        """Set once the first copy is written."""

    @contextmanager
    def lend(
        self, patch: Patch | None, revert: Collection[str], deadline: Deadline, *, last_use: bool = False
    ) -> Iterator[Path]:
        """The baseline with `patch`. Every box on it must be closed before the block ends.

        A copy's times show which files an earlier box touched. So one that is to hold a secret has its `last_use`.
        """
        checkout = self._reused(patch, revert, deadline) or self._new(patch, revert, deadline)
        self.lent.set()
        try:
            yield checkout.folder
            if not last_use and self._shows_every_write:
                self._spare.append(checkout)
        finally:
            if checkout not in self._spare:
                throw_away(checkout.folder.parent)

    def get_ready(self, deadline: Deadline) -> None:
        """Use a wait to make the next `lend` quicker."""
        if self._spare:
            checkout = self._spare.pop()
            with suppress(OSError), _removed_on_error(checkout.folder.parent):
                checkout.reset(deadline)
                self._spare.append(checkout)

    def close(self) -> None:
        """Remove the copy that waits for its next use."""
        while self._spare:
            throw_away(self._spare.pop().folder.parent)

    def _reused(self, patch: Patch | None, revert: Collection[str], deadline: Deadline) -> Checkout | None:
        if not self._spare:
            return None
        checkout = self._spare.pop()
        with suppress(SandboxError), _removed_on_error(checkout.folder.parent):
            self._baseline.rewrite(checkout, patch, revert=revert, deadline=deadline)
            return checkout
        return None

    def _new(self, patch: Patch | None, revert: Collection[str], deadline: Deadline) -> Checkout:
        self._scratch.mkdir(parents=True, exist_ok=True)
        with _removed_on_error(Path(tempfile.mkdtemp(prefix="check-", dir=self._scratch))) as folder:
            owner = self._owner(deadline)
            return self._baseline.checkout(folder / "tree", patch, revert=revert, owner=owner, deadline=deadline)

    @cached_property
    def _shows_every_write(self) -> bool:
        """On some file systems, tmpfs among them, a write through a memory map leaves a file's times as they were."""
        with suppress(OSError), tempfile.TemporaryFile(dir=self._scratch, buffering=0) as file:
            file.write(b"0")
            os.utime(file.fileno(), (0, 0))
            with mmap.mmap(file.fileno(), 1) as mapped:
                mapped[0] += 1
            return os.fstat(file.fileno()).st_mtime != 0
        return False


@contextmanager
def _removed_on_error(folder: Path) -> Iterator[Path]:
    try:
        yield folder
    except BaseException:
        throw_away(folder)
        raise

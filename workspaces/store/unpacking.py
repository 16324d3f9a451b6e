"""Writing many files out of packs. Worker processes run this, so it imports little."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.tree import CHUNK, Blob, Tree

from .marks import Mark, mark
from .objects import index_row, inflate

Packed = tuple[str, tuple[int, str], tuple[int, int, str], int]
"""A file's path, its mode and id, its offset, size and pack, and the mtime to give it."""
Written = tuple[Mark | None, bytes]
"""A file's mark, and its row in git's index."""


def write_packed(folder: Path, packs: Path, files: Sequence[Packed], deadline: Deadline) -> list[Written]:
    @cache
    def opened(pack: str) -> int:
        return stack.enter_context(open(f"{packs}/pack-{pack}.pack", "rb", buffering=0)).fileno()

    deadline.check()
    found = []
    with ExitStack() as stack, Tree(folder) as tree:
        for path, entry, (offset, size, pack), mtime in files:
            if size < CHUNK:  # Deflating never makes it longer than this.
                blob = Blob(entry[0], size, (zlib.decompress(os.pread(opened(pack), size + size // 8 + 64, offset)),))
            else:
                blob = watched(Blob(entry[0], size, inflate(f"{packs}/pack-{pack}.pack", offset)), deadline)
            found.append(written(path, entry, tree.write(path, blob, mtime)))
    return found


def written(path: str, entry: tuple[int, str], status: os.stat_result) -> Written:
    """Where ctime counts in whole seconds, a box could write before it ticks, so there is no mark."""
    return mark(status) if status.st_ctime_ns % 10**9 else None, index_row(path, entry, status)


def watched(blob: Blob, deadline: Deadline) -> Blob:
    def chunks() -> Iterator[bytes]:
        for chunk in blob.chunks:
            deadline.check()
            yield chunk

    return Blob(blob.mode, blob.size, chunks())

"""Writing many files out of packs. Worker processes run this, so it imports little."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.tree import CHUNK, Blob, Tree
from loopbox.base.workers import acting_as

from .marks import Mark, mark
from .objects import index_row, inflate_at

Packed = tuple[str, tuple[int, str], tuple[int, int, str], int]
"""A file's path, its mode and id, its offset, size and pack, and the mtime to give it."""
Written = tuple[Mark | None, bytes]
"""A file's mark, and its row in git's index."""


def write_packed(folder: Path, packs: Path, files: Sequence[Packed], deadline: Deadline) -> list[Written]:
    deadline.check()
    found = []
    with ExitStack() as stack, Tree(folder) as tree:
        names = {place[2] for _, _, place, _ in files}
        opened = {name: stack.enter_context(open(f"{packs}/pack-{name}.pack", "rb")).fileno() for name in names}
        stack.enter_context(acting_as(tree.owner))
        for path, entry, (offset, size, pack), mtime in files:
            if size < CHUNK:  # Deflating never makes it longer than this.
                data = zlib.decompress(os.pread(opened[pack], size + size // 4 + 64, offset), 15, size)
                blob = Blob(entry[0], size, (data,))
            else:
                blob = watched(Blob(entry[0], size, inflate_at(opened[pack], offset)), deadline)
            found.append(tree.write(path, blob, mtime))
    # Apart from the writing: between system calls, with the processor's caches cold, it takes three times as long.
    return [written(path, entry, status) for (path, entry, _, _), status in zip(files, found, strict=True)]


def written(path: str, entry: tuple[int, str], status: os.stat_result) -> Written:
    """Where ctime counts in whole seconds, a box could write before it ticks, so there is no mark."""
    return mark(status) if status.st_ctime_ns % 10**9 else None, index_row(path, entry, status)


def watched(blob: Blob, deadline: Deadline) -> Blob:
    def chunks() -> Iterator[bytes]:
        for chunk in blob.chunks:
            deadline.check()
            yield chunk

    return Blob(blob.mode, blob.size, chunks())

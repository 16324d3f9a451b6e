"""Where loopbox keeps things, and the two ways it shares files safely: renames and locks."""

import fcntl
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from .deadline import POLL, Deadline


def home() -> Path:
    """Holds the runs."""
    return _chosen("LOOPBOX_HOME") or platformdirs.user_data_path("loopbox")


def cache() -> Path:
    """Holds only what can be made again: fetched tools, clones, what set-up left in a workspace."""
    return _chosen("LOOPBOX_CACHE") or platformdirs.user_cache_path("loopbox")


def _chosen(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Readers see the old file or the new one, whenever the writer dies or the disk fills."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(name, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(name)
        raise


def flush(paths: Iterable[Path]) -> None:
    """Wait until the files are on the disk. Side by side, they share its journal's commits."""

    def one(path: Path) -> None:
        with path.open("rb", buffering=0) as file:
            os.fsync(file)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(one, paths))


@contextmanager
def locked(path: Path, wait: Deadline | None = None) -> Iterator[None]:
    """Hold `path` against other threads and processes. The lock dies with its holder.

    Waits until `wait` ends; without it, raises BlockingIOError if the lock is taken.
    """
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with path.open("ab") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if wait is None:
                    raise
                wait.sleep(POLL)
        yield

"""The copy of each job's patch in a batch's `patches/`, where the user may keep files too.

A file there is loopbox's own only while it has a name and a content that loopbox gave it. No other is removed or
written over.
"""

import hashlib
import itertools
import os
import threading
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from loopbox.base import folders

from .exports import append_line

PATCHES = "patches"
_DIGESTS = ".patches.sha256"


class PatchCopies:
    def __init__(self, out: Path, earlier: Iterable[tuple[str, bytes]], notice: Callable[[str], None]) -> None:
        """`earlier` has the names and contents of the copies so far. It is read only if their digests are missing."""
        self.path, self._digests, self._notice = out / PATCHES, out / _DIGESTS, notice
        self._lock = threading.Lock()
        self.path.mkdir(exist_ok=True, mode=0o700)
        if not self._digests.exists():
            folders.write_whole(self._digests, b"".join(_digest_line(name, data) for name, data in earlier))
        self._own = set(self._digests.read_bytes().splitlines(keepends=True))

    def write(self, name: str, data: bytes) -> None:
        wanted, found = _digest_line(name, data), self._on_disk(name)
        with self._lock:
            if wanted not in self._own:  # Before the file, so that no kill makes it pass for the user's.
                append_line(self._digests, wanted)
                self._own.add(wanted)
        if found == wanted:
            return
        if found not in self._own and os.path.lexists(self.path / name):
            self._set_aside(name)
        folders.write_whole(self.path / name, data)

    def remove_all_but(self, names: Collection[str]) -> None:
        for name in os.listdir(self.path):
            if name not in names and self._on_disk(name) in self._own:
                (self.path / name).unlink()

    def _on_disk(self, name: str) -> bytes | None:
        path = self.path / name
        readable = name.endswith(".diff") and os.path.isfile(path) and os.access(path, os.R_OK)
        return _digest_line(name, path.read_bytes()) if readable and not path.is_symlink() else None

    def _set_aside(self, name: str) -> None:
        places = (self.path / f"{name}.edited-{number}" for number in itertools.count(1))
        aside = next(place for place in places if not os.path.lexists(place))
        (self.path / name).rename(aside)
        self._notice(f"{PATCHES}/{name} was not what the batch wrote there, so it is kept as {aside.name}.")


def _digest_line(name: str, data: bytes) -> bytes:
    return os.fsencode(f"{hashlib.sha256(data).hexdigest()}  {PATCHES}/{name}\n")

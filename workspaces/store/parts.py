"""The parts of a large source, which runs share through hard links.

A part is a pack, its index and a list of its files. It is named by a hash of the three, and never changes. It holds
nothing but files of the tree that it was made for, so sharing it shows no run what it would not have had.

There is no store beside the runs, only signposts to a run that has each part. So a part goes with the last run that
uses it, and a signpost that is wrong or missing costs no more than a copy.
"""

import hashlib
import json
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.tree import CHUNK

from .objects import Files, PackWriter, writing_pack

PART_NAME = re.compile("[0-9a-f]{40}")
LEAST_BYTES = 256 * 1024
"""The smallest size that parts have on average. A source below it is not worth sharing."""
_MOST_PARTS = 128
_SUFFIXES = (".pack", ".idx", ".json")


class Part(NamedTuple):
    name: str
    files: Mapping[str, tuple[int, str]]
    places: Mapping[str, tuple[int, int]]


def cut(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """Paths in order, in runs of about one size. A path's own name decides whether a run ends with it.

    So an edit changes the part that holds it, and nearly always leaves all other parts as they were.
    """
    aim = max(LEAST_BYTES, 1 << (sum(sizes.values()) // _MOST_PARTS).bit_length())
    paths = []
    for path in sorted(sizes):
        paths.append(path)
        chance = zlib.crc32(os.fsencode(path)) * 0x9E3779B1 % 2**32  # A bare CRC keeps similar names together.
        if chance * aim < sizes[path] << 32:
            yield paths
            paths = []
    if paths:
        yield paths


def read_list(packs: Path, name: str) -> tuple[Mapping[str, tuple[int, str]], Mapping[str, tuple[int, int]]]:
    files, places = json.loads((packs / f"pack-{name}.json").read_bytes())
    return files, places


class Signposts:
    """A link by a part's name leads to its pack, and one by a state to the link of the part that was made in it."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "parts"

    def recall(self, state: str, packs: Path, deadline: Deadline) -> Part | None:
        """Put into `packs` the part that was made in `state`, if a run still has it."""
        with suppress(OSError):
            if self._borrow(name := os.readlink(self.folder / state), packs, deadline):
                return Part(name, *read_list(packs, name))
        return None

    def add(self, packs: Path, fill: Callable[[PackWriter], Files], state: str | None, deadline: Deadline) -> Part:
        """Make a part in `packs`. If a run has the same one, they share it."""
        draft = _draft(packs)
        with writing_pack(draft, 1, deadline) as pack:
            files = {path: (mode, oid) for path, (mode, oid) in fill(pack).items()}
        draft.with_suffix(".json").write_text(json.dumps([files, pack.places], separators=(",", ":")))
        name = _digest(draft, deadline)
        if self._borrow(name, packs, deadline):
            _remove(draft)
        else:
            _name(draft, name)
            self._point(name, packs / f"pack-{name}.pack")
        if state:
            self._point(state, Path(name))
        return Part(name, files, pack.places)

    def mend(self, others: Iterable[Path]) -> None:
        """Point those that lead nowhere into one of the `others`, which are folders of packs, or remove them."""
        for pack in (pack for packs in others for pack in packs.glob("pack-*.pack")):
            if PART_NAME.fullmatch(name := pack.stem.removeprefix("pack-")) and not os.path.exists(self.folder / name):
                self._point(name, pack)
        for link in self.folder.glob("*"):
            if not os.path.exists(link):  # If it has just come to life, that costs no more than a copy.
                link.unlink(missing_ok=True)

    def _borrow(self, name: str, packs: Path, deadline: Deadline) -> bool:
        """Link the part into `packs`, if it is whole and only this user can change it."""
        draft = _draft(packs)
        try:
            theirs = Path(os.readlink(self.folder / name))
            for suffix in _SUFFIXES:
                os.link(theirs.with_suffix(suffix), draft.with_suffix(suffix), follow_symlinks=False)
                found = draft.with_suffix(suffix).lstat()
                if not stat.S_ISREG(found.st_mode) or found.st_uid != os.geteuid():
                    return False
            if whole := _digest(draft, deadline) == name:
                _name(draft, name)
            return whole
        except OSError:  # Its run is gone, or lies on another disk.
            return False
        finally:
            _remove(draft)

    def _point(self, key: str, target: Path) -> None:
        with suppress(OSError):
            for folder in (self.folder.parent, self.folder):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            (self.folder / key).unlink(missing_ok=True)
            (self.folder / key).symlink_to(target)


def _draft(packs: Path) -> Path:
    return packs / f"draft-{os.urandom(8).hex()}"


def _digest(stem: Path, deadline: Deadline) -> str:
    digest = hashlib.sha256()
    for suffix in _SUFFIXES:
        with stem.with_suffix(suffix).open("rb", buffering=0) as file:
            while chunk := file.read(CHUNK // 4):
                deadline.check()
                digest.update(chunk)
    return digest.hexdigest()[:40]


def _name(draft: Path, name: str) -> None:
    for suffix in _SUFFIXES:
        draft.with_suffix(suffix).chmod(0o444)
        draft.with_suffix(suffix).replace(draft.with_name(f"pack-{name}{suffix}"))


def _remove(stem: Path) -> None:
    for suffix in _SUFFIXES:
        stem.with_suffix(suffix).unlink(missing_ok=True)

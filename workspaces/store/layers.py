"""A workspace is three layers: the source, what set-up made, and a patch.

A patch is always against the source alone, so that it applies to the user's checkout. Where set-up and the patch
both changed a file, their edits are merged.
"""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from loopbox.base.deadline import Deadline
from loopbox.base.tree import LINK, Blob, parents
from loopbox.workspaces.git import Git, GitError
from loopbox.workspaces.ignore import Caches, IgnoreRules

from .objects import Files, TreeEntry, folders_of, write_loose
from .snapshot import Snapshot

T = TypeVar("T")
Edits = Mapping[str, TreeEntry | None]
"""None deletes."""


def overlay(lower: Mapping[str, T], edits: Mapping[str, T | None]) -> dict[str, T]:
    """Where a file and a folder want the same name, the edit wins."""
    if not edits:
        return dict(lower)
    upper = {path: entry for path, entry in edits.items() if entry}
    gone = folders_of(upper) | edits.keys()
    if buried := upper.keys() & folders_of(lower):
        gone |= {path for path in lower if not buried.isdisjoint(parents(path))}
    return {path: entry for path, entry in lower.items() if path not in gone} | upper


def undo(edits: Edits, paths: Collection[str], files: Files) -> Edits:
    """The edits that leave `paths` as they are in `files`: also without those that would be in their way."""
    fit = overlay({p: entry for p, entry in edits.items() if entry}, {p: files[p] for p in paths if p in files})
    return {path: entry for path, entry in edits.items() if path not in paths and (not entry or path in fit)}


@dataclass(frozen=True)
class Layers:
    source: Snapshot
    made: Snapshot
    caches: Caches

    @cached_property
    def files(self) -> Files:
        """The baseline: the source as set-up left it."""
        return overlay(self.source.files, {**dict.fromkeys(self.made.replaced), **self.made.files})

    @cached_property
    def rules(self) -> IgnoreRules:
        return IgnoreRules([*self.source.rules, *self.made.rules])

    @property
    def source_time(self) -> int:
        """The mtime of every source file: whole seconds in the past, which archives and shared folders keep."""
        return self.source.recorded - 10

    @property
    def made_time(self) -> int:
        """Later than the sources, unless it was built from other ones."""
        return self.source_time + (4 if self.made.tree == self.source.tree else -4)

    def blob(self, entry: TreeEntry) -> Blob:
        return (self.made if entry.oid in self.made.places else self.source).blob(entry)

    def with_setup(self, path: str, patched: TreeEntry | None, deadline: Deadline) -> TreeEntry | None:
        """A patched source file as it stands in a workspace."""
        return self._merge(self.source.files.get(path), self.files.get(path), patched, deadline)

    def without_setup(self, path: str, found: TreeEntry | None, deadline: Deadline) -> TreeEntry | None:
        """The reverse. Set-up's edit stays in if it cannot be told apart."""
        alone = self._merge(self.files.get(path), self.source.files.get(path), found, deadline)
        return alone if self.with_setup(path, alone, deadline) == found else found

    def _merge(
        self, base: TreeEntry | None, other: TreeEntry | None, ours: TreeEntry | None, deadline: Deadline
    ) -> TreeEntry | None:
        if not (base and other and ours) or base == other or LINK in (base.mode, other.mode, ours.mode):
            return ours
        mode = other.mode if ours.mode == base.mode else ours.mode
        if base.oid in (other.oid, ours.oid):
            return TreeEntry(mode, ours.oid if base.oid == other.oid else other.oid)
        with tempfile.TemporaryDirectory() as scratch:
            names = [str(Path(scratch, name)) for name in ("ours", "base", "other")]
            for name, entry in zip(names, (ours, base, other), strict=True):
                with open(name, "wb") as file:
                    file.writelines(self.blob(entry).chunks)
            try:
                merged = Git(self.source.folder)("merge-file", "--stdout", *names, deadline=deadline)
            except GitError:
                return ours
        return TreeEntry(mode, write_loose(self.source.folder, Blob.of(merged), deadline))

"""Compare a tree that a box wrote with the baseline.

No git directory or ignore file in the tree has a say in a patch. A file goes unread only if its inode and ctime,
which a box cannot set, are those of a moment when it was known to be unchanged.
"""

import os
import stat
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from loopbox.base.deadline import Deadline
from loopbox.base.tree import Tree, git_mode
from loopbox.workspaces.ignore import RULES_LIMIT, RuleFile, git_can_hold, is_git, match

from .layers import Layers
from .marks import Mark, mark, settled
from .objects import PackWriter, TreeEntry, hash_blob, write_loose
from .snapshot import Snapshot

_CACHE_TAG = "CACHEDIR.TAG"

_HEADER = 40
"""The least that a file adds to a patch, besides its name."""

_LONGEST_PATH = 3500
"""Past about this, git cannot put a file into a checkout."""


@dataclass
class Scan:
    """One pass over a tree. `marks` are those of the last pass, and are brought up to date."""

    layers: Layers
    tree: Tree
    marks: dict[str, Mark]
    deadline: Deadline
    left_out: list[str] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)
    _began: int = field(default_factory=time.time_ns)

    def edits(self, room: int) -> dict[str, TreeEntry | None]:
        """What differs from the baseline and belongs in a patch. New content goes into the private store.

        Files that would grow the tree by more than `room` in all, the largest first, go unread into `too_large`.
        """
        source = self.layers.source
        same: list[str] = []
        found = dict(self._candidates(same.append))
        gone = source.files.keys() - same - found.keys()
        edits: dict[str, TreeEntry | None] = {path: None for path in sorted(gone) if path in self.layers.files}
        old_sizes = {p: source.size(source.files.get(p)) for p, now in found.items() if not self._unchanged(p, now)}
        freed = Counter(source.size(source.files[path]) for path in edits)
        for path in sorted(old_sizes, key=lambda path: found[path].st_size - old_sizes[path]):
            size = found[path].st_size
            # Moving a file costs a patch next to nothing, however large the file.
            if freed[size] and (entry := self._hash(path)) and entry.oid in source.places:
                freed[size] -= 1
                edits[path] = entry
                continue
            with self.tree.blob(path) as blob:
                if not blob:
                    edits[path] = None
                elif (cost := max(0, blob.size - old_sizes[path]) + _HEADER + 2 * len(path)) > room:
                    self.too_large.append(path)
                else:
                    room -= cost
                    edits[path] = TreeEntry(blob.mode, write_loose(source.folder, blob, self.deadline))
        return edits

    def _hash(self, path: str) -> TreeEntry | None:
        with self.tree.blob(path) as blob:
            return TreeEntry(blob.mode, hash_blob(blob, self.deadline)) if blob else None

    def _unchanged(self, path: str, status: os.stat_result) -> bool:
        if self.marks.get(path) == mark(status):
            return True
        entry = self.layers.files.get(path)
        if not entry or status.st_size != self.layers.blob(entry).size or self._hash(path) != entry:
            return False
        if settled(status, self._began):
            self.marks[path] = mark(status)
        return True

    def _candidates(self, unchanged: Callable[[str], None]) -> Iterator[tuple[str, os.stat_result]]:
        source, made, marks = self.layers.source, self.layers.made, self.marks
        pending = [("", False)]
        while pending:
            folder, ignored = pending.pop()
            self.deadline.check()
            for path, status in self.tree.list(folder).items():
                if marks.get(path) == mark(status):
                    unchanged(path)
                elif stat.S_ISDIR(status.st_mode):
                    if path in source.folders:
                        pending.append((path, ignored or self.layers.rules.ignore(path, True)))
                    elif path in made.folders or self._admit(path, status, ignored):
                        pending.append((path, path in made.folders))
                elif path in source.files and git_mode(status) and git_can_hold(path, git_mode(status)):
                    yield path, status
                elif path in made.files:
                    if int(status.st_mtime) != self.layers.made_time:
                        self.left_out.append(path)
                elif self._admit(path, status, ignored):
                    yield path, status

    def _admit(self, path: str, status: os.stat_result, ignored: bool) -> bool:
        """Whether something new may be in a patch. If not, it is listed."""
        self.deadline.check()
        is_folder, mode = stat.S_ISDIR(status.st_mode), git_mode(status)
        if path == ".git":
            return False
        if (
            ignored
            or not (is_folder or mode)
            or not git_can_hold(path, mode)
            or len(os.fsencode(path)) > _LONGEST_PATH
            or self.layers.rules.ignore(path, is_folder)
            or match(self.layers.caches.never_added, path, is_folder)
            or (
                is_folder
                and any(self.tree.status(f"{path}/{name}") for name in (_CACHE_TAG, *self.layers.caches.marks))
            )
        ):
            self.left_out.append(path + "/" * is_folder)
            return False
        return True

    def collect(self, made: Snapshot, pack: PackWriter) -> None:
        """Fill `made` with all that differs from the source, ignored or not."""
        source = self.layers.source
        pending = [""]
        made.replaced = {path: entry.oid for path, entry in source.files.items()}
        while pending:
            folder = pending.pop()
            entries = self.tree.list(folder)
            if folder and not entries and folder not in source.folders:
                made.empty_folders.append(folder)
            for path, status in entries.items():
                self.deadline.check()
                name = path.rpartition("/")[2]
                if is_git(name) and (not folder or folder in source.folders):
                    continue  # The project's history stays out. A dependency that set-up cloned keeps its own.
                if stat.S_ISDIR(status.st_mode):
                    pending.append(path)
                elif self._unchanged(path, status):
                    del made.replaced[path]
                else:
                    self._keep(path, made, pack)

    def _keep(self, path: str, made: Snapshot, pack: PackWriter) -> None:
        with self.tree.blob(path) as blob:
            if blob:
                made.files[path] = TreeEntry(blob.mode, pack.add(blob))
        folder, _, name = path.rpartition("/")
        if name == ".gitignore":
            made.rules.append(RuleFile(folder, os.fsdecode(self.tree.read(path, RULES_LIMIT) or b"")))

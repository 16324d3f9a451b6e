"""Write a workspace: its files, and a git directory of one commit that shares nothing with the private store.

A workspace that a box has used can be written again at the cost of what changed. A file stays only if its inode and
ctime, which a box cannot set, are those that it was written with. A folder that was changed is replaced by a new one.
"""

import os
import stat
import time
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import FILE, Blob, Owner, Tree, parents
from loopbox.base.workers import PER_FILE, spread
from loopbox.workspaces.ignore import literal

from .layers import Edits, Layers, overlay
from .marks import Mark, mark
from .objects import VERBATIM, Kind, commit_object, folders_of, index_of, index_row, loose_object, write_trees
from .snapshot import PACKS, Snapshot
from .unpacking import Written, watched, write_packed, written

_AT_ONCE = 1000
_CONFIG = b"""\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tlogallrefupdates = true
[user]
\tname = loopbox
\temail = loopbox@localhost
[gc]
\tauto = 0
"""


class Checkout:
    """A folder that only this and boxes write to. No box may be open on it during `write`."""

    def __init__(self, layers: Layers, folder: Path, tag: str | None = None, owner: Owner | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FileExistsError(f"{folder} is not empty")
        folder.chmod(0o755)
        if owner:
            os.chown(folder, *owner)
        self._layers, self.folder, self._tag = layers, folder, tag
        self.marks: dict[str, Mark] = {}
        """Of the files that are as in the baseline."""
        self._folders: dict[str, os.stat_result] = {}
        self._index: dict[str, bytes] = {}
        self._unused = False

    def reset(self, deadline: Deadline) -> None:
        """Do ahead what the next `write` would do about a box's leavings. No box may use the folder in between."""
        self.write({}, deadline)
        self._unused = True

    def write(self, edits: Edits, deadline: Deadline) -> None:
        """Leave the baseline with `edits`, and nothing else. After an error, the folder is of no further use."""
        layers = self._layers
        source, made, files = layers.source, layers.made, overlay(layers.files, edits)
        empty = (*source.empty_folders, *made.empty_folders)
        packs = [f".git/{name}" for name in source.packs]
        folders = folders_of([*files, *packs, *(folder + "/" for folder in empty)])
        if self._folders:
            in_doubt = {"", *folders_of(edits)} if self._unused else self._folders.keys()
            self._clear({*(files.keys() - edits.keys()), *packs}, folders, in_doubt, deadline)
        self._unused = False
        wanted = sorted(files.keys() - self.marks.keys() - edits.keys())
        self._unpack(source, [path for path in wanted if path not in made.files], layers.source_time, deadline)
        self._unpack(made, [path for path in wanted if path in made.files], layers.made_time, deadline)
        edited_time = max(time.time(), source.recorded)
        with Tree(self.folder) as tree:
            for folder in empty:
                if files.keys().isdisjoint((folder, *parents(folder))):
                    tree.at(folder, make=True)
            for path in sorted(edits.keys() & files.keys()):
                tree.write(path, watched(layers.blob(files[path]), deadline), edited_time)
            require_apart(files, self.folder)
            self._write_git(tree, deadline)
            self._folders = {folder: status for folder in sorted(folders) if (status := tree.status(folder))}
            self._folders[""] = os.fstat(tree.at(""))

    def _unpack(self, layer: Snapshot, paths: Sequence[str], mtime: int, deadline: Deadline) -> None:
        entries, places = map(layer.files.__getitem__, paths), layer.places
        files = [(path, (mode, oid), places[oid], mtime) for path, (mode, oid) in zip(paths, entries, strict=True)]
        jobs = [files[start : start + _AT_ONCE] for start in range(0, len(files), _AT_ONCE)]
        size = sum(place[1] for _, _, place, _ in files) + PER_FILE * len(files)
        results = spread(partial(write_packed, self.folder, layer.folder / PACKS), jobs, size, deadline)
        self._note(zip(paths, chain.from_iterable(results), strict=True))

    def _note(self, files: Iterable[tuple[str, Written]]) -> None:
        tracked = self._layers.source.files
        for path, (found, row) in files:
            if found:
                self.marks[path] = found
            if path in tracked:
                self._index[path] = row

    def _note_status(self, path: str, status: os.stat_result) -> None:
        self._note([(path, written(path, self._layers.files.get(path, (0, "")), status))])

    def _clear(self, files: Set[str], folders: Set[str], in_doubt: Set[str], deadline: Deadline) -> None:
        """From the folders `in_doubt`, remove all but those of `files` and `folders` that are as they were written."""
        marks = self.marks
        self.marks = {path: found for path, found in marks.items() if path.rpartition("/")[0] not in in_doubt}
        changed: dict[str, list[str]] = {}
        pending = [("", self.folder.lstat())]
        with Tree(self.folder, unlock=True) as tree:
            while pending:
                deadline.check()
                (folder, found), kept = pending.pop(), []
                if dirty := mark(found) != mark(self._folders[folder]):
                    os.fchmod(tree.at(folder), 0o755)
                for path, status in tree.list(folder).items():
                    if path in marks and marks[path] == mark(status) and path in files:
                        self.marks[path] = marks[path]
                        kept.append(path)
                    elif stat.S_ISDIR(status.st_mode) and path in folders and path in self._folders:
                        pending += [(path, status)] if path in in_doubt else []
                    else:
                        tree.remove(path)
                if dirty:
                    changed[folder] = kept
        with Tree(self.folder.parent) as above:
            for folder in reversed(changed):
                above.renew(f"{self.folder.name}/{folder}".rstrip("/"))
                for path in changed[folder]:  # Moving a file changes its ctime.
                    if moved := above.status(f"{self.folder.name}/{path}"):
                        self._note_status(path, moved)
        self._index = {path: row for path, row in self._index.items() if path in self.marks}

    def _write_git(self, tree: Tree, deadline: Deadline) -> None:
        source, files = self._layers.source, self._layers.files
        for name in source.packs:
            if f".git/{name}" not in self.marks:
                with (source.folder / name).open("rb") as file:
                    blob = watched(Blob.from_file(file, os.fstat(file.fileno()).st_size, FILE), deadline)
                    self._note_status(f".git/{name}", tree.write(f".git/{name}", blob))
        unseen = source.files.keys() - self._index.keys()
        index = self._index | {path: index_row(path, files[path]) for path in unseen if path in files}
        for name, data in {**self._git_files, "index": index_of(index)}.items():
            tree.write(f".git/{name}", Blob.of(data))

    @cached_property
    def _git_files(self) -> Mapping[str, bytes]:
        layers, found = self._layers, dict[str, bytes]()

        def store(blob: Blob, kind: Kind = "tree") -> str:
            oid, data = loose_object(blob, kind)
            found[f"objects/{oid[:2]}/{oid[2:]}"] = data
            return oid

        top = layers.source.tree
        if touched := layers.source.files.keys() & {*layers.made.replaced, *layers.made.files}:
            # Set-up's edits are committed, so `git diff` shows only the work.
            for path in touched & layers.made.files.keys():
                store(layers.blob(layers.files[path]), "blob")
            top = write_trees({path: layers.files[path] for path in layers.source.files if path in layers.files}, store)
        commit = f"{store(commit_object(top), 'commit')}\n".encode()
        return found | {
            "HEAD": b"ref: refs/heads/main\n",
            "config": _CONFIG,
            "info/attributes": VERBATIM,
            "info/exclude": os.fsencode(_excludes(layers)),
            "refs/heads/main": commit,
            **({f"refs/tags/{self._tag}": commit} if self._tag else {}),
        }


def require_apart(paths: Collection[str], folder: Path) -> None:
    """Of two names that a disk takes for one, the second replaces the first, and a patch would delete or change it."""
    if len(set(_folded("\0".join(paths)).split("\0"))) >= len(paths):
        return
    first: dict[str, str] = {}
    for path in paths:
        twin = first.setdefault(_folded(path), path)
        if twin != path and os.path.samestat(os.lstat(folder / twin), os.lstat(folder / path)):
            raise InputError(
                f"The source has both {one_line(twin)} and {one_line(path)}, which are one name on the disk of "
                f"{folder}. Set LOOPBOX_HOME to a folder on a case-sensitive volume."
            )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _excludes(layers: Layers) -> str:
    """So that `git status` in the box is quiet about what a patch would leave out."""
    lines = []
    for file in layers.source.rules:
        if not file.folder and (file.top or file.lead):
            lines += [line for line in file.text.split("\n") if not file.lead or "/" not in line.rstrip("/\r ")]
    made = layers.made.files.keys() - layers.source.files.keys()
    new, old = made | folders_of(made) - layers.source.folders, {"", *layers.source.folders}
    tops = {path for path in new if path.rpartition("/")[0] in old}
    return layers.caches.never_added + "".join(f"{line}\n" for line in [*lines, *map(literal, sorted(tops))])

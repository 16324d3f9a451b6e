"""Carry a change over to files that may have changed too: `old` became `new`, and the user has `mine`."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from loopbox.base.errors import LoopboxError
from loopbox.base.tree import LINK, Blob, parents
from loopbox.workspaces.git import GitError
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, write_loose, write_trees

from . import listed
from .scratch import Scratch

ConflictKind = Literal["content", "applied", "uncommitted", "sparse", "submodule", "filter", "busy"]


class Conflict(LoopboxError):
    """The patch cannot go in as things stand. Nothing was changed."""

    exit_status = 1

    def __init__(self, message: str, paths: Iterable[str] = (), kind: ConflictKind = "content") -> None:
        super().__init__(message)
        self.paths, self.kind = tuple(sorted(paths)), kind


class AlreadyApplied(Conflict):
    def __init__(self, where: object) -> None:
        super().__init__(f"The patch is already applied to {where}. Nothing was changed.", kind="applied")


def merge(scratch: Scratch, old: Edits, new: Edits, mine: Files) -> Edits:
    """The edits to `mine`. `old` and `new` have the same paths, and `mine` also the files that may be in their way."""
    edits, conflicts = {}, set()
    for path in new:
        try:
            edits[path] = merge_file(scratch, old[path], new[path], mine.get(path))
        except Conflict:
            conflicts.add(path)
    if any(not new[path] for path in conflicts):  # The user's edits follow a file that the patch moves.
        for source, target in _renames(scratch, old, new):
            if source in conflicts and target not in mine:
                try:
                    edits |= {source: None, target: merge_file(scratch, old[source], new[target], mine[source])}
                except Conflict:
                    continue
                conflicts.remove(source)
    edits = {path: entry for path, entry in edits.items() if entry != mine.get(path)}
    files = {path for path, entry in {**mine, **edits}.items() if entry}
    folders = folders_of(files)
    conflicts |= {path for path in files & edits.keys() if path in folders or not files.isdisjoint(parents(path))}
    if conflicts:
        raise Conflict(f"The patch conflicts with {listed(conflicts)}", conflicts)
    return edits


def merge_file(
    scratch: Scratch, old: TreeEntry | None, new: TreeEntry | None, mine: TreeEntry | None
) -> TreeEntry | None:
    """None is an absent file. The result has the line ends of `mine`."""
    if old == mine:
        return new
    if new in (old, mine):
        return mine
    if mine is None or any(entry and entry.mode == LINK for entry in (old, new, mine)):
        raise Conflict("")
    text = scratch.read(mine)
    old_text, new_text = _with_line_ends_of(text, *(entry and scratch.read(entry) for entry in (old, new)))
    if new is None and text == old_text:
        return None
    if old is None and text == new_text:
        return mine
    if old is None or new is None or old_text is None or new_text is None:
        raise Conflict("")
    mode = mine.mode if new.mode == old.mode else new.mode
    if new_text in (old_text, text):
        return TreeEntry(mode, mine.oid)
    return scratch.keep(Blob.of(new_text if text == old_text else _merge_text(scratch, text, old_text, new_text), mode))


def _with_line_ends_of(mine: bytes, old: bytes | None, new: bytes | None) -> tuple[bytes | None, bytes | None]:
    ours, theirs = _line_end(mine), _line_end(old or new or b"")
    if not ours or not theirs or ours == theirs:
        return old, new
    old, new = (text and text.replace(b"\r\n", b"\n").replace(b"\n", ours) for text in (old, new))
    return old, new


def _line_end(text: bytes) -> bytes | None:
    """None unless it is text whose lines all end in one way."""
    if b"\0" in text or b"\n" not in text:
        return None
    return {0: b"\n", text.count(b"\n"): b"\r\n"}.get(text.count(b"\r\n"))


def _merge_text(scratch: Scratch, mine: bytes, old: bytes, new: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        sides = {os.path.join(folder, "mine"): mine, os.path.join(folder, "old"): old, os.path.join(folder, "new"): new}
        for name, text in sides.items():
            Path(name).write_bytes(text)
        try:
            return scratch.git("merge-file", "--stdout", *sides, deadline=scratch.deadline)
        except GitError:
            raise Conflict("") from None


def _renames(scratch: Scratch, old: Edits, new: Edits) -> list[tuple[str, str]]:
    def tree(side: Edits) -> str:
        files = {path: entry for path, entry in side.items() if entry}
        return write_trees(files, lambda blob: write_loose(scratch.git.directory, blob, scratch.deadline, "tree"))

    options = ("-r", "-z", "-M", "-l500", "--name-status", "--diff-filter=R")
    words = os.fsdecode(scratch.git("diff-tree", *options, tree(old), tree(new), deadline=scratch.deadline)).split("\0")
    return list(zip(words[1::3], words[2::3], strict=True))

"""Work out how to take an apply back. Nothing is merged: a file is as the apply left it, or it is the user's."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import Tree, parents
from loopbox.workspaces.store.objects import TreeEntry, hash_blob

from . import listed
from .apply import vacant
from .merge import Conflict
from .transaction import Swap

Changed = Mapping[str, tuple[TreeEntry | None, TreeEntry | None]]
"""Each file as it was, and as the apply left it. None is an absent one."""


def plan_undo(files: Changed, folder: Path, kept: Path, deadline: Deadline) -> list[Swap]:
    """`kept` holds the files as they were. One that is so again needs no swap."""
    with Tree(folder) as tree, Tree(kept) as copies:
        statuses = {path: tree.status(path) for path in files}
        now = {path: _entry(tree, path, deadline) for path in files}
        wanted = {path: was for path, (was, _) in files.items() if now[path] != was}

        def is_free(path: str) -> bool:
            above = (status for up in parents(path) if up not in wanted and (status := tree.status(up)))
            return vacant(tree, path, wanted) and all(stat.S_ISDIR(status.st_mode) for status in above)

        if edited := [path for path in wanted if now[path] != files[path][1] or (wanted[path] and not is_free(path))]:
            raise Conflict(
                f"{listed(edited)} in {folder} changed after the apply, and an undo would lose that. Nothing was "
                f"changed. Take your later edits out first, or go back by hand: the earlier files are in {kept}",
                edited,
            )
        if lost := [path for path, was in wanted.items() if was and _entry(copies, path, deadline) != was]:
            raise InputError(f"The copy of {listed(lost)} in {kept} is missing or damaged. Nothing was changed.")
        return [
            Swap(path, now[path], was, statuses[path], _bits(copies.status(path)))
            for path, was in sorted(wanted.items())
        ]


def _entry(tree: Tree, path: str, deadline: Deadline) -> TreeEntry | None:
    with tree.blob(path) as blob:
        return TreeEntry(blob.mode, hash_blob(blob, deadline)) if blob else None


def _bits(status: os.stat_result | None) -> int:
    return status.st_mode & 0o777 if status else 0o777

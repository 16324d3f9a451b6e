"""Work out how to take an apply back. Nothing is merged: a file is as the apply left it, or it is the user's."""

import stat
from collections.abc import Mapping
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import Tree, parents
from loopbox.workspaces.store.objects import TreeEntry

from . import listed
from .apply import vacant
from .merge import Conflict
from .transaction import Swap, entry_at

Changed = Mapping[str, tuple[TreeEntry | None, TreeEntry | None]]
"""Each file as it was, and as the apply left it. None is an absent one."""


def plan_undo(files: Changed, folder: Path, kept: Path, deadline: Deadline) -> list[Swap]:
    """`kept` holds the files as they were before the apply. One that the user has put back needs no swap."""
    with Tree(folder) as tree, Tree(kept) as copies:
        statuses = {path: tree.status(path) for path in files}
        now = {path: entry_at(tree, path, deadline) for path in files}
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
        if lost := [path for path, was in wanted.items() if was and entry_at(copies, path, deadline) != was]:
            raise InputError(f"The copy of {listed(lost)} in {kept} is missing or damaged. Nothing was changed.")
        bits = {path: status.st_mode for path in wanted if (status := copies.status(path))}
        return [Swap(path, now[path], was, statuses[path], bits.get(path)) for path, was in sorted(wanted.items())]

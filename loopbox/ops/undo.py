"""Taking back an apply, from its record alone. The run may be gone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import Blob, Tree
from loopbox.record.applied import Applied, all_applies
from loopbox.workspaces.patch.commit import remove_branch
from loopbox.workspaces.patch.undo import Changed, plan_undo
from loopbox.workspaces.source.listing import locate
from loopbox.workspaces.store.objects import TreeEntry

from .apply import changing_folder


@dataclass(frozen=True)
class TakenBack:
    record: Applied
    files: Changed
    needless: bool
    """The user had taken it out already."""


def applies_at(folder: Path) -> list[Applied]:
    """Those to the checkout that holds `folder`, or to a plain folder around it. The oldest first."""
    here, found = locate(folder), []
    for record in all_applies():
        went_to = Path(record.folder)
        near = here.folder.is_relative_to(went_to) or went_to.is_relative_to(here.root)
        if record.folder and near and went_to.is_dir():
            there = locate(went_to)
            if there.root == here.root or not (here.git or there.git or went_to not in here.folder.parents):
                found.append(record)
    return found


def undo_last(
    records: Iterable[Applied], deadline: Deadline, say: Callable[[str], None], *, dry_run: bool = False
) -> TakenBack:
    """Of those that changed something, and have not been undone."""
    record = next((one for one in reversed(list(records)) if (one.files or one.commit) and not one.undone), None)
    if not record:
        raise InputError("There is no apply to undo. `loopbox ls` shows which runs were applied.")
    if not (folder := Path(record.folder)).is_dir():
        raise InputError(f"The apply went to {folder}, which is gone. Move it back, and undo again.")
    if record.branch and record.commit:
        needed, swaps = remove_branch(folder, record.branch, record.commit, deadline, dry_run=dry_run), []
    elif dry_run:
        needed = bool(swaps := plan_undo(record.files, folder, record.before, deadline))
    else:
        with changing_folder(folder, deadline, say) as changing:
            needed = bool(swaps := plan_undo(record.files, folder, record.before, deadline))
            now = {swap.before: (folder, swap.path) for swap in swaps}
            places = now | {swap.after: (record.before, swap.path) for swap in swaps}

            def read(entry: TreeEntry) -> Blob:
                top, path = places[entry]
                with Tree(top) as tree, tree.blob(path) as blob:
                    return Blob.of(blob.read() if blob else b"", entry.mode)

            changing.commit(swaps, read, deadline)
    if not dry_run:
        record.note_undone()
    return TakenBack(record, {swap.path: (swap.before, swap.after) for swap in swaps}, not needed)

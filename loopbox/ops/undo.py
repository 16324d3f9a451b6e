"""Taking back an apply, from its record alone. The run may be gone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.tree import Blob, Tree
from loopbox.record.applied import Applied, all_applies, applies_of
from loopbox.record.store import find_run
from loopbox.workspaces.patch.commit import remove_branch
from loopbox.workspaces.patch.undo import Changed, plan_undo
from loopbox.workspaces.source.listing import LocalFolder, locate
from loopbox.workspaces.store.objects import TreeEntry

from .apply import changing_folder
from .latest import latest_run_in


@dataclass(frozen=True)
class TakenBack:
    record: Applied
    files: Changed
    needless: bool
    """The user had taken it out already."""


def applies_to_undo(name: str | None, repo: Path | None) -> list[Applied]:
    """Those of the run `name`, or else those to the checkout `repo` or the current one. The oldest first."""
    place = locate(repo or Path.cwd())
    here = [record for record in all_applies() if _went_to(place, record)]
    if name is None and (here or repo or place.git):
        return here
    run = latest_run_in(place.folder).run if name is None else find_run(name)
    records = applies_of(run.ledger().started.id)
    # A run may have gone to several checkouts.
    return [record for record in records if record in here] or ([] if repo else records)


def _went_to(place: LocalFolder, record: Applied) -> bool:
    """Whether it changed the same checkout or, outside any repository, `place` or a folder around it."""
    folder = Path(record.folder)
    if not (record.folder and folder.is_dir()):
        return False
    if not place.git:
        return place.folder.is_relative_to(folder)
    return folder.is_relative_to(place.root) and locate(folder).root == place.root


def undo_last(
    records: Iterable[Applied], deadline: Deadline, say: Callable[[str], None], *, dry_run: bool = False
) -> TakenBack:
    """Take back the last of `records` that changed something and has not been undone."""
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

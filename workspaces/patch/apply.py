"""Work out what a patch changes in the user's folder. Nothing is written here: that is transaction.py's job."""

import os
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.errors import InputError
from loopbox.base.tree import Blob, Tree, git_mode
from loopbox.workspaces.git import records
from loopbox.workspaces.source.listing import locate
from loopbox.workspaces.store.layers import Edits
from loopbox.workspaces.store.objects import Files, TreeEntry, folders_of, object_id

from . import listed
from .merge import Conflict, merge, merge_file
from .scratch import Scratch
from .transaction import STAGING, Swap


@dataclass(frozen=True)
class FolderPlan:
    swaps: tuple[Swap, ...]
    only_copies: tuple[str, ...]
    """The files to be overwritten or removed whose content git could not give back."""
    reverted: tuple[str, ...]
    """The files that the user took an earlier apply out of, and that stay without it."""


def plan_apply(scratch: Scratch, patch: bytes, folder: Path, earlier: bytes = b"") -> FolderPlan:
    """`earlier` is the run's patch as it was last applied to this folder. Only what is new since then goes in."""
    given, wanted = scratch.edits_of(earlier), scratch.edits_of(patch)
    originals = scratch.originals({**given, **wanted})
    if reserved := [path for path in originals if STAGING in path.lower().split("/")]:
        raise InputError(f"The patch writes to {listed(reserved)}, and `apply` needs that folder's name for itself.")
    with Tree(folder) as tree:
        statuses = {path: status for path in {*originals, *folders_of(originals)} if (status := tree.status(path))}
        mine = _read(scratch, tree, sorted(statuses))
        reverted = {path for path in given if _lacks(scratch, originals[path], given[path], mine.get(path))}
        # `git checkout .` and `git stash` take an apply back, though they leave its new files.
        if patch == earlier or reverted >= ({path for path in given if originals[path]} or given.keys()):
            given, reverted = {path: given[path] for path in given.keys() - reverted}, set()
        old, new = {**originals, **given}, {**originals, **wanted}
        paths = [path for path in sorted(new) if old[path] != new[path]]
        indexed = _in_index(scratch, folder, paths)
        _require_on_disk([path for path, entry in indexed.items() if entry.sparse and path not in mine], folder)
        try:
            edits = merge(scratch, {path: old[path] for path in paths}, {path: new[path] for path in paths}, mine)
            blocked = [path for path, entry in edits.items() if entry and not vacant(tree, path, edits)]
            if blocked := blocked or _case_clashes(paths, statuses):
                raise Conflict(f"The patch conflicts with {listed(blocked)}", blocked)
        except Conflict as conflict:
            raise Conflict(
                f"{conflict} in {folder}. Nothing was changed. Undo what changed there since the run, an earlier "
                "apply of it included, or put the patch on a branch with --branch and merge that.",
                conflict.paths,
            ) from None

    def is_only_copy(path: str) -> bool:
        from_earlier_apply = mine[path] == given.get(path) and (edits[path] or not originals[path])
        return not from_earlier_apply and not (path in indexed and _is_stored(scratch, mine[path], indexed[path].oid))

    return FolderPlan(
        tuple(Swap(path, mine.get(path), edits[path], statuses.get(path)) for path in sorted(edits)),
        tuple(path for path in sorted(edits) if path in mine and is_only_copy(path)),
        tuple(path for path in sorted(reverted) if path in wanted),
    )


def held_patch(scratch: Scratch, folder: Path, known: bytes, later: Iterable[bytes]) -> bytes:
    """Which of a run's patches the folder has: `known`, unless its files show that one of the `later` ones came in."""
    with Tree(folder) as tree:
        for patch in later:
            with suppress(Conflict, InputError):
                old, new = scratch.edits_of(known), scratch.edits_of(patch)
                originals = scratch.originals({**old, **new})
                old, new = {**originals, **old}, {**originals, **new}
                mine = _read(scratch, tree, [path for path in sorted(new) if tree.status(path)])
                if all(merge_file(scratch, old[path], new[path], mine.get(path)) == mine.get(path) for path in new):
                    known = patch
    return known


def _read(scratch: Scratch, tree: Tree, paths: Collection[str]) -> Files:
    files = {}
    for path in paths:
        with tree.blob(path) as blob:
            if blob:
                files[path] = scratch.keep(blob)
    return files


def _lacks(scratch: Scratch, original: TreeEntry | None, given: TreeEntry | None, mine: TreeEntry | None) -> bool:
    """Whether `mine` is without the change from `original` to `given`: taking that out would change nothing."""
    try:
        return merge_file(scratch, given, original, mine) == mine
    except Conflict:
        return False


@dataclass(frozen=True)
class _Indexed:
    oid: str
    sparse: bool


def _in_index(scratch: Scratch, folder: Path, paths: Collection[str]) -> dict[str, _Indexed]:
    """What the nearest repository, which may be a submodule, tracks of these paths."""
    nested = {inner for inner in folders_of(paths) if os.path.lexists(folder / inner / ".git")}
    places: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        places[max((inner for inner in nested if path.startswith(inner + "/")), key=len, default="")].append(path)
    found: dict[str, _Indexed] = {}
    for inner, inside in places.items():
        place = locate(folder / inner)
        if place.git and not place.bare:
            names = {os.path.join(place.prefix, path[len(inner) :].lstrip("/")): path for path in inside}
            # Git is given no work tree here, so it must not look at one to tell what is sparse.
            command = ("-c", "sparse.expectFilesOutsideOfPatterns=true", "ls-files", "--stage", "-t", "-z")
            rows = records(place.git(*command, deadline=scratch.deadline))
            found |= {names[name]: _Indexed(oid, tag == "S") for (tag, _, oid, _), name in rows if name in names}
    return found


def _require_on_disk(absent: Collection[str], folder: Path) -> None:
    if absent:
        raise Conflict(
            f"The sparse checkout in {folder} leaves out {listed(absent)}, which the patch changes. Nothing was "
            "changed. Bring that in with `git sparse-checkout add`, or use --branch.",
            absent,
            "sparse",
        )


def _is_stored(scratch: Scratch, entry: TreeEntry, oid: str) -> bool:
    """Whether `oid` is this content, apart from the line ends that git puts back at a checkout."""
    if entry.oid == oid:
        return True
    text = scratch.read(entry)
    return any(object_id(Blob.of(form), like=oid) == oid for form in {text, text.replace(b"\r\n", b"\n")})


def vacant(tree: Tree, path: str, edits: Edits) -> bool:
    """Whether a file can go here without the loss of something that the patch does not know."""
    status = tree.status(path)
    if status is None or git_mode(status):
        return True
    inside = tree.list(path).items()
    return stat.S_ISDIR(status.st_mode) and all(
        inner in edits if git_mode(found) else vacant(tree, inner, edits) for inner, found in inside
    )


def _case_clashes(paths: Collection[str], statuses: Mapping[str, os.stat_result]) -> list[str]:
    """Names that are one file on a disk that ignores case. To remove one of them would remove the other."""
    names = defaultdict(list)
    for path in statuses.keys() & set(paths):
        names[unicodedata.normalize("NFD", path).casefold(), statuses[path].st_ino].append(path)
    return [path for same in names.values() if len(same) > 1 for path in same]

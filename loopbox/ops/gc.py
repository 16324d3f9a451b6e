"""What `gc` may remove: old runs, and what loopbox itself left behind. Live runs are never touched."""

import stat
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loopbox.base import folders
from loopbox.base.errors import InputError
from loopbox.base.trash import empty, trash_folder
from loopbox.base.tree import remove_copy, remove_tree, statuses, tree_size
from loopbox.images.cache import cached_setups, remove_setup
from loopbox.record.applied import applied_folder, applied_state, read_applied
from loopbox.record.published import published_state, read_published
from loopbox.record.store import RunFolder, all_runs, runs_folder, temporary_runs_folder
from loopbox.sandbox.docker import leftovers
from loopbox.sandbox.docker.engine import DockerEngine
from loopbox.workspaces.patch import listed
from loopbox.workspaces.store.parts import Signposts
from loopbox.workspaces.store.snapshot import PACKS

_STARTING = 60
"""Seconds in which a run folder without a trace may be one that is being made."""
_RUN_ID = "[0-9a-f]" * 12
_BEING_REMOVED = ".removed"


@dataclass(frozen=True)
class Garbage:
    what: str
    size: int | None
    remove: Callable[[], None]


@dataclass(frozen=True)
class Found:
    garbage: list[Garbage]
    unapplied: list[str]
    """Old runs that stay, since their patch passed and was never applied."""


def on_disk(older_than: float, *, unapplied: bool = False) -> Found:
    """With `unapplied`, old runs go whatever their patch."""
    cutoff, found, staying, freed = time.time() - older_than, Found([], []), set(), _Freed()
    for path in sorted(runs_folder().glob(_RUN_ID)):
        run = RunFolder(path)
        if path.is_symlink() or not path.is_dir():
            continue
        live, trace_size = run.live, _trace_size(run)
        old = _touched(run.trace) < cutoff if run.trace.exists() else _touched(path) < time.time() - _STARTING
        wanted = old and not live and _is_unapplied(run)
        if old and not live and (unapplied or not wanted):
            note = ", killed with unsaved work" if run.workspace.exists() else ", passed and never applied" * wanted
            found.garbage.append(Garbage(f"run {path.name}{note}", freed(path), partial(_remove_run, run, trace_size)))
            continue
        staying.add(path.name)
        if wanted:
            found.unapplied.append(path.name)
        if not live and run.scratch.exists():
            remove = partial(_remove_scratch, run)
            found.garbage.append(Garbage(f"scratch copies of run {path.name}", freed(run.scratch), remove))
    killed = [run.path for run in all_runs(temporary_runs_folder()) if not run.live]
    for path in [*sorted(runs_folder().glob(_RUN_ID + _BEING_REMOVED)), *killed]:
        found.garbage.append(Garbage(f"remains of run {path.stem}", freed(path), partial(remove_copy, path)))
    if any(trash_folder().glob("*")):
        found.garbage.append(Garbage("discarded copies", freed(trash_folder()), partial(empty, trash_folder())))
    found.garbage.extend([*_records_of_applies(cutoff, staying), *_demos_and_clones(cutoff)])
    return found


def mend_signposts() -> None:
    """After runs were removed, so that new ones go on sharing their source with those that stay."""
    Signposts(folders.home()).mend(run.baseline / PACKS for run in all_runs())


class _Freed:
    """The bytes that removing one folder after another frees. A shared file counts with the last of its names."""

    def __init__(self) -> None:
        self._names = Counter[int]()

    def __call__(self, path: Path) -> int:
        total = 0
        for status in statuses(path):
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                self._names[status.st_ino] += 1
                if self._names[status.st_ino] < status.st_nlink:
                    continue
            total += status.st_blocks * 512
        return total


def _is_unapplied(run: RunFolder) -> bool:
    try:
        receipt = run.receipt()
    except InputError:
        return False
    if any(one.state == "open" for one in read_published(run.path).values()):  # `publish` may need the run again.
        return True
    if receipt.verdict != "passed" or not (patch := run.patch()):
        return False
    return published_state(run.path, patch) != "merged" and applied_state(receipt.id, patch) not in ("yes", "branch")


def _records_of_applies(cutoff: float, staying: Collection[str]) -> Iterator[Garbage]:
    """They stay as long as their run does."""
    for folder in sorted(applied_folder().glob("*/")):
        paths = sorted(folder.glob("*/"))
        records = {path: read_applied(path) for path in paths}
        being_made = any(not (one and one.done) and _touched(p) > time.time() - _STARTING for p, one in records.items())
        if folder.name in staying or being_made or max(map(_touched, (folder, *paths))) >= cutoff:
            continue
        only_copies = [f"{one.folder}/{path}" for one in records.values() if one for path in one.only_copies]
        note = f", with the only copy of the earlier {listed(only_copies)}" if only_copies else ""
        yield Garbage(f"record of applying run {folder.name}{note}", tree_size(folder), partial(remove_tree, folder))


def _demos_and_clones(cutoff: float) -> Iterator[Garbage]:
    for path in sorted((folders.home() / "demos").glob("*")):
        if _touched(path) < min(cutoff, time.time() - _STARTING):
            yield Garbage(f"demo copy {path.name}", tree_size(path), partial(remove_tree, path))
    for path in sorted((folders.cache() / "clones").glob("*/")):
        if max(map(_touched, (path, *path.glob("*"), *path.glob("*/refs/fetched")))) < cutoff:
            yield Garbage(f"cached clone {path.name}", tree_size(path), partial(_remove_clone, path))


def in_engine(engine: DockerEngine, older_than: float) -> Iterator[Garbage]:
    for found in leftovers.find(engine.api, [run.path.name for run in all_runs() if run.live]):
        what = f"{found.kind} {found.name} of run {found.run_id}"
        yield Garbage(what, None, partial(leftovers.remove, engine.api, found))
    for setup in cached_setups(engine):
        if setup.used < time.time() - older_than:
            # Only the engine could measure an image or a volume, and slowly.
            size = tree_size(setup.folder) if setup.folder and not (setup.image or setup.volumes) else None
            yield Garbage(f"cached set-up {setup.image or setup.key}", size, partial(remove_setup, engine, setup))


def _remove_clone(path: Path) -> None:
    with folders.locked(path.with_suffix(".lock")):
        remove_tree(path)


def _remove_scratch(run: RunFolder) -> None:
    with run.held():
        remove_copy(run.scratch)


def _remove_run(run: RunFolder, trace_size: int | None) -> None:
    """The trace goes first, so that a kill leaves no run that lacks some of its files."""
    with run.held():
        if _trace_size(run) != trace_size:
            raise InputError("It was resumed after the preview.")
        run.trace.unlink(missing_ok=True)
        remove_copy(run.path.rename(run.path.with_suffix(_BEING_REMOVED)))


def _trace_size(run: RunFolder) -> int | None:
    try:
        return run.trace.stat().st_size
    except FileNotFoundError:
        return None


def _touched(path: Path) -> float:
    try:
        return path.lstat().st_mtime
    except FileNotFoundError:
        return time.time()

"""What `gc` may remove: old runs, and what loopbox itself left behind. Live runs are never touched."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loopbox.base import folders
from loopbox.base.tree import remove_tree, tree_size
from loopbox.images.cache import cached_setups, remove_setup
from loopbox.record.store import RunFolder, all_runs, runs_folder
from loopbox.sandbox.docker import leftovers
from loopbox.sandbox.docker.engine import DockerEngine

_STARTING = 60
"""Seconds in which a run folder without a trace may be one that is being made."""


@dataclass(frozen=True)
class Garbage:
    what: str
    size: int | None
    remove: Callable[[], None]


def on_disk(older_than: float) -> Iterator[Garbage]:
    cutoff = time.time() - older_than
    for path in sorted(runs_folder().glob("[0-9a-f]" * 12)):
        run = RunFolder(path)
        if path.is_symlink() or not path.is_dir() or run.live:
            continue
        if _touched(run.trace) < cutoff if run.trace.exists() else _touched(path) < time.time() - _STARTING:
            note = ", killed with unsaved work" if run.workspace.exists() else ""
            yield Garbage(f"run {path.name}{note}", tree_size(path), partial(_remove_in, run, path))
        elif run.scratch.exists():
            size = tree_size(run.scratch)
            yield Garbage(f"scratch copies of run {path.name}", size, partial(_remove_in, run, run.scratch))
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
            size = tree_size(setup.folder) if setup.folder else None
            yield Garbage(f"cached set-up {setup.image or setup.key}", size, partial(remove_setup, engine, setup))


def _remove_clone(path: Path) -> None:
    with folders.locked(path.with_suffix(".lock")):
        remove_tree(path)


def _remove_in(run: RunFolder, path: Path) -> None:
    with run.held():  # It may have been resumed since the preview.
        remove_tree(path)


def _touched(path: Path) -> float:
    try:
        return path.lstat().st_mtime
    except FileNotFoundError:
        return time.time()

"""Which runs belong to a repository, and so which one a command means when none is named."""

import os
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.record.store import RunFolder, all_runs, find_run
from loopbox.workspaces.git import Git
from loopbox.workspaces.ignore import is_git
from loopbox.workspaces.source import Origin, is_url
from loopbox.workspaces.source.listing import LocalFolder, common_directory, locate, repository_at


@dataclass(frozen=True)
class Latest:
    run: RunFolder
    repo: Path | None = None
    """Where its patch goes, if not to its source."""
    of_another: bool = False
    """The repository that the user is in has no run."""


def latest_run_in(folder: Path, *, named: bool = False) -> Latest:
    """The latest run of the repository or source folder that holds `folder`. If it has none, the latest of all.

    A checkout's own runs come before those of its other worktrees, which may be at other work. If the user `named`
    the folder with --repo, a run on another clone is the last resort.
    """
    place, last = locate(folder), find_run("last")
    here, given = _Checkout(place), place.folder if named else None
    around, siblings, clones = dict[Path, RunFolder](), list[Latest](), list[Latest]()
    for run in all_runs():
        if not (origin := run.origin()):
            continue
        root, inside = Path(origin.root) if origin.root else None, here.folder_for(origin)
        if root == place.root:
            return Latest(run, inside if named else None)
        if root is None or not os.path.exists(root):
            if here.stands_for(origin):
                return Latest(run, inside)
        elif here.same_repository_as(root):
            siblings.append(Latest(run, inside if named else None))
        elif root in place.folder.parents:
            around.setdefault(root, run)
        elif named and not clones and here.has(origin.commit):
            clones.append(Latest(run, inside))
    if found := [*siblings, *(Latest(around[root], given) for root in sorted(around, reverse=True)), *clones]:
        return found[0]
    if place.git and named:
        raise InputError(
            f"No listed run is on {place.root}. Name one, or give `last` for the latest of any repository."
        )
    return Latest(last, given, of_another=bool(place.git))


def runs_in(folder: Path) -> list[RunFolder]:
    """Those of the repository or source folder that holds `folder`, with its worktrees. The latest first."""
    place = locate(folder)
    here = _Checkout(place)

    @cache
    def belongs(origin: Origin) -> bool:
        if origin.root is None or not os.path.exists(origin.root):
            return here.stands_for(origin)
        return place.folder.is_relative_to(origin.root) or here.same_repository_as(Path(origin.root))

    return [run for run in all_runs() if (origin := run.origin()) and belongs(origin)]


def is_clone_of(folder: Path, url: str) -> bool:
    """Whether `folder` is the top of a checkout that has `url` among its remotes."""
    place = locate(folder)
    return place.folder == place.root and _address(url) in _Checkout(place).remotes


class _Checkout:
    def __init__(self, place: LocalFolder) -> None:
        self._place, self._git = place, place.git
        self.has = cache(self._has)

    def _has(self, commit: str | None) -> bool:
        return bool(self._git and commit and self._git.commit(commit, Deadline()) == commit)

    def same_repository_as(self, root: Path) -> bool:
        """Whether `root` is this repository, or a worktree of it."""
        return bool(self._git and common_directory(self._git) == common_directory(repository_at(root) or Git(root)))

    def stands_for(self, origin: Origin) -> bool:
        """Whether this checkout is a clone of a source that is a URL, or of a folder that is gone."""
        address = _address(origin.location)
        if origin.root is None and address in self.remotes:
            return True
        if origin.location.startswith("file://") and os.path.isdir(path := unquote(origin.location[7:])):
            return self.same_repository_as(Path(path))
        return (origin.root is not None or is_url(origin.location)) and self.has(origin.commit)

    def folder_for(self, origin: Origin) -> Path:
        """The subfolder that the run was on, since the paths in its patch start there."""
        root = self._place.root
        inner = Path(os.path.realpath(root / origin.prefix.replace("\0", "")))
        fits = inner.is_relative_to(root) and not any(map(is_git, inner.relative_to(root).parts))
        return inner if fits and os.path.isdir(inner) else self._place.folder

    @cached_property
    def remotes(self) -> set[str]:
        listed = self._git and self._git.line("config", "--get-regexp", r"^remote\..*\.url$", deadline=Deadline())
        return {_address(line.partition(" ")[2]) for line in (listed or "").splitlines()}


def _address(url: str) -> str:
    """The same for a repository's ssh and https addresses."""
    bare = re.sub(r"^(\w[\w+.-]*://)?([^/]*@)?", "", url)
    return re.sub(r"^([^/:]*):(\d+/)?", r"\1/", bare).rstrip("/").removesuffix(".git").rstrip("/")

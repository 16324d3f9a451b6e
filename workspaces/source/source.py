"""A source as the user names it, and the list of its files: from a folder, a commit or a URL."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base import folders
from loopbox.base.config_file import ConfigFile
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.workspaces.git import Git, GitError
from loopbox.workspaces.ignore import NO_CACHES, Caches, literal

from .commits import list_commit
from .folder import list_folder
from .listing import Listing, LocalFolder, locate
from .remote import fetch, is_url
from .selection import FirstReleaseSelection, Selection

MOST_NAMED = 50


@dataclass(frozen=True)
class Source:
    location: str
    ref: str | None = None
    include: tuple[str, ...] = ()
    """Globs, as in .gitignore, for ignored or withheld files that are copied all the same."""
    exclude: tuple[Path, ...] = ()
    """Paths on the host that stay out, tracked or not."""
    max_files: int = 200_000
    max_bytes: int = 5 * 1024**3
    config_files: tuple[ConfigFile, ...] = ()
    personal: bool = True
    """False for a folder that is not the user's: neither their credentials nor their ignore file concern it."""
    caches: Caches = NO_CACHES
    prefix: str = ""
    """The folder to copy, of a URL's repository."""
    as_first_release: bool = False
    """List what release 0.1 copied. Only for comparing with a digest that it stored."""

    def __repr__(self) -> str:
        return f"Source({without_login(self.location)!r}, ref={self.ref!r})"


@dataclass(frozen=True)
class Origin:
    location: str
    root: str | None
    """The top of the local repository, or the plain folder. None for a URL."""
    prefix: str
    """The way from `root` to the folder that was copied, without a last slash."""
    commit: str | None
    withheld: tuple[str, ...] = ()
    """The first paths that were left out to keep them from the model. A folder's ends in a slash."""
    uncommitted: tuple[str, ...] = ()
    """The first paths at which the copy differs from `commit`: new, changed or deleted."""
    empty_submodules: tuple[str, ...] = ()
    """The first submodules of a commit whose files were not to be had, or are marked `update = none`."""
    tag: str | None = None
    """What gives the source its version, if it takes that from git. The one commit in a box has it."""
    branch: str | None = None
    """The one that was checked out."""


def check_source(source: Source) -> None:
    """Refuse a wrong path or ref, quickly. A URL is not contacted."""
    if not is_url(source.location):
        place = locate(source.location)
        if source.ref:
            commit_at(place, source.ref, Deadline(60))
    elif source.include:
        raise InputError("--include copies ignored files from a folder, and a URL has none. Clone it first.")


def commit_at(place: LocalFolder, ref: str, deadline: Deadline, flag: str = "--ref") -> tuple[Git, str]:
    if not place.git:
        raise InputError(f"{flag} needs a git repository, and {place.folder} is a plain folder.")
    if not (commit := place.git.commit(ref, deadline)):
        raise InputError(f"{place.root} has no branch, tag or commit {one_line(ref)!r}. Check {flag}, or fetch it.")
    return place.git, commit


@contextmanager
def git_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise InputError(
            f"Git cannot read {without_login(source.location)}: {error.said} Repair the repository, or, if it is a "
            "partial clone, check the commit out once."
        ) from None


def list_source(source: Source, deadline: Deadline) -> tuple[Listing, Origin]:
    """What would be copied. The limits are checked here, before anything is."""
    with git_errors(source):
        if is_url(source.location):
            check_source(source)
            git, commit = fetch(source.location, source.ref, deadline)
            listing = Listing(source.max_files, source.max_bytes)
            list_commit(listing, git, commit, deadline, prefix=source.prefix, url=source.location)
            return listing, _origin(listing, without_login(source.location), None, source.prefix, commit)
        place = locate(source.location)
        listing = Listing(source.max_files, source.max_bytes, place.folder, _selection(source, place.folder))
        head: str | None
        if source.ref or place.bare:
            git, head = commit_at(place, source.ref or "HEAD", deadline)
            list_commit(listing, git, head, deadline, prefix=place.prefix, checkout=place.root)
            if source.include and not place.bare:
                list_folder(listing, place, deadline, only_included=True)
        else:
            place = list_folder(listing, place, deadline)
            listing.from_checkout = bool(place.git)
            head = place.git.commit("HEAD", deadline) if place.git else None
        origin = _origin(listing, str(place.folder), str(place.root), place.prefix, head)
        if place.git and not source.ref and (ref := place.git.line("symbolic-ref", "-q", "HEAD", deadline=deadline)):
            origin = replace(origin, branch=ref.removeprefix("refs/heads/"))
        return listing, origin


def _origin(listing: Listing, location: str, root: str | None, prefix: str, commit: str | None) -> Origin:
    withheld, empty = listing.seal()[:MOST_NAMED], tuple(listing.empty_submodules[:MOST_NAMED])
    return Origin(location, root, prefix, commit, withheld, empty_submodules=empty)


def _selection(source: Source, folder: Path) -> Selection:
    excluded = _within(folder, (*source.exclude, folders.home(), folders.cache()))
    if source.as_first_release:
        return FirstReleaseSelection(source.include, excluded, personal=False, caches=source.caches)
    configs = {name: file.holds_key for file in source.config_files for name in _within(folder, [file.path])}
    include = tuple(rule for glob in source.include for rule in _readings(glob, folder))
    return Selection(include, excluded, configs, source.personal, source.caches)


def _readings(pattern: str, folder: Path) -> list[str]:
    """As a glob, and as a path's own name, which may be absolute or have brackets in it."""
    sign, glob = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    globs = [glob]
    if glob.startswith(("/", "~", ".")):
        given = Path(os.path.normpath(folder / os.path.expanduser(glob)))
        globs += [f"/{path}" for path in _within(folder, [given], follow=False)]
        globs += ["*"] if os.path.isabs(glob) and Path(os.path.realpath(given)) == folder else []
    names = [literal(one.strip("/")) for one in globs if os.path.lexists(folder / one.strip("/"))]
    return [sign + rule for rule in (*globs, *names)]


def _within(folder: Path, paths: Iterable[Path], *, follow: bool = True) -> frozenset[str]:
    """A link and, with `follow`, what it points to."""
    real = []
    for path in map(Path, paths):
        real += [Path(os.path.realpath(path.parent), path.name), *([Path(os.path.realpath(path))] if follow else [])]
    return frozenset(path.relative_to(folder).as_posix() for path in real if folder in path.parents)

"""Where a workspace comes from, and which of its files are copied. A source is only ever read."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.workspaces.git import DIFF, Git, GitError, TooLong
from loopbox.workspaces.patch import MAX_PATCH_BYTES, too_large
from loopbox.workspaces.store.objects import hash_blob
from loopbox.workspaces.store.scan import Mark, mark, settled
from loopbox.workspaces.tree import Tree

from .commits import list_commit
from .listing import Listing, LocalFolder, list_folder, locate
from .remote import advertised, fetch, is_url, without_login

__all__ = ["Origin", "Source", "check_source", "diff_from", "is_url", "list_source", "source_state", "without_login"]


@dataclass(frozen=True)
class Source:
    location: str
    ref: str | None = None
    include: tuple[str, ...] = ()
    """Globs, as in .gitignore, for ignored files that are copied all the same."""
    exclude: tuple[Path, ...] = ()
    """Paths on the host that stay out, tracked or not."""
    max_files: int = 200_000
    max_bytes: int = 5 * 1024**3
    private: tuple[Path, ...] = ()
    """Files on the host that are withheld as credentials are, even if they are tracked."""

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


def check_source(source: Source) -> None:
    """Refuse a wrong path or ref, quickly. A URL is not contacted."""
    if not is_url(source.location):
        place = locate(source.location)
        if source.ref:
            _commit(place, source.ref, Deadline(60))
    elif source.include:
        raise InputError("--include copies ignored files from a folder, and a URL has none. Clone it first.")


def _commit(place: LocalFolder, ref: str, deadline: Deadline, flag: str = "--ref") -> tuple[Git, str]:
    if not place.git:
        raise InputError(f"{flag} needs a git repository, and {place.folder} is a plain folder.")
    if not (commit := place.git.commit(ref, deadline)):
        raise InputError(f"{place.root} has no branch, tag or commit {one_line(ref)!r}. Check {flag}, or fetch it.")
    return place.git, commit


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise InputError(
            f"Git cannot read {without_login(source.location)}: {error.said} Repair the repository, or, if it is a "
            "partial clone, check the commit out once."
        ) from None


def list_source(source: Source, deadline: Deadline) -> tuple[Listing, Origin]:
    """What would be copied. The limits are checked here, before any file is read."""
    with _reading(source):
        if is_url(source.location):
            check_source(source)
            git, commit = fetch(source.location, source.ref, deadline)
            listing = Listing(source.max_files, source.max_bytes)
            list_commit(listing, git, commit, deadline, url=source.location)
            return listing, Origin(without_login(source.location), None, "", commit)
        place = locate(source.location)
        listing = Listing(source.max_files, source.max_bytes, place.folder, _excluded(source, place.folder))
        if source.ref or place.bare:
            git, commit = _commit(place, source.ref or "HEAD", deadline)
            list_commit(listing, git, commit, deadline, prefix=place.prefix, checkout=place.root)
            if source.include and not place.bare:
                list_folder(listing, place, source.include, deadline, only_included=True)
            return listing, Origin(str(place.folder), str(place.root), place.prefix, commit)
        place = list_folder(listing, place, source.include, deadline)
        head = place.git.commit("HEAD", deadline) if place.git else None
        return listing, Origin(str(place.folder), str(place.root), place.prefix, head)


def _excluded(source: Source, folder: Path) -> frozenset[str]:
    paths = [Path(path) for path in (*source.exclude, folders.home(), folders.cache())]
    # Both a link and what it points to.
    real = [Path(os.path.realpath(path)) for path in paths]
    real += [Path(os.path.realpath(path.parent), path.name) for path in paths]
    return frozenset(path.relative_to(folder).as_posix() for path in real if folder in path.parents)


_hashed: dict[Path, dict[Mark, str]] = {}


def source_state(source: Source, deadline: Deadline) -> str:
    """A digest of what would be copied. Touching a file, or cloning the source afresh, does not change it."""
    if is_url(source.location):
        return hashlib.sha256(advertised(source.location, source.ref, deadline).encode()).hexdigest()
    listing, _ = list_source(source, deadline)
    rows = [(path, f"{file.mode:o} {file.oid}") for path, file in listing.committed.items()]
    if listing.folder and listing.on_disk:
        known, kept, began = _hashed.get(listing.folder, {}), {}, time.time_ns()
        with Tree(listing.folder) as tree:
            for path, status in listing.on_disk.items():
                if not (row := known.get(mark(status), "")):
                    with listing.reading(path), tree.blob(path) as blob:
                        row = f"{blob.mode:o} {hash_blob(blob, deadline)}" if blob else ""
                if settled(status, began):
                    kept[mark(status)] = row
                rows.append((path, row))
        _hashed.clear()  # One folder is enough for `watch`, and a batch must not keep hundreds.
        _hashed[listing.folder] = kept
    return hashlib.sha256(ascii(sorted(rows)).encode()).hexdigest()


def diff_from(source: Source, ref: str, deadline: Deadline, *, max_bytes: int = MAX_PATCH_BYTES) -> bytes:
    """What `ref` changed since it parted from the source's own commit, for `Baseline.adopt`."""
    if is_url(source.location):
        _, ours = fetch(source.location, source.ref, deadline, history=True)
        git, theirs = fetch(source.location, ref, deadline, history=True)
        prefix = ""
    else:
        place = locate(source.location)
        git, theirs = _commit(place, ref, deadline, "--from")
        ours, prefix = _commit(place, source.ref or "HEAD", deadline)[1], place.prefix
    name, base_name = one_line(ref), one_line(source.ref or "HEAD")
    if not (base := git.line("merge-base", ours, theirs, deadline=deadline)):
        raise InputError(f"{name} shares no history with {base_name}. In a shallow clone, run git fetch --unshallow.")
    if base == theirs:
        raise InputError(f"{base_name} already holds all of {name}. Name the commit to compare it with by --ref.")
    with _reading(source):
        try:
            within = [f"--relative={prefix}/"] if prefix else []
            return git(*DIFF, *within, base, theirs, deadline=deadline, limit=max_bytes)
        except TooLong:
            raise too_large(max_bytes) from None

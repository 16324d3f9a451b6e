"""Which of the copied files differ from the source's commit.

Copying has hashed every file, so none is read again for this. `git status` would run the repository's filters.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from loopbox.base.deadline import Deadline
from loopbox.base.tree import Blob
from loopbox.workspaces.git import Git, GitError, TooLong
from loopbox.workspaces.ignore import git_can_hold
from loopbox.workspaces.store.objects import TreeEntry, object_id
from loopbox.workspaces.store.snapshot import Snapshot

from .commits import SUBMODULE, list_tree
from .listing import Listing, repository_at
from .source import Origin

_LARGEST_TEXT = 16 << 20
_INDEX_ROW = re.compile(rb"\d+ (\w+) 0\t([^\0]*)\0.*\n +mtime: (\d+):(\d+)\n.*\n.*\n +size: (\d+)\t")


class _InCommit(NamedTuple):
    git: Git
    name: str
    """From the top of its own repository."""
    entry: TreeEntry


class _Staged(NamedTuple):
    """What git last made of a file, and the time and size that the file had on disk then."""

    oid: str
    mtime_ns: int
    size: int


def uncommitted_paths(listing: Listing, origin: Origin, saved: Snapshot, deadline: Deadline) -> Iterable[str]:
    """The paths that are new, changed or deleted. A plain folder has no commit to differ from."""
    if not (listing.from_checkout and origin.root):
        return sorted(listing.on_disk) if origin.commit else ()
    git = repository_at(Path(origin.root))
    if git and git.line("rev-parse", "--verify", f"{origin.commit}:{origin.prefix}", deadline=deadline) == saved.tree:
        return ()
    committed = dict(_files_at(Path(origin.root), origin.commit, origin.prefix, "", listing.max_files, deadline))
    copied = saved.files | {path: TreeEntry(file.mode, file.oid) for path, file in listing.committed.items()}
    rewritten = {path: file for path, file in committed.items() if path in copied and copied[path] != file.entry}
    is_only_converted = _conversion_test(rewritten, listing, saved, deadline)

    def is_uncommitted(path: str) -> bool:
        deadline.check()
        if path in copied:
            return path not in committed or not is_only_converted(path)
        return git_can_hold(path) and path not in listing.withheld and listing.selection.tracked(path) == "copied"

    in_doubt = (copied.keys() ^ committed.keys()) | rewritten.keys()
    return filter(is_uncommitted, sorted(in_doubt))


def _files_at(
    root: Path, commit: str | None, prefix: str, under: str, max_files: int, deadline: Deadline
) -> Iterator[tuple[str, _InCommit]]:
    """With the files of each submodule that is checked out, at the commit that is recorded for it."""
    if not (commit and (git := repository_at(root))):
        return
    lead = prefix + "/" if prefix else ""
    try:
        rows = list_tree(git, commit, [lead] if lead else [], deadline, max_files=max_files, sizes=False)
    except (GitError, TooLong):  # The run needs no commit. What cannot be found in one counts as uncommitted.
        return
    for name, mode, oid, _ in rows:
        path = under + name[len(lead) :]
        if mode != SUBMODULE:
            yield path, _InCommit(git, name, TreeEntry(mode, oid))
        elif git_can_hold(name) and not (root / name).is_symlink():
            yield from _files_at(root / name, oid, "", path + "/", max_files, deadline)


def _conversion_test(
    files: Mapping[str, _InCommit], listing: Listing, saved: Snapshot, deadline: Deadline
) -> Callable[[str], bool]:
    """Line ends, LFS, filters and SHA-256 all give a clean file another id than the one in its commit."""
    indexes: dict[Path, dict[str, _Staged]] = {}
    modes_count: dict[Path, bool] = {}

    def staged(git: Git, name: str) -> _Staged | None:
        if git.directory not in indexes:
            indexes[git.directory] = _index(git, [file.name for file in files.values() if file.git is git], deadline)
        return indexes[git.directory].get(name)

    def mode_counts(git: Git) -> bool:
        if git.directory not in modes_count:
            modes_count[git.directory] = git.line("config", "--bool", "core.fileMode", deadline=deadline) != "false"
        return modes_count[git.directory]

    def is_only_converted(path: str) -> bool:
        (git, name, (mode, oid)), copy, status = files[path], saved.files[path], listing.on_disk.get(path)
        if not status or (copy.mode != mode and mode_counts(git)):
            return False
        seen = staged(git, name)
        if not seen or (seen.oid, seen.size) != (oid, status.st_size % 2**32):
            return copy.oid == oid
        if seen.mtime_ns == status.st_mtime_ns < os.stat(git.directory / "index").st_mtime_ns:
            return True
        # Touched since git saw it, or written too close to that moment to tell by its time.
        if object_id(saved.blob(copy), like=oid) == oid:
            return True
        text = saved.blob(copy).read() if status.st_size <= _LARGEST_TEXT else b""
        return b"\r\n" in text and object_id(Blob.of(text.replace(b"\r\n", b"\n")), like=oid) == oid

    return is_only_converted


def _index(git: Git, names: list[str], deadline: Deadline) -> dict[str, _Staged]:
    only = names if len(names) < 100 else []  # Git matches each name against every entry.
    rows = _INDEX_ROW.findall(git("ls-files", "-z", "--stage", "--debug", "--", *only, deadline=deadline))
    return {
        os.fsdecode(name): _Staged(oid.decode(), int(seconds) * 10**9 + int(nanoseconds), int(size))
        for oid, name, seconds, nanoseconds, size in rows
    }

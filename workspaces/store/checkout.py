"""Write a workspace: its files, and a git directory of one commit that shares nothing with the private store."""

import os
import time
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.tree import FILE, Blob, Tree, parents
from loopbox.workspaces.ignore import literal

from .layers import Edits, Layers, overlay
from .objects import VERBATIM, index_file, write_commit, write_loose, write_trees
from .scan import Mark, mark
from .snapshot import PACK

_CONFIG = b"""\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tlogallrefupdates = true
[user]
\tname = loopbox
\temail = loopbox@localhost
[gc]
\tauto = 0
"""


def write_workspace(
    layers: Layers, edits: Edits, into: Path, deadline: Deadline, tag: str | None = None
) -> dict[str, Mark]:
    """Returns the marks of the source files that are as in the baseline."""
    into.mkdir(parents=True, exist_ok=True)
    if any(into.iterdir()):
        raise FileExistsError(f"{into} is not empty")
    into.chmod(0o755)
    files = overlay(layers.files, edits)
    edited_time = max(time.time(), layers.source.recorded)
    seen = {}
    with Tree(into) as tree:
        for folder in (*layers.source.empty_folders, *layers.made.empty_folders):
            tree.at(folder, make=True)
        for path in sorted(files):
            blob = _watched(layers.blob(files[path]), deadline)
            if path in edits:
                tree.write(path, blob, edited_time)
                continue
            status = tree.write(path, blob, layers.made_time if path in layers.made.files else layers.source_time)
            if path in layers.source.files:
                seen[path] = status
        require_apart(files, into)
        commit = _write_git(layers, tree, into / ".git", seen, deadline)
        if tag:
            tree.write(f".git/refs/tags/{tag}", Blob.of(commit))
    # Where ctime counts in whole seconds, a box could write before it ticks.
    return {path: mark(status) for path, status in seen.items() if status.st_ctime_ns % 10**9}


def require_apart(paths: Collection[str], folder: Path) -> None:
    """Of two names that a disk takes for one, the second replaces the first, and a patch would delete or change it."""
    first: dict[str, str] = {}
    for path in paths:
        twin = first.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
        if twin != path and os.path.samestat(os.lstat(folder / twin), os.lstat(folder / path)):
            raise InputError(
                f"The source has both {one_line(twin)} and {one_line(path)}, which are one name on the disk of "
                f"{folder}. Set LOOPBOX_HOME to a folder on a case-sensitive volume."
            )


def _watched(blob: Blob, deadline: Deadline) -> Blob:
    def chunks() -> Iterator[bytes]:
        for chunk in blob.chunks:
            deadline.check()
            yield chunk

    return Blob(blob.mode, blob.size, chunks())


def _write_git(layers: Layers, tree: Tree, git_dir: Path, seen: dict[str, os.stat_result], deadline: Deadline) -> bytes:
    """Returns the line that names its commit."""
    source = layers.source
    for name in (f"{PACK}.pack", f"{PACK}.idx"):
        with (source.folder / name).open("rb") as file:
            tree.write(f".git/{name}", _watched(Blob.from_file(file, os.fstat(file.fileno()).st_size, FILE), deadline))
    tracked = {path: layers.files[path] for path in source.files if path in layers.files}
    top = source.tree
    if tracked != source.files:  # Set-up's edits are committed, so `git diff` shows only the work.
        for path in tracked.keys() & layers.made.files.keys():
            write_loose(git_dir, layers.blob(tracked[path]), deadline)
        top = write_trees(tracked, lambda blob: write_loose(git_dir, blob, deadline, "tree"))
    commit = f"{write_commit(git_dir, top, deadline)}\n".encode()
    for name, data in {
        "HEAD": b"ref: refs/heads/main\n",
        "config": _CONFIG,
        "index": index_file(tracked, seen),
        "info/attributes": VERBATIM,
        "info/exclude": os.fsencode(_excludes(layers)),
        "refs/heads/main": commit,
    }.items():
        tree.write(f".git/{name}", Blob.of(data))
    return commit


def _excludes(layers: Layers) -> str:
    """So that `git status` in the box is quiet about what a patch would leave out."""
    lines = []
    for file in layers.source.rules:
        if not file.folder and (file.top or file.lead):
            lines += [line for line in file.text.split("\n") if not file.lead or "/" not in line.rstrip("/\r ")]
    made = layers.made.files.keys() - layers.source.files.keys()
    tops = {[path, *(up for up in parents(path) if up not in layers.source.folders)][-1] for path in made}
    return layers.caches.never_added + "".join(f"{line}\n" for line in [*lines, *map(literal, sorted(tops))])

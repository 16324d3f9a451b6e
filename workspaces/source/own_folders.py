"""Folders that loopbox wrote, for whichever run, user or version. They hold hidden tests and other agents' patches."""

import re
from collections.abc import Callable, Collection, Container

from loopbox.workspaces.store.objects import folders_of

Peek = Callable[[str], bytes | None]
"""The start of the file at a path. None if there is no such file."""

_OWN_NAMES = frozenset(
    {"baseline.git", "trace.jsonl", "receipt.json", "patch.diff", "workspace", "scratch", "lock", "report.html"}
    | {"batch.json", "journal.jsonl", "results.jsonl", "results.csv", "predictions.jsonl", "patches", "runs"}
    | {".patches.sha256", "clones"}
)
_TRACE = rb'\{"type": ?"started",'
_MARKS: tuple[dict[str, bytes], ...] = (
    {"baseline.git/manifest.json": rb'\{"tree":'},
    {"trace.jsonl": _TRACE, "receipt.json": b""},
    {"trace.jsonl": _TRACE, "lock": b""},
    {"batch.json": rb'(?s)(?=.*"format": ?\d)(?=.*"version": ?")(?=.*"jobs": ?\d)'},
    {"journal.jsonl": b"", "results.jsonl": b"", "lock": b""},
    # In a cache: what a set-up made, and the clones of a URL.
    {"manifest.json": rb'\{"tree":', "objects/pack/pack-baseline.idx": b""},
    {"tips/info/attributes": rb"\* -text -eol -filter"},
    {"whole/info/attributes": rb"\* -text -eol -filter"},
)
"""Each gives files that only such a folder holds, and how they begin."""


def own_paths(folder: str, entries: Container[str], peek: Peek, *, shared: bool) -> list[str]:
    """What to leave out if loopbox wrote into `folder`. `entries` has the paths that lie in it.

    That is the whole folder, unless it is `shared` with the project, as after `--out docs`.
    """
    lead = folder + "/" if folder else ""

    def holds(name: str, start: bytes) -> bool:
        data = peek(lead + name) if lead + name.partition("/")[0] in entries else None
        return data is not None and bool(re.match(start, data))

    if not any(all(holds(name, start) for name, start in marks.items()) for marks in _MARKS):
        return []
    return [lead + name for name in _OWN_NAMES if lead + name in entries] if shared else [folder]


def own_paths_among(files: Collection[str], peek: Peek) -> list[str]:
    """For files that are all the project's until shown otherwise, as those of a commit are."""
    folders = folders_of(files)
    entries = folders.union(files)
    return [path for folder in sorted({"", *folders}) for path in own_paths(folder, entries, peek, shared=True)]

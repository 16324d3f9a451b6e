"""Folders that loopbox wrote, for whichever run, user or version. They hold hidden tests and other agents' patches."""

import re
from collections.abc import Callable, Collection, Container
from typing import NamedTuple

from loopbox.workspaces.store.objects import folders_of

Peek = Callable[[str], bytes | None]
"""The start of the file at a path. None if there is no such file."""


class _Kind(NamedTuple):
    names: str
    """What loopbox writes into such a folder."""
    marks: tuple[dict[str, bytes], ...]
    """Each gives files that only such a folder holds, and how they begin."""


_TRACE = rb'\{"type": ?"started",'
_MANIFEST = rb'\{"tree":'
_CLONE = rb"\* -text -eol -filter"
_RUN = _Kind(
    "baseline.git hidden lock mounts patch.diff published.jsonl publishing receipt.json report.html"
    " reserve scratch trace.jsonl workspace",
    (
        {"baseline.git/manifest.json": _MANIFEST},
        {"trace.jsonl": _TRACE, "receipt.json": b""},
        {"trace.jsonl": _TRACE, "lock": b""},
    ),
)
_BATCH = _Kind(
    ".patches.sha256 batch.json journal.jsonl lock patches predictions.jsonl published.jsonl publishing"
    " report.html results.csv results.jsonl runs",
    (
        {"batch.json": rb'(?s)(?=.*"format": ?\d)(?=.*"version": ?")(?=.*"jobs": ?\d)'},
        {"journal.jsonl": b"", "results.jsonl": b"", "lock": b""},
    ),
)
_APPLIED = _Kind("applied.json before patch.diff", ({"applied.json": rb"\{", "patch.diff": b""},))
_CACHED_SETUP = _Kind("manifest.json objects", ({"manifest.json": _MANIFEST, "objects/pack/pack-baseline.idx": b""},))
_CACHED_CLONE = _Kind("tips whole", ({"tips/info/attributes": _CLONE}, {"whole/info/attributes": _CLONE}))


def own_paths(folder: str, entries: Container[str], peek: Peek, *, shared: bool) -> list[str]:
    """What to leave out if loopbox wrote into `folder`. `entries` has the paths that lie in it.

    That is the whole folder, unless it is `shared` with the project, as after `--out docs`.
    """
    lead = folder + "/" if folder else ""

    def holds(name: str, start: bytes) -> bool:
        data = peek(lead + name) if lead + name.partition("/")[0] in entries else None
        return data is not None and bool(re.match(start, data))

    found = [
        lead + name
        for kind in (_RUN, _BATCH, _APPLIED, _CACHED_SETUP, _CACHED_CLONE)
        if any(all(holds(name, start) for name, start in marks.items()) for marks in kind.marks)
        for name in kind.names.split()
        if lead + name in entries
    ]
    return [folder] if found and not shared else found


def own_paths_among(files: Collection[str], peek: Peek) -> list[str]:
    """For files that are all the project's until shown otherwise, as those of a commit are."""
    folders = folders_of(files)
    entries = folders.union(files)
    return [path for folder in sorted({"", *folders}) for path in own_paths(folder, entries, peek, shared=True)]

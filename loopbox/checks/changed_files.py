"""The files that a patch changes, as the watchers of a check need to know them."""

import posixpath
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from loopbox.base.tree import LINK, parents
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from .filetypes import language_of

_LARGEST = 2 * 1024**2
_MOST_COMPARISONS = 4_000_000


class Hunk(NamedTuple):
    """Neighbouring changed lines, counted from 0."""

    old: range
    new: range


@dataclass(frozen=True)
class ChangedFile:
    path: str
    old: bytes | None = field(repr=False)
    new: bytes | None = field(repr=False)
    """None where the file is absent."""
    statements: Mapping[int, tuple[int, range]] = field(default_factory=dict)
    """Each changed statement, by the line that the language gives it: its first changed line, and all of its lines."""
    unreadable: bool = False
    """It is code whose statements are not known."""
    imported_as: str = ""
    """The end of its path that starts at its outermost package."""
    cut: bool = False
    """It is so large that `old` and `new` hold only its start, and then a checksum of the whole."""


def hunks(old: bytes, new: bytes) -> list[Hunk]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    # Setting the most common lines aside is less exact, and keeps a large file from taking minutes.
    matcher = SequenceMatcher(None, before, after, autojunk=len(before) * len(after) > _MOST_COMPARISONS)
    return [Hunk(range(a, b), range(c, d)) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]


def changed_files(patch: Patch, baseline: Baseline, exists: Callable[[str], bool]) -> Iterator[ChangedFile]:
    """Those whose content changes. `exists` tells of the baseline's paths."""
    for change in patch.changes:
        path = change.path
        old, new = (baseline.read(path, side) for side in (None, patch))
        if old == new or LINK in (change.old_mode, change.new_mode):
            continue
        yield changed_file(path, old, new, exists)


def changed_file(path: str, old: bytes | None, new: bytes | None, exists: Callable[[str], bool]) -> ChangedFile:
    outermost = min((folder for folder in parents(path) if exists(f"{folder}/__init__.py")), key=len, default=path)
    imported_as = path.removeprefix(posixpath.dirname(outermost)).lstrip("/")
    language = language_of(path)
    cut = max(len(old or b""), len(new or b"")) > _LARGEST
    spans = {} if not (language and new) else None if cut else language.statements(new)
    old, new = (content and _abridged(content) for content in (old, new))
    statements = _changed(spans or {}, old or b"", new or b"")
    return ChangedFile(path, old, new, statements, spans is None, imported_as, cut)


def _abridged(content: bytes) -> bytes:
    """`box_scripts/loopbox_lines.py` reports what it loads in the same form."""
    return content if len(content) <= _LARGEST else b"%b\n%d" % (content[:_LARGEST], zlib.crc32(content))


def _changed(spans: Mapping[int, range], old: bytes, new: bytes) -> dict[int, tuple[int, range]]:
    if not spans:
        return {}
    # Without line ends and what follows the code, which change nothing that runs.
    before, after = ([line.rstrip() for line in text.splitlines()] for text in (old, new))
    lines = {index + 1 for hunk in hunks(b"\n".join([*before, b""]), b"\n".join([*after, b""])) for index in hunk.new}
    lines = {line for line in lines if after[line - 1].lstrip()[:1] not in (b"", b"#")}
    return {key: (min(found), span) for key, span in sorted(spans.items()) if (found := lines.intersection(span))}

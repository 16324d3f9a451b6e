"""A patch as files and numbered lines. Whatever is too much to show is counted, never silently dropped."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from loopbox.workspaces.patch.diffs import Section, parse
from loopbox.workspaces.patch.placing import at_depth

_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")
_LONGEST_LINE = 1000
_LINES_OF_A_FILE = 2000
_MODES = {b"100755": "executable", b"120000": "link", b"100644": "plain file"}


class DiffLine(NamedTuple):
    kind: str
    """`add`, `del`, `same` or `hunk`."""
    old: int | None
    new: int | None
    text: str
    changed: str = ""
    """With `text` before it and `rest` after it: the part that differs from the line it replaces."""
    rest: str = ""


@dataclass(frozen=True)
class FileDiff:
    path: str
    notes: tuple[str, ...]
    added: int
    removed: int
    lines: tuple[DiffLine, ...]
    unshown: int


def file_diffs(patch: bytes, most_lines: int, mask: Callable[[str], str] = str) -> Iterator[FileDiff]:
    """The patch is parsed before it is masked, since a short secret may also occur in a header."""
    sections = [at_depth(section, 1) for section in parse(patch)]
    for place, section in enumerate(sections):
        body = section.body if section.body and section.body[0].startswith(b"@@") else ()
        # A large file must leave some room for those after it.
        room = min(_LINES_OF_A_FILE, max(most_lines // 2, most_lines // (len(sections) - place)))
        shown = body[:room]
        most_lines -= len(shown)
        added, removed = (sum(line.startswith(sign) for line in body) for sign in (b"+", b"-"))
        lines = _marked(list(_numbered(shown, mask)))
        notes = tuple(map(mask, _notes(section)))
        yield FileDiff(mask(section.paths[-1]), notes, added, removed, lines, len(body) - len(shown))


def _notes(section: Section) -> tuple[str, ...]:
    notes = []
    if section.old is None:
        notes.append("new")
    elif section.new is None:
        notes.append("deleted")
    if section.move:
        notes.append(f"{'renamed' if section.move == 'rename' else 'copied'} from {section.old}")
    for line in section.meta:
        mode = line.split()[-1]
        if line.startswith(b"new mode"):
            notes.append(f"now {_MODES.get(mode, 'of another mode')}")
        elif mode == b"120000" or (line.startswith(b"new file") and mode == b"100755"):
            notes.append(_MODES[mode])
    if section.body and not section.body[0].startswith(b"@@"):
        notes.append("binary")
    return tuple(notes)


def _numbered(body: tuple[bytes, ...], mask: Callable[[str], str]) -> Iterator[DiffLine]:
    old = new = 0
    for raw in body:
        if hunk := _HUNK.match(raw):
            old, new = int(hunk[1]), int(hunk[2])
        if raw.startswith((b"@", b"\\")):
            yield DiffLine("hunk", None, None, _text(raw, mask))
            continue
        kind = {b"+": "add", b"-": "del"}.get(raw[:1], "same")
        yield DiffLine(kind, None if kind == "add" else old, None if kind == "del" else new, _text(raw[1:], mask))
        old, new = old + (kind != "add"), new + (kind != "del")


def _text(raw: bytes, mask: Callable[[str], str]) -> str:
    """Masked before it is cut, or the start of a secret would show."""
    data = mask(raw.removesuffix(b"\n").decode(errors="surrogateescape")).encode(errors="surrogateescape")
    rest = f" [... {len(data) - _LONGEST_LINE:,} more bytes]" if len(data) > _LONGEST_LINE else ""
    return data[:_LONGEST_LINE].decode(errors="backslashreplace") + rest


def _marked(lines: list[DiffLine]) -> tuple[DiffLine, ...]:
    """Where some lines are replaced by as many, mark what differs in each pair."""
    for run in re.finditer("(d+)(a*)", "".join(line.kind[0] for line in lines)):
        if len(run[1]) == len(run[2]):
            for old, new in zip(range(*run.span(1)), range(*run.span(2)), strict=True):
                lines[old], lines[new] = _marked_pair(lines[old], lines[new])
    return tuple(lines)


def _marked_pair(old: DiffLine, new: DiffLine) -> tuple[DiffLine, DiffLine]:
    """Lines that share no more than their indent stay unmarked."""
    head = _shared(old.text, new.text)
    tail = _shared(old.text[head:][::-1], new.text[head:][::-1])
    if head + tail <= len(old.text) - len(old.text.lstrip()):
        return old, new

    def split(line: DiffLine) -> DiffLine:
        end = len(line.text) - tail
        return line._replace(text=line.text[:head], changed=line.text[head:end], rest=line.text[end:])

    return split(old), split(new)


def _shared(one: str, other: str) -> int:
    """How many characters both begin with."""
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))

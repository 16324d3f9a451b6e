"""The patches that OpenAI's models write for `apply_patch`: hunks with context, and no line numbers. Pure."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from .rewriting import as_shown, rewrite
from .tool import CannotRun

_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(\S.*?)\s*")


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)
    """Lines that come before it in the file, such as the head of its function."""
    lines: list[str] = field(default_factory=list)
    at_end: bool = False


@dataclass
class FilePatch:
    action: str
    path: str
    moves_to: str | None = None
    hunks: list[Hunk] = field(default_factory=lambda: [Hunk()])


def parse(patch: str) -> list[FilePatch]:
    lines = patch.replace("\r\n", "\n").strip().split("\n")
    if (lines[0], lines[-1]) != ("*** Begin Patch", "*** End Patch"):
        raise CannotRun("A patch starts with `*** Begin Patch` and ends with `*** End Patch`. Or use edit_file.")
    files: list[FilePatch] = []
    for line, following in pairwise(lines[1:]):
        if not line and following.startswith(("***", "@@")):
            continue
        if header := _HEADER.fullmatch(line):
            files.append(FilePatch(header[1], header[2]))
        elif not (files and _add_line(files[-1], line)):
            raise CannotRun(f"Nothing was changed: this line of the patch cannot be read: {line[:200]}")
    if not files:
        raise CannotRun("The patch names no file.")
    return files


def _add_line(file: FilePatch, line: str) -> bool:
    """False if it is no line of a patch."""
    if line.startswith("@@"):
        file.hunks += [Hunk()] if file.hunks[-1].lines else []
        file.hunks[-1].anchors += filter(None, [re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@.*)?", "", line).strip()])
    elif line.startswith("*** Move to: "):
        file.moves_to = line.removeprefix("*** Move to: ").strip()
    elif line.strip() == "*** End of File":
        file.hunks[-1].at_end = True
    elif line[:1] in ("+", "") or (line[0] in " -" and file.action == "Update"):
        file.hunks[-1].lines.append(line or " ")
    else:
        return False
    return True


def patched(data: bytes, file: FilePatch) -> bytes:
    """Lines that the patch does not change keep their bytes."""
    data = b"" if file.action == "Add" else data
    text = as_shown(data)
    lines, place = text.removesuffix("\n").split("\n") if text else [], 0
    for hunk in (hunk for hunk in file.hunks if hunk.lines):
        for anchor in hunk.anchors:  # Only a hint: the hunk before may have passed it already.
            place = next((at for at in range(place, len(lines)) if lines[at].lstrip().startswith(anchor)), place)
        old = [line[1:] for line in hunk.lines if line[0] != "+"] if file.action == "Update" else []
        if old:
            start = _place_of(old, lines, max(place, len(lines) - len(old)) if hunk.at_end else place, file.path)
        else:
            start = _place_of(hunk.anchors[-1:], lines, place, file.path) + 1 if hunk.anchors else len(lines)
        was, new = iter(lines[start : start + len(old)]), []
        for line in hunk.lines:
            kept = next(was, "") if line[0] != "+" else line[1:]
            new += [kept] if line[0] != "-" else []
        lines[start : start + len(old)], place = new, start + len(new)
    ending = "\n" if lines and (text.endswith("\n") or not text) else ""
    return rewrite(data, "\n".join(lines) + ending)


def _place_of(wanted: list[str], lines: list[str], start: int, path: str) -> int:
    """An exact match counts first, then one apart from trailing space, then one apart from indentation too."""
    for plain in (str, str.rstrip, str.strip):
        these = list(map(plain, wanted))
        for place in range(start, len(lines) - len(wanted) + 1):
            if plain(lines[place]) == these[0] and list(map(plain, lines[place : place + len(these)])) == these:
                return place
    missing = "\n".join(wanted[:10])
    raise CannotRun(f"Nothing was changed: {path} does not have these lines where the patch expects them:\n{missing}")

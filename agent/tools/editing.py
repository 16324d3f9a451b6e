"""Replacing text in a file's bytes. Every byte outside the lines that really change stays as it was."""

import difflib
import re
import unicodedata
from typing import Literal

from loopbox.base.text import cut, visible

from .rewriting import LINE, require_text
from .tool import CannotRun

_SEARCHED = 20_000
"""Lines that the search for a near match looks at."""
_FORMS: tuple[Literal["NFD", "NFC"], ...] = ("NFD", "NFC")


def edit(data: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, list[int]]:
    """The new bytes, and the line where each replacement starts."""
    text = _decode(data, new)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise CannotRun("`old` is empty. Give the text to replace, or use write_file.")
    if old == new:
        raise CannotRun("`old` and `new` are the same, line ends apart, so nothing would change.")
    matches = _find(text, old)
    for form in _FORMS:  # An accent may be a character of its own, and look the same.
        if not matches and (matches := _find(text, unicodedata.normalize(form, old))):
            old, new = unicodedata.normalize(form, old), unicodedata.normalize(form, new)
    if not matches:
        raise CannotRun(f"`old` was not found. {_nearest(text, old)}")
    lines, line, place = [], 1, 0
    for match in matches:
        line, place = line + text.count("\n", place, match.start()), match.start()
        lines.append(line)
    if len(matches) > 1 and not replace_all:
        where = ", ".join(map(str, lines[:10]))
        raise CannotRun(f"`old` matches {len(matches)} times (lines {where}). Add context, or set replace_all.")
    if (
        not replace_all
        and (twin := matches[0].re.search(text, matches[0].start() + 1))
        and twin.end() > matches[0].end()
    ):
        raise CannotRun(f"`old` matches in two overlapping places near line {lines[0]}. Add context.")
    pieces, place = [], 0
    for match in matches:
        pieces += [text[place : match.start()], _replacement(match[0], old, new, _line_end(text, match.start()))]
        place = match.end()
    return "".join([*pieces, text[place:]]).encode(errors="surrogateescape"), lines


def _decode(data: bytes, new: str) -> str:
    require_text(data)
    try:
        return data.decode()
    except UnicodeDecodeError:
        if not new.isascii():
            raise CannotRun("The file is not UTF-8, so `new` must be ASCII. Otherwise edit it by command.") from None
        return data.decode(errors="surrogateescape")


def _find(text: str, old: str) -> list[re.Match[str]]:
    """Matches with any line ends; failing that, with any trailing space too."""
    lines = old.split("\n")
    if matches := list(re.finditer(r"\r?\n".join(map(re.escape, lines)), text)):
        return matches
    if not old.strip():
        return []
    pattern = r"[ \t]*+\r?\n".join(re.escape(line.rstrip(" \t")) for line in lines)
    if lines[-1] != lines[-1].rstrip(" \t"):
        pattern += r"[ \t]*+(?=\r?\n|\Z)"
    return list(re.finditer(pattern if lines[0].strip() else rf"(?<![ \t]){pattern}", text))


def _line_end(text: str, place: int) -> str:
    end = text.find("\n", place)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def _replacement(found: str, old: str, new: str, line_end: str) -> str:
    """`new`, with the file's own bytes for each line that it has in common with `old`."""
    actual, wanted = LINE.findall(found), LINE.findall(new)
    lines = [line.replace("\n", line_end) for line in wanted]
    for start, to, size in difflib.SequenceMatcher(None, LINE.findall(old), wanted).get_matching_blocks():
        kept = actual[start : start + size]
        lines[to : to + len(kept)] = kept
    return "".join(lines)


def _nearest(text: str, old: str) -> str:
    lines, wanted = text.replace("\r\n", "\n").split("\n")[:_SEARCHED], old.strip("\n").split("\n")
    stripped = [line.strip()[:200] for line in lines]
    anchor = max(range(len(wanted)), key=lambda place: len(wanted[place].strip()))
    close = difflib.get_close_matches(wanted[anchor].strip()[:200], set(stripped) - {""}, n=1, cutoff=0.5)
    if not close:
        return "Nothing in the file is like it. Read the file again."
    known = {line.strip()[:200] for line in wanted}
    starts = [max(0, place - anchor) for place, line in enumerate(stripped) if line == close[0]][:50]
    start = max(starts, key=lambda at: sum(line in known for line in stripped[at : at + len(wanted)]))
    nearest = "\n".join(lines[start : start + len(wanted)])
    advice = f"The nearest match starts at line {start + 1}; copy it exactly:\n{cut(visible(nearest), 2000)}"
    return _odd_characters(nearest, old) + advice


def _odd_characters(actual: str, old: str) -> str:
    """Names those that only one of the two has: they may look like others, or like nothing."""
    odd = sorted(character for character in set(actual) ^ set(old) if not character.isascii())[:3]
    names = (
        f"{'The file' if one in actual else '`old`'} has U+{ord(one):04X} {unicodedata.name(one, 'unnamed')}. "
        for one in odd
    )
    return "".join(names)

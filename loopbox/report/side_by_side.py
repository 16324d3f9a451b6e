"""A test before and after a patch, in two columns."""

import textwrap
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal, NamedTuple

from loopbox.base.text import count, visible
from loopbox.checks.notes import Review

_CONTEXT = 2


class LinePair(NamedTuple):
    kind: Literal["same", "changed", "gap"]
    old: str | None = None
    new: str | None = None


def line_pairs(note: Review) -> list[LinePair]:
    """The lines that differ, and a few around them. A test whose own source is the same is shown whole."""
    old, new = (_lines(text) for text in (note.old, note.new))
    if old == new:
        return [LinePair("same", line, line) for line in old]
    pairs: list[LinePair] = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        pairs += [LinePair("gap")] if pairs else []
        for tag, old_start, old_end, new_start, new_end in group:
            sides = zip_longest(old[old_start:old_end], new[new_start:new_end])
            pairs += [LinePair("same" if tag == "equal" else "changed", *side) for side in sides]
    return pairs


def columns(note: Review, width: int, most: int) -> list[str]:
    """At most `most` lines of plain text under a heading, marked as `diff --side-by-side` marks them."""
    pairs = line_pairs(note)
    if not pairs:
        return []
    half = max(10, (width - 3) // 2)
    left = min(half, max(3, *(len(pair.old or "") for pair in pairs)))
    lines = []
    for kind, old, new in pairs:
        mark = {"same": " ", "gap": ":"}.get(kind) or (">" if old is None else "<" if new is None else "|")
        pieces = zip_longest(_folded(old, left), _folded(new, half), fillvalue="")
        lines += [f"{before:<{left}} {mark} {after}".rstrip() for before, after in pieces]
    rest = [f"and {count(len(lines) - most, 'more line')}"] if lines[most:] else []
    return [f"{'old':<{left}}   new", *lines[:most], *rest]


def _lines(text: str | None) -> list[str]:
    lines = textwrap.dedent(text.replace("\r\n", "\n").expandtabs(4)).rstrip("\n").split("\n") if text else []
    return [visible(line) for line in lines]


def _folded(line: str | None, width: int) -> list[str]:
    return [line[start : start + width] for start in range(0, len(line), width)] if line else [""]

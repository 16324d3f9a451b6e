"""A comment that stands where code was: `# ... the other functions remain unchanged ...`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = re.compile(
    r"""(?:(?:pass|\.\.\.)\s+)?(?:\#|//|\{?/\*|<!--|--|;|%|\(\*|\{[-\#]|'|"{3}|\*\s|rem\s|(?=[\[(]?(?:\.\.\.|…).*\w))""",
    re.IGNORECASE,
)
_DOTS = re.compile(r"\.\.\.|…")
_THE_REST = re.compile(r"\b(rest|remainder|remaining|others?|existing|previous|original|else|more)\b")
_AS_IT_WAS = re.compile(
    r"\b(unchanged|unmodified|untouched|omitted|elided|truncated|snip|no changes?|as (before|is|above|they were|it was)"
    r"|(remains?|stays?) (the )?same|same$|here$|keep)\b"
)
_ENOUGH_ALONE = re.compile(
    r"^(the )?(rest|remainder) of (the |this |your )?\w+$|^(existing|previous|original) code$|for brevity"
    r"|^(\w+ ){0,3}(unchanged|omitted|same as before)$"
)
_FEWEST_LINES = 3
_MOST_TRIED = 200


class Elision(NamedTuple):
    line: int
    """In the new text."""
    comment: str
    lost: int
    """Lines of the old text that went, blank ones apart."""


def is_placeholder(line: str) -> bool:
    line = line.strip().lower()
    if len(line) > 200 or not _COMMENT.match(line):
        return False
    words = " ".join(re.findall(r"\w+", line.removeprefix("pass").removeprefix("rem ")))
    the_rest, as_it_was = _THE_REST.search(words), _AS_IT_WAS.search(words)
    if _DOTS.search(line) and (the_rest or as_it_was or not words):
        return True
    return bool((the_rest and as_it_was) or _ENOUGH_ALONE.search(words))


def elisions(old: str, new: str) -> Iterator[Elision]:
    """The placeholders that `new` brings, where much more text went than came."""
    was, now = ([line.strip() for line in text.split("\n")] for text in (old, new))
    in_old, in_new = Counter(was), Counter(now)
    # Lines that each text has once show which part of the old text a placeholder stands in.
    anchors = {line: place for place, line in enumerate(was) if line and in_old[line] == in_new[line] == 1}
    placeholders = [place for place, line in enumerate(now) if in_new[line] > in_old[line] and is_placeholder(line)]
    for place in placeholders[:_MOST_TRIED]:
        start = next((n for n in range(place, -1, -1) if now[n] in anchors), None)
        end = next((n for n in range(place, len(now)) if now[n] in anchors), None)
        first, last = (None if n is None else anchors[now[n]] for n in (start, end))
        lost = sum(in_old[line] > in_new[line] for line in was[first:last] if line)
        come = sum(in_new[line] > in_old[line] for line in now[start:end] if line)
        if lost >= max(_FEWEST_LINES, 2 * come):
            yield Elision(place + 1, now[place], lost)

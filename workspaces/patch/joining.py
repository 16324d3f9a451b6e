"""Join many hunks into one. `git apply` moves the whole file for each hunk, so its time grows by the square."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from .diffs import HUNK, Section

_FEW = 100


def joined(section: Section, target: bytes, *, reverse: bool = False) -> Section:
    """The section as one hunk, with the gaps filled from `target`. It stays as it is if a hunk's place is in doubt."""
    heads = [n for n, line in enumerate(section.body) if line.startswith(b"@@")]
    if len(heads) <= _FEW:
        return section
    lines = io.BytesIO(target).readlines()
    times = Counter(lines)
    unique = {line: n for n, line in enumerate(lines) if times[line] == 1}
    body: list[bytes] = []
    first = end = -1
    for head, after in pairwise([*heads, len(section.body)]):
        hunk = section.body[head + 1 : after]
        expected = list(_side(hunk, b"+" if reverse else b"-"))
        numbers = HUNK.match(section.body[head])
        assert numbers
        stated = int(numbers[3 if reverse else 1]) - bool(expected)
        # A hunk may have moved. One line that the file has only once tells where to.
        start = next((unique[line] - n for n, line in enumerate(expected) if line in unique), stated)
        if not max(end, 0) <= start <= len(lines) or lines[start : start + len(expected)] != expected:
            return section
        if first < 0:
            first = end = start
        body += [*(b" " + line for line in lines[end:start]), *hunk]
        end = start + len(expected)
        if start and not lines[start - 1].endswith(b"\n"):
            return section
    old, new = (sum(line.startswith((b" ", sign)) for line in body) for sign in (b"-", b"+"))
    header = b"@@ -%d,%d +%d,%d @@\n" % (first + bool(old), old, first + bool(new), new)
    return replace(section, body=(header, *body))


def _side(hunk: Sequence[bytes], sign: bytes) -> Iterator[bytes]:
    """The lines that the hunk expects in the file."""
    for line, following in pairwise([*hunk, b""]):
        if line.startswith((b" ", sign)):
            yield line[1:-1] if following.startswith(b"\\") else line[1:]

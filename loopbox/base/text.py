"""Text from users, models and boxes stays text."""

import re
from collections.abc import Sequence

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours, cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links, the clipboard
    r"|\x1b[ -/]*[0-~]"
)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_HIDDEN = re.compile(_CONTROLS.pattern + "|[\u200b\u2028\u2029\u2060\ufeff\U000e0000-\U000e007f]")
_GAP = re.compile(r"\n\[\.\.\. (?:about )?(\d[\d,]{0,18}) (?:characters|bytes) cut \.\.\.\]\n")
_SURROGATES = re.compile("[\ud800-\udfff]")


def readable(output: str | bytes) -> str:
    """What a terminal would have left on screen: no escapes, and only the last state of a redrawn line."""
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    text = _ESCAPES.sub("", text)
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _CONTROLS.sub("\ufffd", text)


def visible(text: str) -> str:
    """Spell out control characters rather than drop them: in a diff or a command, nothing may hide."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text)


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 does not."""
    return _SURROGATES.sub("\ufffd", text)


def one_line(text: str, limit: int = 100) -> str:
    line = " ".join(visible(text[: limit * 8].replace("\r\n", "\n")).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def cut(text: str, limit: int) -> str:
    """At most `limit` characters: the head, how much was cut, and the tail. What earlier cuts took is counted in."""
    if len(text) <= limit:
        return text
    gaps = [(gap.start(), gap.end(), int(gap[1].replace(",", ""))) for gap in _GAP.finditer(text)]
    kept = limit - len(_gap(len(text) + sum(missing for _, _, missing in gaps)))
    if kept < 2:
        return text[:limit]
    start, end, earlier = kept // 2, len(text) - (kept - kept // 2), 0
    for first, last, missing in gaps:
        if first < end and last > start:
            start, end, earlier = min(start, first), max(end, last), earlier + missing - (last - first)
    return text[:start] + _gap(end - start + earlier) + text[end:]


def _gap(count: int) -> str:
    return f"\n[... {count:,} characters cut ...]\n"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(one_line(name, 200) for name in names[:most]) + more


def without_escapes(text: str) -> str:
    """The same length, but a pattern can find where a quoted string ends without a step for each escape in it."""
    return text.replace("\\\\", "__").replace('\\"', "__")

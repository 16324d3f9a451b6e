"""Parts of a file as a model is shown them, with a footer that says which lines they are."""

import re

from loopbox.base.text import cut

_FOOTER = re.compile(r"\n\[lines (\d{1,12})-\d+ of (\d{1,12})\.[^]\n]*\]\Z")
FOOTER_ROOM = 120


def excerpt(text: str, first: int, total: int, room: int) -> str:
    """Whole lines that fit in `room` characters, and how to get the rest. `text` starts at line `first`."""
    note = ""
    if len(text) > room:
        if whole_lines := text[: text.rfind("\n", 0, room) + 1]:
            text = whole_lines
        else:
            text, note = text[:room], " The line is cut: see its rest by command."
    last = first + text.removesuffix("\n").count("\n")
    if first == 1 and last >= total and not note:
        return text
    if last < total:
        note += f" For the rest, use offset={last + 1}."
    return text.removesuffix("\n") + f"\n[lines {first}-{last} of {total}.{note}]"


def shortened(result: str, limit: int) -> str:
    """Any tool's result in `limit` characters. An excerpt stays an excerpt, so that its footer stays true."""
    footer = _FOOTER.search(result, max(0, len(result) - FOOTER_ROOM)) if len(result) > limit else None
    if not footer:
        return cut(result, limit)
    lines = result[: footer.start() + 1]
    if limit <= FOOTER_ROOM:
        return cut(lines, limit)
    return excerpt(lines, int(footer[1]), int(footer[2]), limit - FOOTER_ROOM)

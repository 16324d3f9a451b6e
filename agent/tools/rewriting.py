"""A file's text as a model is shown it, and the way back from such text to bytes. Pure."""

import re
from collections import defaultdict, deque
from collections.abc import Callable

from loopbox.base.text import visible

from .tool import CannotRun

LINE = re.compile(r"[^\n]*\n|[^\n]+")
_RAW_LINE = re.compile(LINE.pattern.encode())
_BOM = b"\xef\xbb\xbf"


def as_shown(data: bytes, mask: Callable[[str], str] = str) -> str:
    """A file's text as a model reads it."""
    return visible(mask(data.decode("utf-8-sig", errors="replace")).replace("\r\n", "\n"))


def rewrite(data: bytes, content: str, mask: Callable[[str], str] = str) -> bytes:
    """The bytes for a file's new content, which a model has written from what it was shown of `data`.

    A line that it gives back as it was shown keeps its bytes, and a new line ends like those around it.
    """
    if not data or _is_binary(data) or ("\r\n" in content and b"\r\n" not in data):
        return content.encode()
    content = content.replace("\r\n", "\n")
    bom = _BOM if data.startswith(_BOM) and content else b""
    raw = _RAW_LINE.findall(data.removeprefix(_BOM))
    # Behind a space, a byte order mark in mid-file is not taken for the file's own.
    shown = [as_shown(b" " + line, mask)[1:] for line in raw]
    wanted = LINE.findall(content.removeprefix("\ufeff") if bom else content)
    head = _common(shown, wanted)
    tail = _common(shown[head:][::-1], wanted[head:][::-1])
    known: defaultdict[str, deque[bytes]] = defaultdict(deque)
    for line, original in zip(shown[head : len(raw) - tail], raw[head:], strict=False):
        known[line].append(original)
    near = next((line for line in reversed(raw[: head + 1]) if line.endswith(b"\n")), b"")
    end = b"\r\n" if near.endswith(b"\r\n") else b"\n"
    middle = wanted[head : len(wanted) - tail]
    lines = [known[line].popleft() if known[line] else None for line in middle]
    fresh = "".join(line for line, kept in zip(middle, lines, strict=True) if kept is None)
    _refuse_damage(data, b"".join(line for rest in known.values() for line in rest), fresh)
    written = (kept or line.encode().replace(b"\n", end) for line, kept in zip(middle, lines, strict=True))
    return b"".join([bom, *raw[:head], *written, *raw[len(raw) - tail :]])


def require_text(data: bytes) -> None:
    if _is_binary(data):
        raise CannotRun("The file is binary or UTF-16, so it was not changed. Edit it with a command.")


def _is_binary(data: bytes) -> bool:
    return data.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in data


def _common(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _refuse_damage(data: bytes, lost: bytes, fresh: str) -> None:
    """`fresh` lines take the place of the `lost` ones, and may hold a stand-in for what could not be shown."""
    remedy = "Use edit_file on only the words that change, or a command."
    if not fresh.isascii() and data.decode(errors="ignore").encode() != data:
        raise CannotRun(f"Nothing was changed: the file is not UTF-8, so a line that changes must be ASCII. {remedy}")
    text = lost.decode(errors="ignore").replace("\r\n", "\n")
    for character in set(text):
        if (spelled := visible(character)) != character and fresh.count(spelled) > text.count(spelled):
            raise CannotRun(f"Nothing was changed: {spelled} stands for one character of the file. {remedy}")

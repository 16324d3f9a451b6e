"""From a file, or its bytes, to text."""

import os
import sys
import warnings
from pathlib import Path
from typing import BinaryIO

from .errors import DocumentError, file_name
from .limits import MB, SIZE_VARIABLE, max_size, too_large

_CERTAIN = ["utf_8", "utf_16", "utf_32"]
"""UTF-8 is valid or not, and the other two start with a mark."""
_GUESSED = {"cp1252": "Windows-1252", "utf_16_le": "UTF-16LE", "utf_16_be": "UTF-16BE"}


def read_text(path: str | Path, what: str, *, max_bytes: int | None = None, setting: str | None = None) -> str:
    """The file's text, with LF line ends. `what` names it in errors; `setting` is what raises `max_bytes`."""
    if max_bytes is None:
        max_bytes, setting = max_size(), SIZE_VARIABLE
    name = file_name(path, what)
    try:
        data = _read(path, max_bytes)
    except FileNotFoundError:
        raise DocumentError(name, "unreadable", "does not exist. Check the path.") from None
    except IsADirectoryError:
        raise DocumentError(name, "unreadable", "is a folder. Name a file.") from None
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise DocumentError(name, "unreadable", f"cannot be read: {why}.") from None
    if data is None:
        raise too_large(name, max_bytes, setting)
    return decode(data, name)


def read_stdin(what: str, *, max_bytes: int, setting: str) -> str:
    name, data = f"The {what} on stdin", _at_most(sys.stdin.buffer, max_bytes)
    if data is None:
        raise too_large(name, max_bytes, setting)
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    """Text with LF line ends. `name` starts a sentence about it, as "The task on stdin" does."""
    from charset_normalizer import from_bytes

    # Preemptive behaviour would take a `charset=` that the text only talks about for its own.
    match = from_bytes(data, cp_isolation=_possible(data), preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise DocumentError(name, "encoding", f"{_why_unreadable(data)}. Save it as UTF-8 text.")
    if guess := _GUESSED.get(match.encoding):
        said = f"{name} is not UTF-8, so it was read as {guess}. If that is wrong, save it as UTF-8."
        warnings.warn(said, UnicodeWarning, stacklevel=1)
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _possible(data: bytes) -> list[str]:
    """The library picks the reading that looks most like prose. Offered every encoding, it takes ASCII with colour
    codes for Chinese in UTF-16, and some symbols in UTF-8 for Windows-1252.
    """
    if b"\0" in data[:2]:
        return [*_CERTAIN, "utf_16_le", "utf_16_be"]
    holds_utf_8 = not data.decode(errors="ignore").isascii()
    return _CERTAIN if holds_utf_8 else [*_CERTAIN, "cp1252"]


def _read(path: str | Path, limit: int) -> bytes | None:
    """None if there is more than `limit`."""
    # Opened without blocking, a named pipe that nobody writes to is empty rather than a hang.
    with open(path, "rb", opener=lambda file, flags: os.open(file, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        return None if os.fstat(file.fileno()).st_size > limit else _at_most(file, limit)


def _at_most(stream: BinaryIO, limit: int) -> bytes | None:
    data = bytearray()
    while len(data) <= limit and (block := stream.read(MB)):
        data += block
    return bytes(data) if len(data) <= limit else None


def _why_unreadable(data: bytes) -> str:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        if b"\0" not in data:
            line = data.count(b"\n", 0, error.start) + 1
            return f"is not UTF-8: line {line} has the byte 0x{data[error.start]:02X}, stray or of another encoding"
    return "is not a text file"

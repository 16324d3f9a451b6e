"""Sizes and times as people write them."""

import re

from .text import count

_SIZE_UNITS = {"": 1, "k": 1024, "m": 1024**2, "g": 1024**3, "t": 1024**4}
_TIME_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)\s*"


def parse_size(text: str) -> int:
    """`512m`, `2GB` or `2 GiB`. Units are powers of 1024, as in Docker."""
    match = re.fullmatch(_NUMBER + r"(?:([kmgt])i?)?b?", text.strip().lower())
    if not match:
        raise ValueError("should be a size such as 512m or 2g")
    return int(float(match[1]) * _SIZE_UNITS[match[2] or ""])


def parse_seconds(text: str) -> float:
    match = re.fullmatch(_NUMBER + "([smhd]?)", text.strip().lower())
    if not match:
        raise ValueError("should be seconds, or a time such as 90s, 5m or 2h")
    return float(match[1]) * _TIME_UNITS[match[2]]


def size_text(size: int) -> str:
    for letter in "tgmk":
        if size >= _SIZE_UNITS[letter]:
            return f"{round(size / _SIZE_UNITS[letter], 1):g} {letter.upper()}B"
    return count(size, "byte")

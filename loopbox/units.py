"""Sizes and times as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

_TIME_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)\s*"


def parse_size(value: object) -> object:
    """`512m`, `2GB` or `2 GiB`. Units are powers of 1024, as in Docker."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(_NUMBER + r"(?:([kmgt])i?)?b?", value.strip().lower())
    if not match:
        raise ValueError("should be a size such as 512m or 2g")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def parse_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(_NUMBER + "([smhd]?)", value.strip().lower())
    if not match:
        raise ValueError("should be seconds, or a time such as 90s, 5m or 2h")
    return float(match[1]) * _TIME_UNITS[match[2]]


def size_text(size: int) -> str:
    power = next((power for power in (4, 3, 2, 1) if size >= 1024**power), 0)
    return f"{round(size / 1024**power, 1):g} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"


Size = Annotated[int, BeforeValidator(parse_size), Field(ge=0)]
Seconds = Annotated[float, BeforeValidator(parse_seconds), Field(gt=0, le=1e9)]

"""What is read from YAML, and remembers something of how it was written. Using it needs no YAML parser."""

import math
import re
from contextlib import suppress
from typing import Any

# YAML 1.2's core schema, without `.inf` and `.nan`, which JSON cannot carry.
BOOL_OR_NUMBER = re.compile(
    r"(?P<true>true|True|TRUE)|(?P<false>false|False|FALSE)"
    r"|(?P<decimal>[-+]?[0-9]++)|(?P<prefixed>0o[0-7]++|0x[0-9a-fA-F]++)"
    r"|(?P<float>[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?)"
)


class Unquoted(str):
    """Text that YAML would take for a boolean or a number."""

    __slots__ = ()


class NumberedList(list[Any]):
    """`lines[i]` is the line on which item `i` starts."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[int] = []


def line_of(items: list[Any], index: int) -> int | None:
    """The line of a list's item, if the format tells."""
    return items.lines[index] if isinstance(items, NumberedList) else None


def typed(value: Any) -> Any:
    """For a value that has no declared type: unquoted YAML becomes booleans and numbers. All else stays as it is."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not (isinstance(value, Unquoted) and (found := BOOL_OR_NUMBER.fullmatch(value))):
        return value
    if found.lastgroup in ("true", "false"):
        return found.lastgroup == "true"
    with suppress(ValueError, OverflowError):  # A number that is too large to send stays text.
        number = float(value) if found["float"] else int(value, 0 if found["prefixed"] else 10)
        if math.isfinite(number):
            return number
    return str(value)

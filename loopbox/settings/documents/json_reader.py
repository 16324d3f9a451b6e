"""JSON, in which a key that is given twice is a fault."""

import json
import re
from typing import Any

from loopbox.base.text import without_escapes

from .errors import line_at
from .limits import DocumentLimits

_STRING = r'"[^"]*+"?'


class _RepeatedKey(Exception):
    """A key appears twice in one object."""


def read_json(text: str, limits: DocumentLimits) -> Any:
    """Raises ValueError for a fault."""
    limits.check_items(text, ",[{", _STRING)
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise ValueError(f"{_line(text, error.pos, ', ')}column {error.colno}: {error.msg}.") from None
    except _RepeatedKey:
        raise ValueError(_find_repeat(text)) from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise _RepeatedKey
    return found


def _find_repeat(text: str) -> str:
    """The JSON parser gives no positions, so go through the keys once more."""
    open_objects: list[set[str]] = []
    for token in re.finditer(rf"({_STRING})(\s*:)?|[{{}}]", without_escapes(text)):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            key = json.loads(text[slice(*token.span(1))])
            if key in open_objects[-1]:
                return f"{_line(text, token.start(), ': ')}the key `{key}` is given twice. Keep one."
            open_objects[-1].add(key)
    return "a key is given twice. Keep one."


def _line(text: str, position: int, separator: str) -> str:
    """Nothing for a text of one line, which may be any line of a JSONL file."""
    return f"line {line_at(text, position)}{separator}" if "\n" in text else ""

"""Saying what is wrong with a value that was read."""

import difflib
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from loopbox.base.text import one_line

if TYPE_CHECKING:
    from pydantic import ValidationError


def explain(error: "ValidationError", known_keys: Iterable[str] = ()) -> str:
    """What is wrong with a value, in one line. A misspelt key comes first: it is often why another is missing."""
    faults = error.errors(include_url=False)
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    # The members of a union show up in the location as `list[str]` and the like.
    keys = [
        str(key) for key in fault["loc"] if not re.fullmatch(r"str|int|float|bool|.*\[.*\]|constrained-.*", str(key))
    ]
    key = one_line(".".join(keys), 60)
    if fault["type"] == "extra_forbidden":
        return unknown_key(str(fault["loc"][-1]), known_keys)
    if fault["type"] == "missing":
        return f"`{key}` is missing."
    if fault["type"] in ("too_long", "string_too_long"):
        unit = "characters" if isinstance(fault["input"], str) else "items"
        problem = f"should have at most {fault['ctx']['max_length']:,} {unit}"
    elif fault["type"] == "value_error":
        problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
    else:
        expected = re.sub(r", unable to .*", "", fault["msg"].replace("Input should", "should"))
        expected = re.sub(r"valid (tuple|dictionary.*)", lambda m: "list" if m[1] == "tuple" else "mapping", expected)
        problem = f"{expected[:1].lower()}{expected[1:]}, but is {_described(fault['input'], fault['type'])}"
    return f"`{key}`: {problem}." if key else f"{problem}."


def _described(value: object, fault_type: str) -> str:
    """Headers and addresses may hold a key, so what has the wrong shape is not quoted."""
    if value is None:
        return "empty"
    if isinstance(value, list | tuple | dict):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "a single value" if fault_type == "dict_type" else one_line(repr(value), 60)


def unknown_key(key: str, known_keys: Iterable[str]) -> str:
    known = sorted(known_keys)
    near = difflib.get_close_matches(key[:100].lower().replace("-", "_"), known, n=1)
    hint = f" Did you mean `{near[0]}`?" if near else f" The keys are {', '.join(known)}." if known else ""
    return f"`{one_line(key, 60)}` is not a known key.{hint}"

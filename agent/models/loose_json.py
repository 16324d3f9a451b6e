"""Reading JSON from servers that may send anything: a value of the wrong type reads as an absent one."""

from typing import Any

Json = dict[str, Any]


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any, *path: str) -> Json:
    found = at(value, *path)
    return found if isinstance(found, dict) else {}


def mappings(value: Any, *path: str) -> list[Json]:
    found = at(value, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def string(value: Any, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def number(value: Any, *path: str) -> int:
    """A count. Zero if there is none."""
    found = at(value, *path)
    return int(found) if type(found) in (int, float) and 0 < found < 1e12 else 0

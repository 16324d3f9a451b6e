"""Keeping only what is known of a request. A provider can search, fetch and run code, and gains new ways each month.

A shape is a test of a value, a list of one shape, a mapping of fields to shapes, `Kinds`, or a tuple of shapes of
which the first that fits counts. An unknown field or kind is dropped by itself. A known field whose value does not
fit, or a missing one whose name ends in `!`, takes the list's item with it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from loopbox.agent.models.loose_json import Json, string

Shape = Any


@dataclass(frozen=True)
class Kinds:
    """An object whose `type` decides its fields."""

    fields: Mapping[str, Shape]
    """The fields of each kind. Of a tuple of mappings, the first whose required fields are all there is used."""
    default: str = ""
    """The kind of an object without a `type`."""
    text: str = ""
    """The kind of text block that takes the place of a dropped item, since a message must not be left empty."""


class _Unfit(Exception):
    pass


def plain(value: object) -> bool:
    return not isinstance(value, dict | list)


def data(value: object) -> bool:
    """What only the model reads, such as the arguments of a call."""
    return True


def inline(value: object) -> bool:
    return isinstance(value, str) and value.startswith("data:")


def schema(value: Any) -> bool:
    """Some servers fetch what a JSON schema refers to."""
    if isinstance(value, dict):
        outside = any(string(value, key)[:1] not in ("", "#") for key in ("$ref", "$dynamicRef"))
        return not outside and all(map(schema, value.values()))
    return not isinstance(value, list) or all(map(schema, value))


def fields(names: str, **others: Shape) -> dict[str, Shape]:
    """`names` are those with plain values."""
    return {**dict.fromkeys(names.split(), plain), **others}


class Filter:
    """For one request. What it drops and what is `allowed` are named by dotted paths, such as `tools.web_search`."""

    def __init__(self, allowed: Collection[str]) -> None:
        self._allowed = allowed
        self.dropped: dict[str, None] = {}

    def request(self, body: Json, shape: Mapping[str, Shape]) -> Json:
        kept: Json = {}
        for name, value in body.items():
            try:
                kept |= self._fields({name: value}, shape, "")
            except _Unfit:
                self.dropped[name] = None
        return kept

    def _fit(self, value: Any, shape: Shape, path: str) -> Any:
        if value is None or path in self._allowed:
            return value
        for one in shape if isinstance(shape, tuple) else (shape,):
            if callable(one) and one(value):
                return value
            if isinstance(one, list) and isinstance(value, list):
                return self._items(value, one[0], path)
            if isinstance(one, dict) and isinstance(value, dict):
                return self._fields(value, one, f"{path}.")
            if isinstance(one, Kinds) and isinstance(value, dict):
                kind = _kind(value, one)
                forms = one.fields.get(kind, ())
                for form in forms if isinstance(forms, tuple) else (forms,):
                    if _is_whole(value, form):
                        return self._fields(value, {"type": plain, **form}, f"{path}.{kind}.")
        raise _Unfit

    def _fields(self, value: Json, shape: Mapping[str, Shape], lead: str) -> Json:
        if not _is_whole(value, shape):
            raise _Unfit
        kept = {}
        for name, item in value.items():
            if known := "!" not in name and (shape.get(name) or shape.get(f"{name}!")):
                kept[name] = self._fit(item, known, lead + name)
            elif lead + name in self._allowed:
                kept[name] = item
            elif item is not None:
                self.dropped[lead + name] = None
        return kept

    def _items(self, items: list[Any], shape: Shape, path: str) -> list[Any]:
        kept = []
        for item in items:
            known, name = len(self.dropped), f"{path}.{_kind(item, shape)}" if isinstance(shape, Kinds) else path
            try:
                kept.append(item if name in self._allowed else self._fit(item, shape, path))
            except _Unfit:
                while len(self.dropped) > known:  # The whole item goes, so its parts need no mention.
                    self.dropped.popitem()
                self.dropped[name] = None
                if isinstance(shape, Kinds) and shape.text:
                    kept.append({"type": shape.text, "text": "(loopbox has removed something here.)"})
        return kept


def _is_whole(value: Json, shape: Mapping[str, Shape]) -> bool:
    return all(value.get(name[:-1]) is not None for name in shape if name[-1] == "!")


def _kind(value: Any, kinds: Kinds) -> str:
    return string(value, "type") or kinds.default

"""YAML for `documents`, built from the parser's events, so that limits hold before memory is spent.

Scalars stay text, null apart. Tags build no objects. An alias shares its value but counts as a copy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# Not the bare `!`: YAML drops it, which would turn `cmd: ! grep bad` into its opposite.
_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_MERGE = object()


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    anchor: str | None
    line: int
    size_before: int
    height: int = 1
    key: Any = None
    merged: Any = None


def read_yaml(text: str, new_list: Callable[[], Any], *, max_depth: int, max_size: int) -> Any:
    """Raises ValueError for a fault, RecursionError past `max_depth` and OverflowError past `max_size`."""
    builder = _Builder(new_list, max_depth, max_size)
    try:
        for event in yaml.parse(text, _LOADER):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml's own limit, which its look-ahead can meet first
            raise RecursionError from None
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        tabs = " Indent with spaces, not tabs." if "\t" in "".join(text.split("\n", line)[line - 1 : line]) else ""
        raise ValueError(f"line {line}: {error.problem}{began}.{tabs}") from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise ValueError(f"line {line}: {error.reason}.") from None
    return builder.document


class _Builder:
    def __init__(self, new_list: Callable[[], Any], max_depth: int, max_size: int) -> None:
        self.document: Any = None
        self._new_list, self._max_depth, self._max_size = new_list, max_depth, max_size
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in _TAGS:
            raise ValueError(f"line {line}: YAML reads `{event.tag}` as a tag. Put the value in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event, line)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) >= self._max_depth:
                raise RecursionError
            value = {} if isinstance(event, yaml.MappingStartEvent) else self._new_list()
            self._open.append(_Open(value, event.anchor, line, self._size))
            self._size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close(self._open.pop())
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor), line)

    def _scalar(self, event: Any, line: int) -> None:
        value, size = event.value, len(event.value) + 1
        if not event.style and event.tag != "tag:yaml.org,2002:str":
            parent = self._open[-1] if self._open else None
            if parent and parent.key is None and isinstance(parent.value, dict):
                value = _MERGE if value == "<<" else value
            elif value in _NULLS:
                value = None
        if event.anchor:
            self._anchors[event.anchor] = (value, size, 0)
        self._size += size
        self._add(value, 0, line)

    def _alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise ValueError(f"line {line}: *{anchor} names no finished anchor. If it is text, put it in quotes.")
        value, size, height = self._anchors[anchor]
        self._size += size
        if self._size > self._max_size:
            raise OverflowError
        if len(self._open) + height > self._max_depth:
            raise RecursionError
        self._add(value, height, line)

    def _close(self, node: _Open) -> None:
        for other in node.merged or ():
            for key, value in other.items():
                node.value.setdefault(key, value)
        if node.anchor:
            self._anchors[node.anchor] = (node.value, self._size - node.size_before, node.height)
        self._add(node.value, node.height, node.line)

    def _add(self, value: Any, height: int, line: int) -> None:
        if not self._open:
            if self.document is not None and value is not None:
                raise ValueError(f"line {line}: a second document starts here. Remove the `---` before it.")
            self.document = self.document if value is None else value
            return
        parent = self._open[-1]
        if height >= parent.height:
            parent.height = height + 1
        if not isinstance(parent.value, dict):
            parent.value.append(value)
            parent.value.lines.append(line)
        elif parent.key is None:
            if not isinstance(value, str) and value is not _MERGE:
                raise ValueError(f"line {line}: a key should be text. If this is a value, put it in quotes.")
            if value in parent.value:
                raise ValueError(f"line {line}: the key `{value}` is given twice. Keep one.")
            parent.key = value
        elif parent.key is _MERGE:
            others = value if isinstance(value, list) else [value]
            if not all(isinstance(other, dict) for other in others):
                raise ValueError(f"line {line}: `<<` takes a mapping or a list of mappings.")
            parent.merged, parent.key = [*(parent.merged or ()), *others], None
        else:
            parent.value[parent.key], parent.key = value, None

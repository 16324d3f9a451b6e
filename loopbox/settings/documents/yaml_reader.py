"""YAML, built from the parser's events, so that limits hold before memory is spent.

Scalars stay text, null apart. Tags build no objects. An alias shares its value but counts as a copy.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from .errors import line_at
from .limits import SIZE_VARIABLE, DocumentLimits, too_large
from .yaml_values import BOOL_OR_NUMBER, NumberedList, Unquoted

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# Not the bare `!`: YAML drops it, which would turn `cmd: ! grep bad` into its opposite.
_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_MERGE = object()
_QUOTED = r"""(?<!\w)(?:"[^"\n]*+"?|'[^'\n]*+'?)"""


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    anchor: str | None
    line: int
    size_before: int
    items_before: int
    height: int = 1
    key: Any = None
    merged: list[dict[str, Any]] = field(default_factory=list)


class _Anchored(NamedTuple):
    """A value, and what each alias of it counts for."""

    value: Any
    size: int
    items: int = 0
    height: int = 0


def read_yaml(text: str, limits: DocumentLimits) -> Any:
    """Raises ValueError for a fault."""
    # The builder counts items too, and sees aliases, but it takes seconds to reach the limit.
    limits.check_items(text, ",[{\n", _QUOTED)
    limits.check_lines(text, ",[{", _QUOTED)
    builder = _Builder(limits)
    try:
        for event in yaml.parse(text, _LOADER):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml's own limit, which its look-ahead can meet first
            raise limits.too_deep() from None
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        tabs = " Indent with spaces, not tabs." if "\t" in "".join(text.split("\n", line)[line - 1 : line]) else ""
        raise ValueError(f"line {line}: {error.problem}{began}.{tabs}") from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        raise ValueError(f"line {line_at(text, found.start() if found else 0)}: {error.reason}.") from None
    return builder.document


class _Builder:
    def __init__(self, limits: DocumentLimits) -> None:
        self.document: Any = None
        self._limits, self._max_items = limits, limits.items
        self._open: list[_Open] = []
        self._anchors: dict[str, _Anchored] = {}
        self._size = self._items = 0

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in _TAGS:
            raise ValueError(f"line {line}: YAML reads `{event.tag}` as a tag. Put the value in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event, line)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) >= self._limits.depth:
                raise self._limits.too_deep()
            value = {} if isinstance(event, yaml.MappingStartEvent) else NumberedList()
            self._open.append(_Open(value, event.anchor, line, self._size, self._items))
            self._size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close(self._open.pop())
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor), line)

    def _scalar(self, event: Any, line: int) -> None:
        value, size = event.value, len(event.value) + 1
        is_text = event.tag == "tag:yaml.org,2002:str" if event.tag else bool(event.style)
        if not is_text:
            parent = self._open[-1] if self._open else None
            if parent and parent.key is None and isinstance(parent.value, dict):
                value = _MERGE if value == "<<" else value
            elif value in _NULLS:
                value = None
            elif BOOL_OR_NUMBER.fullmatch(value):
                value = Unquoted(value)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, size)
        self._size += size
        self._add(value, 0, line)

    def _alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise ValueError(f"line {line}: *{anchor} names no finished anchor. If it is text, put it in quotes.")
        value, size, items, height = self._anchors[anchor]
        self._size += size
        self._items += items
        if self._size > self._limits.size:
            raise too_large(self._limits.name, self._limits.size, SIZE_VARIABLE, " with its aliases expanded")
        if len(self._open) + height > self._limits.depth:
            raise self._limits.too_deep()
        self._add(value, height, line)

    def _close(self, node: _Open) -> None:
        for other in node.merged:
            for key, value in other.items():
                node.value.setdefault(key, value)
        if node.anchor:
            size, items = self._size - node.size_before, self._items - node.items_before
            self._anchors[node.anchor] = _Anchored(node.value, size, items, node.height)
        self._add(node.value, node.height, node.line)

    def _add(self, value: Any, height: int, line: int) -> None:
        if not self._open:
            if self.document is not None and value is not None:
                raise ValueError(f"line {line}: a second document starts here. Remove the `---` before it.")
            self.document = self.document if value is None else value
            return
        parent = self._open[-1]
        self._items += parent.key is None  # A key and its value are one item.
        if self._items > self._max_items:
            raise self._limits.too_many_items()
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
            parent.merged += others
            parent.key = None
        else:
            parent.value[parent.key], parent.key = value, None

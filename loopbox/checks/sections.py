"""Put the runner's sections of a shared settings file back as they were, and keep the rest of the patch's edit.

Each function takes the old and the new text, and returns the new one itself if those sections did not change.
It raises ValueError for a text that it cannot read.
"""

import copy
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Keys = Sequence[tuple[str, ...]]

_HEADER = re.compile(r"\[([^#;]*)\]\s*([#;].*)?$")


def restore_toml(old: str, new: str, keys: Keys) -> str:
    return _restore(old, new, keys, tomllib.loads, lambda data: "".join(_toml_tables(data, ())))


def restore_json(old: str, new: str, keys: Keys) -> str:
    return _restore(old, new, keys, lambda text: json.loads(text or "{}"), lambda data: json.dumps(data, indent=2))


def restore_ini(old: str, new: str, guarded: Callable[[str], bool]) -> str:
    def split(text: str) -> tuple[str, str]:
        rest, sections, inside = "", "", False
        for line in text.splitlines():
            # Parsers differ on indented headers, so one can begin a guarded section but not end it.
            if header := _HEADER.match(line.strip()):
                inside = guarded(header[1].strip()) or (inside and line[:1].isspace())
            if inside:
                sections += line + "\n"
            else:
                rest += line + "\n"
        return rest, sections

    def meaning(text: str) -> list[str]:
        return [line.rstrip() for line in text.splitlines() if line.strip() and not line.startswith(("#", ";"))]

    (rest, now), (_, was) = split(new), split(old)
    return new if meaning(now) == meaning(was) else rest + was


def _restore(old: str, new: str, keys: Keys, load: Callable[[str], Any], dump: Callable[[Any], str]) -> str:
    was, now = load(old), load(new)
    restored = copy.deepcopy(now)
    for key in keys:
        _copy(was, restored, key)
    if restored == now:
        return new
    return old if restored == was else dump(restored)


def _copy(source: Any, target: Any, key: tuple[str, ...]) -> None:
    if not isinstance(source, dict) or not isinstance(target, dict):
        raise ValueError("not a table")
    name, rest = key[0], key[1:]
    if not rest:
        if name in source:
            target[name] = source[name]
        else:
            target.pop(name, None)
    elif name in source or name in target:
        had = bool(target.get(name))
        inner = target.get(name, {})
        _copy(source.get(name, {}), inner, rest)
        if inner:
            target[name] = inner
        elif had and name not in source:
            del target[name]


def _toml_tables(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    plain = {key: value for key, value in table.items() if not isinstance(value, dict)}
    if path and (plain or not table):
        yield f"\n[{'.'.join(map(_toml_key, path))}]\n"
    for key, value in plain.items():
        yield f"{_toml_key(key)} = {_toml_value(value)}\n"
    for key, value in table.items():
        if key not in plain:
            yield from _toml_tables(value, (*path, key))


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml_value(key)


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml_key(key)} = {_toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)

"""Put the runner's sections of a shared settings file back as they were, and keep the rest of the patch's edit."""

import copy
import json
import re
from collections.abc import Callable
from typing import Any

import tomli_w

from loopbox.base.toml import load_toml
from loopbox.images.ecosystems.base import Keys

_HEADER = re.compile(r"\[([^#;]*)\]\s*([#;].*)?$")


def restore(name: str, old: str, new: str, keys: Keys) -> str:
    """Returns `new` itself if those keys did not change. Raises ValueError for a text that it cannot read."""
    if name.endswith(".toml"):
        return _restore(old, new, keys, load_toml, tomli_w.dumps)
    if name.endswith(".json"):
        return _restore(old, new, keys, lambda text: json.loads(text or "{}"), lambda data: json.dumps(data, indent=2))
    return _restore_ini(old, new, {word for word, *_ in keys})


def _restore_ini(old: str, new: str, words: set[str]) -> str:
    def guarded(header: str) -> bool:
        return not words.isdisjoint(re.split("[-:.]", header.lower()))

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

"""The one rule for settings that are not the user's own: those of a batch file, or of a run folder from elsewhere.

They decide what happens inside a closed box. They can only tighten a cap or a guard that the user has set. Whatever
widens the box, reads the host or acts on it needs the user's consent, unless the user has set the same themselves.
"""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.workspaces.source.credentials import lies_in_credentials

from .config import Options, validated
from .job import SETTINGS, Settings
from .traits import Trait


@dataclass(frozen=True)
class Reach:
    """Something that goes past a closed box."""

    what: str
    """The name of a setting, or a few words."""
    value: str
    on_host: bool = False
    """It acts on the host, or says where keys go."""

    def __str__(self) -> str:
        return f"{self.what}: {one_line(self.value, 10_000)}"


def reaches(given: Mapping[str, Any], users: Mapping[str, Any], folder: Path | None = None) -> list[Reach]:
    """What in `given` needs consent. It may name files that lie in `folder`, which came with it."""
    names = [name for name in given if name in SETTINGS and not SETTINGS[name].has(Trait.CONTAINED)]
    if not names:
        return []
    theirs, own = _values(given, names), _values(users, names)
    found = []
    for name in names:
        setting, value = SETTINGS[name], getattr(theirs, name)
        if value in (Settings.model_fields[name].default, getattr(own, name)) or setting.harmless(value):
            continue
        if setting.has(Trait.HOST) or not (setting.has(Trait.PATH) and folder and came_with(value, folder)):
            found.append(Reach(name, _shown(value), setting.has(Trait.HOST)))
    if (theirs.setup and theirs.setup != own.setup) or theirs.auto > own.auto:
        found += _steering_setup(given, users)
    return found


def _steering_setup(given: Mapping[str, Any], users: Mapping[str, Any]) -> list[Reach]:
    """`setup: auto` is harmless alone. With a program of the file's own choice, it could send the source anywhere."""
    names = [name for name in given if name in SETTINGS]
    theirs, own = _values(given, names), _values(users, names)
    return [
        Reach(f"{name}, with set-up's network", _shown(value))
        for name in names
        if (value := getattr(theirs, name)) and value != getattr(own, name) and SETTINGS[name].steers_setup(value)
    ]


def tightened(given: Mapping[str, Any], users: Mapping[str, Any], *, capped: bool = False) -> Options:
    """`given`, with each cap and guard at least as tight as the user's. A value that may stand is left as it is.

    Prices are left out when they would replace the user's or measure a cap on cost. `capped` tells of such a cap that
    is no setting.
    """
    capped = capped or users.get("max_cost") is not None
    options = {
        name: value
        for name, value in given.items()
        if not (name in SETTINGS and SETTINGS[name].has(Trait.PRICE) and (capped or users.get(name)))
    }
    rules = {name: rule for name in options.keys() & users.keys() & SETTINGS.keys() if (rule := SETTINGS[name].tighter)}
    if rules:
        theirs, own = _values(options, rules), _values(users, rules)
        for name, tighter in rules.items():
            limit, value = getattr(own, name), getattr(theirs, name)
            if limit is not None and (held := limit if value is None else tighter(limit, value)) != value:
                options[name] = held
    return options


def require_consent(who: str, wanted: Iterable[object], remedy: str) -> None:
    """Raise InputError unless nothing is wanted."""
    if listed := "".join(f"\n  {one}" for one in dict.fromkeys(map(str, wanted))):
        raise InputError(f"{who} asks for more of this machine than a closed box:{listed}\n{remedy}", setting="trust")


def came_with(path: str | Path, folder: Path) -> bool:
    """Whether a file in `folder` may name `path`. Keys that lie beside that file are the user's all the same."""
    if not lies_in(path, folder):
        return False
    inner = Path(os.path.realpath(path)).relative_to(os.path.realpath(folder)).as_posix()
    return not lies_in_credentials(inner, os.path.isdir(path))


def lies_in(path: str | Path, folder: Path) -> bool:
    """With every link followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _values(options: Mapping[str, Any], names: Iterable[str]) -> Settings:
    return validated(Settings, {name: options[name] for name in names if name in options})


def _shown(value: object) -> str:
    plain = to_jsonable_python(value, exclude_none=True)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)

"""From settings as they are given to one Job, and back to what a run may keep of it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from loopbox.agent.models.endpoint import same_server, storable_url
from loopbox.base.config_file import HoldsKey
from loopbox.base.errors import InputError
from loopbox.base.urls import without_login
from loopbox.workspaces.source import is_url

from . import documents
from .agents import AgentSetting
from .job import AUTO, SETTINGS, Job, Settings, having
from .remembered import remembered_for
from .services import ServiceSetting
from .traits import Trait
from .values import Hooks, Prices, as_pairs, listed

Options = dict[str, Any]
"""Some settings, by name."""
KeyNames = dict[str, tuple[str, ...]]
"""For each mapping that is never stored, its keys without their values."""
S = TypeVar("S", bound=Settings)

_PLURALS = {"checks": "check", "allow_hosts": "allow_host", "secrets": "secret", "services": "service"}
_INNER_KEYS = (*Hooks.model_fields, *Prices.model_fields, *ServiceSetting.model_fields, *AgentSetting.model_fields)
_MERGED = having(Trait.MERGED)
_SCRIPTS = {"plan", "generate"}
"""Each takes the model's place."""


def load_job(flags: Mapping[str, Any], config: Path | None = None) -> Job:
    """With what `loopbox init` remembers of its repository."""
    options = layered(flags, config)
    if known := remembered_for(options.get("repo")):
        options = {**layered(flags, config, known[1]), "repo": known[0]}
    job = make_job(options)
    try:
        job.require_fit_for_agent([name for name, value in flags.items() if value is not None])
    except ValueError as error:
        raise InputError(f"{error}.", setting="agent") from None
    return job


def layered(flags: Mapping[str, Any], config: Path | None = None, remembered: Path | None = None) -> Options:
    """Every setting that the user gave anywhere: in flags, variables, `config` or their own config file."""
    from .sources import read_layers  # pydantic-settings is slow to import, and many commands read no settings.

    return read_layers(normalised(flags, Path.cwd()), config, remembered)


def resume_changes(flags: Mapping[str, Any], config: Path | None = None) -> Options:
    """What flags and `config` change of a run. The user's standing settings do not: the run has its own."""
    from .sources import read_config

    given = overlaid(read_config(config) if config else {}, normalised(flags, Path.cwd()))
    return {name: value for name, value in given.items() if SETTINGS[name].has(Trait.RESUMABLE)}


def make_job(options: Mapping[str, Any], where: str = "") -> Job:
    job = validated(Job, options if "repo" in options else {"repo": os.getcwd(), **options}, where)
    lacking = [name for name in ("setup", "check") if job.auto and AUTO not in getattr(job, name)]
    return job.model_copy(update={name: (AUTO, *getattr(job, name)) for name in lacking}) if lacking else job


def validated(model: type[S], options: Mapping[str, Any], where: str = "") -> S:
    try:
        return model.model_validate(options)
    except ValidationError as error:
        raise explained(error, where) from None


def explained(error: ValidationError, where: str = "") -> InputError:
    place = error.errors()[0]["loc"]
    return InputError(f"{where}{documents.explain(error, _INNER_KEYS)}", setting=str(place[0]) if place else None)


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> Options:
    """`over` wins key by key, also inside the mappings that are merged."""
    left = still_in_force(under, over)
    return {**left, **over, **{name: {**left[name], **over[name]} for name in left.keys() & over.keys()}}


def still_in_force(under: Mapping[str, Any], over: Mapping[str, Any]) -> Options:
    """What `over` leaves of `under`. What is named to do the work cancels what could not work with it."""
    cancelled = _SCRIPTS if over.keys() & {"model", "agent", *_SCRIPTS} else set()
    cancelled = cancelled | ({"agent"} if over.keys() & _SCRIPTS else set())
    left = {name: value for name, value in under.items() if name not in over and name not in cancelled}
    for name in _MERGED:
        if isinstance(under.get(name), dict) and isinstance(over.get(name), dict):
            left[name] = {key: value for key, value in under[name].items() if key not in over[name]}
    return left


def changed(options: Mapping[str, Any], changes: Mapping[str, Any]) -> Options:
    """Like `overlaid`, but a model of another provider gets nothing that was meant for the old one's server."""
    if moves_server(options, changes):
        options = {name: value for name, value in options.items() if name not in having(Trait.ONE_SERVER)}
    return overlaid(options, changes)


def moves_server(options: Mapping[str, Any], changes: Mapping[str, Any]) -> bool:
    return bool(changes.get("model")) and not same_server(
        options.get("model"), options.get("base_url"), changes["model"]
    )


def normalised(given: Mapping[str, Any], folder: Path, where: str = "") -> Options:
    """Under their declared names, without empty values, and with paths anchored at `folder`."""
    options: Options = {}
    for key, value in given.items():
        name = str(key).strip().replace("-", "_")
        name = _PLURALS.get(name, name)
        if name not in SETTINGS:
            raise InputError(f"{where}{documents.unknown_key(str(key), SETTINGS)}", setting=str(key))
        if name in options:
            raise InputError(f"{where}`{name}` is given twice. Keep one.", setting=name)
        if isinstance(value, bool) and Settings.model_fields[name].annotation is not bool:
            raise InputError(
                f"{where}`{name}` takes a value ({SETTINGS[name].metavar or 'a mapping'}), not true or false.",
                setting=name,
            )
        if isinstance(value, str) and not value.strip() and name != "task":  # As from an unset $VARIABLE.
            raise InputError(f"{where}`{name}` is empty. Give a value, or leave it out.", setting=name)
        if value is not None:
            options[name] = _anchored(name, value, folder)
    return options


def storable(settings: Settings) -> Options:
    """As a trace keeps them: without headers, or any part of an address that may be a key."""
    options = settings.model_dump(mode="json", include=SETTINGS.keys() - having(Trait.NEVER_STORED))
    return {
        **options,
        "repo": without_login(settings.repo),
        "base_url": settings.base_url and storable_url(settings.base_url),
    }


def key_names(settings: Settings) -> KeyNames:
    return {name: tuple(getattr(settings, name)) for name in having(Trait.NEVER_STORED)}


def with_keys(stored: Mapping[str, Any], had: KeyNames | None, users: Mapping[str, Any]) -> Options:
    """Stored settings, with what `storable` left out of them taken from the user's own.

    A run gets back only the headers that it `had`, and none that are meant for another server. Release 0.1 did not
    store their names, so for its runs the server alone decides.
    """
    keys: Options = {}
    if address := users.get("base_url"):
        fits = storable_url(address) == stored.get("base_url")
        keys = {"base_url": address} if fits else {}
    else:
        for_any_server = had is not None and not users.get("model")
        fits = for_any_server or same_server(stored.get("model"), stored.get("base_url"), users.get("model"))
    for name in having(Trait.NEVER_STORED) if fits else ():
        wanted = had and {key.lower() for key in had.get(name, ())}
        keys[name] = {key: item for key, item in users.get(name, {}).items() if wanted is None or key.lower() in wanted}
    return {**stored, **keys}


def holds_key(given: Options) -> HoldsKey:
    """Yes if storing them would lose anything. Maybe if they have a mapping, set-up or something for the host."""
    settings = validated(Settings, given)
    if validated(Settings, storable(settings)).model_dump(mode="json") != settings.model_dump(mode="json"):
        return "yes"
    return "maybe" if given.keys() & {*having(Trait.MERGED | Trait.HOST), "setup"} else "no"


def _anchored(name: str, value: Any, folder: Path) -> Any:
    if name == "hooks" and isinstance(value, dict):
        return {
            key.replace("-", "_"): item if key == "timeout" else _in_folder(item, folder) for key, item in value.items()
        }
    if name == "env":
        with suppress(ValueError):  # `Job` says what is wrong.
            return as_pairs(value)
    if name == "mount" and isinstance(items := listed(value), list | tuple):
        return [
            os.path.join(folder, os.path.expanduser(one)) if isinstance(one, str) and one[:1] != ":" else one
            for one in items
        ]
    if name == "on_green":
        return _in_folder(value, folder)
    if not isinstance(value, str | os.PathLike) or not (SETTINGS[name].has(Trait.PATH) or name == "image"):
        return value
    text = os.fspath(value)
    if name == "repo" and is_url(text):
        return text
    path = os.path.abspath(os.path.join(folder, os.path.expanduser(text)))
    # A bare word is an image's name even if a file has it too.
    is_reference = name == "image" and not (
        re.search(r"/|(docker|container)file", text.lower()) and os.path.isfile(path)
    )
    return text if is_reference and not text.startswith(".") else path


def _in_folder(command: Any, folder: Path) -> Any:
    if isinstance(command, list):
        return [_in_folder(item, folder) for item in command]
    given = {"cmd": command} if isinstance(command, str) else command
    return {**given, "cwd": str(folder / str(given.get("cwd") or ""))} if isinstance(given, dict) else given

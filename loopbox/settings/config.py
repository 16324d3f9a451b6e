"""From settings as the user gives them, in layers, to one Job."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from loopbox.agent.models.endpoint import same_server
from loopbox.base.errors import InputError

from . import documents
from .agents import AgentSetting
from .job import AUTO, SETTINGS, Job, Settings, having
from .paths import anchored
from .remembered import remembered_for
from .services import ServiceSetting
from .traits import Trait
from .values import Hooks, Prices, as_pairs

Options = dict[str, Any]
"""Some settings, by name."""
S = TypeVar("S", bound=Settings)

_PLURALS = {"checks": "check", "allow_hosts": "allow_host", "secrets": "secret", "services": "service"}
_INNER_KEYS = {
    "hooks": Hooks.model_fields,
    "prices": Prices.model_fields,
    "service": ServiceSetting.model_fields,
    "agents": AgentSetting.model_fields,
}
_MERGED = having(Trait.MERGED)
_SCRIPTS = {"plan", "generate"}
"""Each takes the model's place."""


def load_job(flags: Mapping[str, Any], config: Path | None = None, of_a_clone: Path | None = None) -> Job:
    """The job that all layers give, with what `loopbox init` remembers of its repository, or else `of_a_clone`."""
    options = layered(flags, config, of_a_clone)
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
    faults = error.errors()
    stray = next((fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"), ())
    setting = str(place[0]) if (place := stray or faults[0]["loc"]) else None
    text = documents.explain(error, _INNER_KEYS.get(setting or "", ()))
    if len(stray) > 1 and str(stray[-1]).replace("-", "_") in SETTINGS:
        text = f"`{stray[-1]}` does not belong inside `{setting}`. Move it out: in TOML, above the first [table]."
    return InputError(f"{where}{text}", setting=setting)


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> Options:
    """`over` wins key by key, also inside the mappings that are merged."""
    left = still_in_force(under, over)
    return {**left, **over, **{name: {**left[name], **over[name]} for name in left.keys() & over.keys()}}


def still_in_force(under: Mapping[str, Any], over: Mapping[str, Any]) -> Options:
    """What `over` leaves of `under`. Naming a model, an agent, a plan or a command also drops a rival from below."""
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
            options[name] = anchored(name, value, folder)
    with suppress(KeyError, ValueError):  # Only mappings are merged across layers. `Job` reports a bad one.
        options["env"] = as_pairs(options["env"])
    return options

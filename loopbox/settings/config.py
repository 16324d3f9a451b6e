"""From flags, variables and config files to one Job.

Flags win over `LOOPBOX_*` variables, those over `--config`, and that over the user's own file. Nothing is read from
the repository or the current folder.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import ValidationError

from loopbox.base.errors import InputError
from loopbox.workspaces.source import is_url, without_login

from . import documents
from .job import SETTINGS, Hooks, Job, Prices, as_pairs

Options = dict[str, Any]

_PLURALS = {"checks": "check", "allow_hosts": "allow_host", "secrets": "secret"}
_INNER_KEYS = (*Hooks.model_fields, *Prices.model_fields)
_MERGED = ("hooks", "env", "extra_body", "extra_headers")
_IN_THE_MODELS_PLACE = ("plan", "generate")


def load_job(flags: Mapping[str, Any], config: Path | None = None) -> Job:
    return make_job(layered(flags, config))


def layered(flags: Mapping[str, Any], config: Path | None = None) -> Options:
    """Every setting that was given anywhere, not yet validated."""
    options: Options = {}
    files = [read_config(path) for path in (user_config(), config) if path]
    for layer in (*files, _from_variables(), normalised(flags, Path.cwd())):
        options = overlaid(options, layer)
    return options


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> Options:
    """`over` wins key by key, also inside mappings. Naming a model, plan or generator cancels a plan or generator."""
    chooses = any(key in over for key in ("model", *_IN_THE_MODELS_PLACE))
    options = {key: value for key, value in under.items() if not (chooses and key in _IN_THE_MODELS_PLACE)}
    for key, value in over.items():
        below = options.get(key)
        options[key] = (
            {**below, **value} if key in _MERGED and isinstance(below, dict) and isinstance(value, dict) else value
        )
    return options


def make_job(options: Mapping[str, Any], where: str = "") -> Job:
    try:
        return Job.model_validate(options if "repo" in options else {"repo": os.getcwd(), **options})
    except ValidationError as error:
        raise InputError(f"{where}{documents.explain(error, _INNER_KEYS)}") from None


def user_config() -> Path | None:
    folder = platformdirs.user_config_path("loopbox")
    found = [path for suffix in ("toml", "yaml", "yml", "json") if (path := folder / f"config.{suffix}").exists()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1].name} exist. Keep one.")
    return found[0] if found else None


def read_config(path: Path) -> Options:
    data = documents.load(path, "config file") or {}
    if not isinstance(data, dict):
        raise InputError(f"The config file {path} should map settings to values, such as `max_turns = 40`.")
    options = normalised(data, path.absolute().parent, f"{path}: ")
    for name, value in options.items():
        _validate(name, value, f"{path}: ")
    if isinstance(options.get("extra_body"), dict) and path.suffix.lower() in (".yaml", ".yml"):
        options["extra_body"] = typed(options["extra_body"])
    return options


def normalised(given: Mapping[str, Any], folder: Path, where: str = "") -> Options:
    """Under their declared names, without empty values, and with paths anchored at `folder`."""
    options: Options = {}
    for key, value in given.items():
        name = str(key).strip().replace("-", "_")
        name = _PLURALS.get(name, name)
        if name not in SETTINGS:
            raise InputError(f"{where}{documents.unknown_key(str(key), SETTINGS)}")
        if name in options:
            raise InputError(f"{where}`{name}` is given twice. Keep one.")
        if isinstance(value, bool) and Job.model_fields[name].annotation is not bool:
            raise InputError(
                f"{where}`{name}` takes a value ({SETTINGS[name].metavar or 'a mapping'}), not true or false."
            )
        if isinstance(value, str) and not value.strip() and name != "task":  # As from an unset $VARIABLE.
            raise InputError(f"{where}`{name}` is empty. Give a value, or leave it out.")
        if value is not None:
            options[name] = _anchored(name, value, folder)
    return options


def storable(job: Job) -> Options:
    """The job as the trace keeps it: without headers or URL credentials, which may be keys."""
    options = job.model_dump(mode="json", exclude={"extra_headers"})
    for name in ("repo", "base_url"):
        options[name] = options[name] and without_login(options[name])
    return options


def _anchored(name: str, value: Any, folder: Path) -> Any:
    if name == "hooks" and isinstance(value, dict):
        return {
            key.replace("-", "_"): item if key == "timeout" else _in_folder(item, folder) for key, item in value.items()
        }
    if name == "env":
        with suppress(ValueError):  # `Job` says what is wrong.
            return as_pairs(value)
    if name == "on_green":
        return _in_folder(value, folder)
    if not isinstance(value, str | os.PathLike) or not (SETTINGS[name].path or name == "image"):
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


def _from_variables() -> Options:
    options: Options = {}
    for name, setting in SETTINGS.items():
        variable = f"LOOPBOX_{name.upper()}"
        if setting.flag and (value := os.environ.get(variable)):
            _validate(name, value, f"{variable}: ")
            options[name] = value
    return normalised(options, Path.cwd())


def _validate(name: str, value: Any, where: str) -> None:
    """One value alone, so that the error can say which file or variable it came from."""
    try:
        Job.model_validate({name: value})
    except ValidationError as error:
        if error.errors()[0]["loc"]:  # A fault without a place is about several settings, and others may follow.
            raise InputError(f"{where}{documents.explain(error, _INNER_KEYS)}") from None


def typed(value: Any) -> Any:
    """YAML's scalars are read as text for a setting's type to convert. Request fields have no declared type."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", value):
        return documents.parse(value, "value.json", "value")
    return value

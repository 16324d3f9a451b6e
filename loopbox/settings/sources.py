"""Where settings come from. In the order in which they win: flags, `LOOPBOX_*` variables, `--config`, what `init`
remembers of the repository, and the user's file.

Nothing is read from the repository or the current folder, a `.env` included.
"""

from pathlib import Path
from typing import Any

import platformdirs
from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from loopbox.base.config_file import ConfigFile
from loopbox.base.errors import InputError

from . import documents
from .config import Options, explained, normalised, still_in_force, validated
from .job import SETTINGS, Settings
from .stored import holds_key
from .traits import Trait


def read_layers(flags: Options, config: Path | None, remembered: Path | None = None) -> Options:
    """The settings that were given, and the `config_files` that were read."""
    files = {path.absolute(): read_config(path) for path in (config, remembered, user_config()) if path}
    try:
        options = _Layers(files=list(files.values()), **flags).model_dump(exclude_unset=True)  # type: ignore[call-arg]
    except ValidationError as error:
        raise explained(error) from None
    if files:
        options["config_files"] = tuple(ConfigFile(path, holds_key(given)) for path, given in files.items())
    return options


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
    validated(Settings, options, f"{path}: ")  # Now, while an error can still name the file.
    return options


class _Variables(EnvSettingsSource):
    def __call__(self) -> Options:
        given = {name: text for name, text in super().__call__().items() if not SETTINGS[name].has(Trait.NO_FLAG)}
        for name, text in given.items():
            validated(Settings, {name: text}, f"LOOPBOX_{name.upper()}: ")
        return still_in_force(normalised(given, Path.cwd()), self.current_state)


class _File(InitSettingsSource):
    def __call__(self) -> Options:
        return still_in_force(super().__call__(), self.current_state)


class _Layers(BaseSettings, Settings):
    model_config = SettingsConfigDict(
        env_prefix="LOOPBOX_", env_ignore_empty=True, enable_decoding=False, validate_default=False
    )

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: Any, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        files = init_settings.init_kwargs.pop("files")
        return init_settings, _Variables(settings_cls), *(_File(settings_cls, given) for given in files)

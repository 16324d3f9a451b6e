"""Flags made from the settings that `Job` declares, and the arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from loopbox.base.units import size_text
from loopbox.settings.job import SETTINGS, Job, having
from loopbox.settings.traits import Trait

Flags = dict[str, Any]
"""The settings that were given on the command line, as typed. `Job` validates them."""
Command = Callable[..., None]

RunName = Annotated[
    str, typer.Argument(metavar="RUN", help='An id, the start of one, "last", or a run folder.', show_default=False)
]
RunHere = Annotated[
    str | None,
    typer.Argument(
        metavar="RUN",
        help='An id, the start of one, "last", or a run folder. By default, this repository\'s latest.',
        show_default=False,
    ),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings in TOML, YAML or JSON.", show_default=False)
]
InBatch = Annotated[
    Path | None,
    typer.Option("--batch", metavar="DIR", help="RUN is the name of a job of this batch.", show_default=False),
]
AllowUnchecked = Annotated[
    bool, typer.Option("--allow-unchecked", help="Also take the patches of jobs that had no checks.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
AsEvents = Annotated[bool, typer.Option("--events", help="Stream the events on stdout as JSON Lines.")]
Trust = Annotated[
    bool,
    typer.Option(
        "--trust",
        help="Grant what the run asks of this machine. Without this, it is listed.",
    ),
]

EVERY = tuple(name for name in SETTINGS if name != "task")
_MOST_USED = ("auto", "repo", "check", "setup", "image", "model", "base_url", "agent", "max_cost", "max_turns")
WITHOUT_A_MODEL = having(Trait.PROJECT | Trait.BOX | Trait.CHECKS)


def with_settings(names: Collection[str]) -> Callable[[Command], Command]:
    """Give a command a flag for each of these settings. Those that were used arrive in its parameter `flags`."""
    every = dict.fromkeys([*_MOST_USED, *SETTINGS])
    chosen = [name for name in every if name in names and not SETTINGS[name].has(Trait.NO_FLAG)]

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def command(**given: Any) -> None:
            values = {name: given.pop(name) for name in chosen}
            function(**given, flags={name: value for name, value in values.items() if value not in (None, [], ())})

        own = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "flags"]
        parameters = [*own, *map(_parameter, chosen)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def default_text(name: str) -> str:
    default = Job.model_fields[name].default
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return "" if not default else size_text(default) if SETTINGS[name].metavar == "SIZE" else str(default)


@functools.cache
def _parameter(name: str) -> inspect.Parameter:
    setting, annotation = SETTINGS[name], Job.model_fields[name].annotation
    kind: Any = bool if annotation is bool else list[str] if get_origin(annotation) in (tuple, dict) else str
    flag, default = name.replace("_", "-"), default_text(name)
    option = typer.Option(
        f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
        metavar=setting.metavar or None,
        help=setting.help + (" Repeatable." if kind == list[str] else "") + (default and f" Default: {default}"),
        show_default=False,
        rich_help_panel="Most used" if name in _MOST_USED else setting.group,
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])

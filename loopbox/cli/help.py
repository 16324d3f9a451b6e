"""How `--help` shows a switch: by its name alone, without a type or its opposite."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _trim_switches(self, ctx)
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _trim_switches(self, ctx)
        super().format_help(ctx, formatter)


def _trim_switches(command: Command | Group, ctx: Any) -> None:
    """The command is not parsed again after its help."""
    for option in command.get_params(ctx):
        if isinstance(option, TyperOption) and option.is_flag:
            if option.secondary_opts:
                command.epilog = (
                    f"A switch that a file turns on is turned off with --no-, as in {option.secondary_opts[0]}."
                )
            option.metavar, option.secondary_opts = "", []

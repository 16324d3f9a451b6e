"""The entry point: the table of commands, and the one place where an error becomes a message and an exit status."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from loopbox import __version__
from loopbox.base.deadline import Cancelled
from loopbox.base.errors import LoopboxError

from .help import Command, Group
from .screen import Screen

# Each command is the function `command` in the module of its name. Help lists them in this order.
GROUPS = {
    "Get a checked patch": ("run", "verify", "batch", "demo"),
    "Read and use the result": ("ls", "show", "diff", "apply", "resume", "shell"),
    "Pull requests": ("repos", "publish", "status"),
    "See inside a run": ("report", "replay", "stats", "export"),
    "Steer it, or let it wake": ("chat", "watch", "schedule", "mcp"),
    "Set up and tidy": ("init", "doctor", "probe", "gc"),
}
COMMANDS = {name: group for group, names in GROUPS.items() for name in names}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"loopbox {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run a coding agent in a throwaway container and get back a patch, with evidence.

    Example: loopbox run "Fix the failing test" --auto
    """


def build(only: str | None = None, *, flags: bool = True) -> typer.Typer:
    """With `only`, the other commands are not even imported. A mere list of them needs no `flags`, which are slow."""
    app = typer.Typer(
        cls=Group,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, group in COMMANDS.items():
        if only in (None, name):
            command = import_module(f".{name}", __package__).command
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=group)
            else:
                register = app.command(name, cls=Command, rich_help_panel=group, help=command.__doc__)
                register(command if flags else lambda: None)
    return app


def main() -> None:
    try:
        try:
            only = sys.argv[1] if sys.argv[1:] and sys.argv[1] in COMMANDS else None
            build(only, flags=sys.argv[1:] not in ([], ["-h"], ["--help"]))(prog_name="loopbox")
        finally:
            sys.stdout.flush()
    except LoopboxError as error:
        Screen(sys.stderr).line(("error: ", "bold red"), str(error))
        sys.exit(error.exit_status)
    except (KeyboardInterrupt, Cancelled) as error:
        late = isinstance(error, Cancelled) and error.cause == "max_seconds"
        Screen(sys.stderr).line("Out of time. Raise --max-seconds." if late else "Interrupted.")
        sys.exit(1 if late else 130)
    except OSError as error:
        Screen(sys.stderr).line(("error: ", "bold red"), f"{error}. Check the path, its permissions and free space.")
        sys.exit(3)

import os
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .options import EVERY, ConfigFile, Flags, with_settings


@with_settings([name for name in EVERY if name not in ("repo", "repo_in_image")])
def command(
    flags: Flags,
    folders: Annotated[
        list[Path] | None,
        typer.Option(
            "--folder", metavar="PATH", help="What callers may work on. By default, the current folder. Repeatable."
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Serve boxes, checks and runs to another agent, as MCP tools on stdio. No caller can change these settings.

    Example: loopbox mcp --folder ~/code/app --auto
    """
    from loopbox.base.extras import require_extra
    from loopbox.base.signals import interruptible

    require_extra("mcp", "loopbox mcp")
    from loopbox.mcp.scope import Scope
    from loopbox.mcp.server import serve

    # Desktop programs start their servers in one of these.
    if not folders and Path.home().is_relative_to(Path.cwd()):
        raise InputError(
            f"The current folder is {Path.cwd()}, which holds more than a project. Name one with --folder."
        )
    places = [Path(os.path.realpath(os.path.expanduser(folder))) for folder in folders or [Path.cwd()]]
    if missing := [place for place in places if not place.is_dir()]:
        raise InputError(f"There is no folder {missing[0]}. Check --folder.")
    scope = Scope(places, flags, config)
    scope.job(None, "any task")  # What is wrong with the settings is said now.
    with interruptible() as deadline:
        serve(scope, deadline)

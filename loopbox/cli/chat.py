from typing import Annotated

import typer

from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import EVERY, AsJson, ConfigFile, Flags, with_settings


@with_settings([name for name in EVERY if name not in having(Trait.UNATTENDED)])
def command(
    flags: Flags,
    task: Annotated[str | None, typer.Argument(help="A first instruction.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Steer the agent yourself, one instruction at a time. --max-turns and --max-seconds are for each one.

    Example: loopbox chat --repo . --check "pytest -q"
    """
    from loopbox.settings.config import load_job

    from .chat_talk import chat_at_terminal

    raise typer.Exit(chat_at_terminal(load_job({**flags, "task": task}, config), as_json=as_json))

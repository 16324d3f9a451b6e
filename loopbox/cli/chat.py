from functools import partial
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import EVERY, AsJson, ConfigFile, Flags, Trust, with_settings


@with_settings([name for name in EVERY if name not in having(Trait.UNATTENDED)])
def command(
    flags: Flags,
    task: Annotated[str | None, typer.Argument(help="A first instruction.")] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Go on with this run: its conversation, patch and settings.")
    ] = None,
    config: ConfigFile = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Steer the agent yourself, one instruction at a time. --max-turns and --max-seconds are for each one.

    Example: loopbox chat --repo . --check "pytest -q"
    """
    from loopbox.chat.lifecycle import reopen_chat, start_chat
    from loopbox.record.store import find_run
    from loopbox.settings.config import layered, load_job, resume_changes

    from .chat_talk import chat_at_terminal

    if resume is None:
        job = load_job({**flags, "task": task}, config)
        raise typer.Exit(chat_at_terminal(partial(start_chat, job), job.task, as_json=as_json))
    if fixed := [f"--{name.replace('_', '-')}" for name in flags if name not in having(Trait.RESUMABLE)]:
        raise InputError(
            f"A run keeps the {', '.join(fixed)} that it started with. Leave that out, or start a new chat."
        )
    reopen = partial(
        reopen_chat, find_run(resume), resume_changes(flags, config), users=layered({}, config), trust=trust
    )
    raise typer.Exit(chat_at_terminal(reopen, task or "", as_json=as_json))

from typing import Annotated

import typer

from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import AsEvents, AsJson, ConfigFile, Flags, RunName, Trust, with_settings


@with_settings(having(Trait.RESUMABLE))
def command(
    flags: Flags,
    run: RunName,
    instruction: Annotated[str | None, typer.Argument(help="Something more to tell the model.")] = None,
    config: ConfigFile = None,
    trust: Trust = False,
    as_json: AsJson = False,
    as_events: AsEvents = False,
) -> None:
    """Go on with a run after any stop, with new limits or a further instruction.

    Example: loopbox resume last "Also handle the empty list" --max-turns 50
    """
    from loopbox.record.store import find_run
    from loopbox.runner.resume import resume_run
    from loopbox.settings.config import layered, resume_changes

    from .attend import attend

    folder, changes, users = find_run(run), resume_changes(flags, config), layered({}, config)
    status = attend(
        lambda caller: resume_run(folder, changes, instruction, caller, users=users, trust=trust),
        as_json=as_json,
        as_events=as_events,
    )
    raise typer.Exit(status)

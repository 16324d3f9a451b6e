from typing import Annotated

import typer

from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import AsEvents, AsJson, ConfigFile, Flags, RunName, with_settings


@with_settings(having(Trait.RESUMABLE))
def command(
    flags: Flags,
    run: RunName,
    instruction: Annotated[str | None, typer.Argument(help="Something more to tell the model.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
) -> None:
    """Go on with a run after any stop, with new limits or a further instruction.

    Example: loopbox resume last "Also handle the empty list" --max-turns 50
    """
    from pathlib import Path

    from loopbox.record.store import find_run
    from loopbox.runner.lifecycle import resume_run
    from loopbox.settings.config import layered, normalised, overlaid
    from loopbox.settings.sources import read_config

    from .attend import attend

    folder = find_run(run)
    given = overlaid(read_config(config) if config else {}, normalised(flags, Path.cwd()))
    changes = {name: value for name, value in given.items() if name in having(Trait.RESUMABLE)}
    changes["extra_headers"] = layered({}, config).get("extra_headers", {})  # They may be keys, so no run stores them.
    status = attend(
        lambda caller: resume_run(folder, changes, instruction, caller), as_json=as_json, as_events=as_events
    )
    raise typer.Exit(status)

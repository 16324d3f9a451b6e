import sys
from functools import partial
from typing import Annotated, Literal

import typer

from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import AsJson, Flags, with_settings
from .screen import Screen

_SCRIPTED = "The model is scripted (pass --model for a real one). The box, the commands and the checks are real."


@with_settings((*having(Trait.ENDPOINT | Trait.ENGINE), "max_turns"))
def command(
    flags: Flags,
    sample: Annotated[
        Literal["median", "bill-split"] | None,
        typer.Argument(help="One sample. By default, both; with --json, the second; with a real model, the first."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fix two small sample projects. Needs no key: without --model, the model is scripted.

    Example: loopbox demo
    """
    from loopbox.ops.demo import TASKS, demo_job, has_model
    from loopbox.runner.lifecycle import run_job

    from .attend import attend

    screen = Screen(sys.stderr)
    # The second is there to show a script's first try being refused.
    usual = list(TASKS)[:1] if has_model(flags) else list(TASKS)[-1:] if as_json else list(TASKS)
    names = [sample] if sample else usual
    for name in names:
        job = demo_job(name, flags)
        if job.plan and name == names[0]:
            screen.line(_SCRIPTED)
        screen.line((f"\n{name}: ", "bold"), job.task)
        if status := attend(partial(run_job, job), as_json=as_json):
            raise typer.Exit(status)

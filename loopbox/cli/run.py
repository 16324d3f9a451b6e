from typing import Annotated

import typer

from .options import EVERY, AsEvents, AsJson, ConfigFile, Flags, with_settings


@with_settings(EVERY)
def command(
    flags: Flags,
    task: Annotated[str | None, typer.Argument(help='What to do, in words. "-" reads it from stdin.')] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
) -> None:
    """Have a model work on a task in a box, and check its patch.

    Example: loopbox run "Fix the failing test" --auto
    """
    from loopbox.runner.lifecycle import run_job
    from loopbox.settings.config import load_job
    from loopbox.settings.documents import read_stdin

    from .attend import attend

    if task == "-":
        task = read_stdin("task", max_bytes=load_job(flags, config).max_task_size, setting="--max-task-size")
    job = load_job({**flags, "task": task}, config)
    raise typer.Exit(attend(lambda caller: run_job(job, caller), as_json=as_json, as_events=as_events))

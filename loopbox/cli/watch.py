from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .options import EVERY, AsEvents, ConfigFile, Flags, with_settings


@with_settings(EVERY)
def command(
    flags: Flags,
    task: Annotated[str | None, typer.Argument(help="What to do when the checks fail.")] = None,
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Also wake by the clock, as in 5m. A URL needs it.")
    ] = None,
    debounce: Annotated[str, typer.Option(metavar="TIME", help="How long the files must rest first.")] = "1s",
    config: ConfigFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each receipt on stdout, one a line.")] = False,
    as_events: AsEvents = False,
) -> None:
    """Run the checks whenever the repository changes, and start a run when they fail.

    Example: loopbox watch "Fix the failing tests" --check "pytest -q" --every 5m
    """
    from loopbox.base.deadline import Cancelled
    from loopbox.base.signals import interruptible
    from loopbox.settings.config import load_job
    from loopbox.watch.own_output import output_files
    from loopbox.watch.watcher import Timing, watch

    from .watch_view import WatchView

    if as_json and as_events:
        raise InputError("--json and --events both write to stdout. Give one.")
    timing = Timing(None if every is None else _seconds("--every", every), _seconds("--debounce", debounce))
    job, view = load_job({**flags, "task": task}, config), WatchView(as_json=as_json, as_events=as_events)
    with interruptible() as deadline:
        try:
            watch(job, timing, view, deadline, output_files())
        except Cancelled:
            if not deadline.interrupted:
                raise
            view.say("Stopped watching.")
    raise typer.Exit(130)


def _seconds(flag: str, text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from loopbox.settings.documents import explain
    from loopbox.settings.quantities import Seconds

    try:
        return TypeAdapter[float](Seconds).validate_python(text)
    except ValidationError as error:
        raise InputError(f"{flag}: {explain(error)}") from None

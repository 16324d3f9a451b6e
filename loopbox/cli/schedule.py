import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopbox.base.text import one_line

from .help import Command, Group
from .options import AsJson
from .screen import Part, Screen

if TYPE_CHECKING:
    from loopbox.schedule.jobs import CrontabChange, JobStatus

File = Annotated[Path, typer.Argument(help="The schedule file, in YAML, TOML or JSON.", show_default=False)]
Apply = Annotated[bool, typer.Option("--apply", help="Change the crontab. Without it, only show what would change.")]

_STATE_STYLES = {"active": "green", "paused": "dim", "failing": "bold red", "running": "cyan"}

command = typer.Typer(cls=Group, invoke_without_command=True)


@command.callback()
def show(context: typer.Context, as_json: AsJson = False) -> None:
    """Run jobs from your crontab. On its own, shows each job's state and its last and next times.

    Example: loopbox schedule sync jobs.yaml --apply
    """
    if context.invoked_subcommand:
        return
    from loopbox.schedule.jobs import statuses

    found = statuses()
    if as_json:
        print(json.dumps([_record(status) for status in found], indent=2))
    elif found:
        Screen(sys.stdout).table(["JOB", "STATE", "CRON", "NEXT", "LAST", "OUTCOME", "FILE"], [*map(_row, found)])
        for note in dict.fromkeys(note for status in found for note in status.troubles):
            Screen(sys.stderr).line((note, "yellow"))
    else:
        Screen(sys.stderr).line("No jobs are scheduled. See: loopbox schedule sync --help")


@command.command(cls=Command)
def sync(file: File, apply: Apply = False) -> None:
    """Make your crontab match a file of named jobs, each with a `cron` time and the settings of `run`.

    Example: loopbox schedule sync jobs.yaml --apply
    """
    from loopbox.schedule import jobs

    _tell(jobs.sync(file, apply=apply), apply)


@command.command(cls=Command)
def remove(file: File, apply: Apply = False) -> None:
    """Take a file's jobs out of your crontab, even if the file is gone.

    Example: loopbox schedule remove jobs.yaml --apply
    """
    from loopbox.schedule import jobs

    _tell(jobs.remove(file, apply=apply), apply)


@command.command(cls=Command)
def run(
    file: File,
    name: Annotated[str, typer.Argument(help="The job.", show_default=False)],
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only a failure, which cron then mails.")] = False,
) -> None:
    """Run one job now. This is what cron starts.

    Example: loopbox schedule run jobs.yaml nightly
    """
    from loopbox.base.signals import interruptible
    from loopbox.runner.run import Caller
    from loopbox.schedule.jobs import Skipped, run_scheduled

    from .attend import attend
    from .summary import summarise

    try:
        if not quiet:
            raise typer.Exit(attend(lambda caller: run_scheduled(file, name, caller)))
        with interruptible() as deadline:
            receipt = run_scheduled(file, name, Caller(deadline))
    except Skipped as skipped:
        if not quiet:
            Screen(sys.stderr).line(str(skipped))
        return
    if receipt.exit_status:
        summarise(Screen(sys.stdout), receipt)
    raise typer.Exit(receipt.exit_status)


def _tell(change: "CrontabChange", applied: bool) -> None:
    import difflib

    screen = Screen(sys.stdout)
    if change.old == change.new:
        screen.line("The crontab is up to date." if change.new else "The crontab has no jobs from this file.")
    else:
        for line in [*difflib.unified_diff(change.old, change.new, n=len(change.old))][3:]:
            screen.line((line, {"+": "green", "-": "red"}.get(line[0], "")))
        screen.line("The crontab is updated." if applied else "This is a preview. Add --apply to change the crontab.")
    for warning in change.warnings:
        Screen(sys.stderr).line(("warning: ", "bold yellow"), warning)


def _row(status: "JobStatus") -> list[Part]:
    last = status.last
    outcome = "-"
    if last:
        outcome = f"{last.outcome} ({last.run})" if last.run else one_line(last.outcome, 30)
    moments = (status.next, last and last.started)
    times = [f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "-" for moment in moments]
    state = (status.state, _STATE_STYLES[status.state])
    return [status.name, state, status.cron, *times, outcome, one_line(str(status.file), 300)]


def _record(status: "JobStatus") -> dict[str, object]:
    last, upcoming = status.last and status.last.model_dump(mode="json"), status.next and status.next.isoformat()
    return {**vars(status), "file": str(status.file), "last": last, "next": upcoming}

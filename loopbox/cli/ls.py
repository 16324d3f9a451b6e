import json
import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from loopbox.base.text import one_line

from .options import AsJson
from .screen import VERDICT_STYLES, Part, Screen

if TYPE_CHECKING:
    from loopbox.report.listing import ListedRun


def command(
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many to list; 0 lists all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, the latest first.

    Example: loopbox ls -n 5
    """
    from loopbox.record.receipt import to_json
    from loopbox.report.listing import latest_runs

    screen, aside = Screen(sys.stdout), Screen(sys.stderr)
    runs, older = latest_runs(limit or None, lambda warning: aside.line((warning, "yellow")))
    if as_json:
        records = [{**json.loads(to_json(run.receipt)), "running": run.state == "running"} for run in runs]
        screen.line(json.dumps(records, indent=2))
    elif runs:
        screen.table(["RUN", "STARTED", "VERDICT", "STOPPED", "TURNS", "TASK"], list(map(_row, runs)))
        if older:
            aside.line((f"{older:,} older runs are not shown; -n 0 lists all.", "dim"))
    else:
        aside.line("No runs yet. Try: loopbox demo")


def _row(run: "ListedRun") -> list[Part]:
    receipt = run.receipt
    when = f"{datetime.fromisoformat(receipt.started).astimezone():%Y-%m-%d %H:%M}" if receipt.started else ""
    verdict = (run.outcome, VERDICT_STYLES[run.outcome])
    stopped = receipt.stopped_because if run.state == "ended" else run.state
    return [receipt.id, when, verdict, stopped, str(receipt.turns), one_line(receipt.task, 50)]

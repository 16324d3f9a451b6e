import json
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopbox.base.text import count, one_line

from .options import AsJson
from .screen import VERDICT_STYLES, Part, Screen

if TYPE_CHECKING:
    from loopbox.report.listing import ListedRun


def command(
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many to list; 0 lists all.")] = 20,
    every: Annotated[bool, typer.Option("--all", "-a", help="List the runs of every repository.")] = False,
    as_json: AsJson = False,
) -> None:
    """List this repository's runs, the latest first. Where there are none, list all.

    Example: loopbox ls -n 5
    """
    from loopbox.ops.latest import runs_in
    from loopbox.record.receipt import to_json
    from loopbox.record.store import all_runs
    from loopbox.report.listing import listed_runs

    screen, aside, known = Screen(sys.stdout), Screen(sys.stderr), all_runs()
    chosen = known if every else runs_in(Path.cwd()) or known
    shown = chosen[: limit or None]
    runs = listed_runs(shown, lambda warning: aside.line((warning, "yellow")))
    if as_json:
        records = [
            {
                **json.loads(to_json(run.receipt)),
                "running": run.state == "running",
                "applied": run.applied in ("yes", "branch"),
                "published": run.published,
            }
            for run in runs
        ]
        screen.line(json.dumps(records, indent=2))
    elif runs:
        screen.table(["RUN", "STARTED", "VERDICT", "STOPPED", "TURNS", "APPLIED", "REPO", "TASK"], [*map(_row, runs)])
        if older := len(chosen) - len(shown):
            aside.line((f"Not shown: {count(older, 'older run')}; -n 0 lists all.", "dim"))
        if (others := len(known) - len(chosen)) > 0:
            aside.line((f"Other repositories have {count(others, 'run')}; --all lists those too.", "dim"))
    else:
        aside.line("No runs yet. Try: loopbox demo")


def _row(run: "ListedRun") -> list[Part]:
    receipt = run.receipt
    when = f"{datetime.fromisoformat(receipt.started).astimezone():%Y-%m-%d %H:%M}" if receipt.started else ""
    verdict = (run.outcome, VERDICT_STYLES[run.outcome])
    stopped = receipt.stopped_because if run.state == "ended" else run.state
    repo = (receipt.repo or "").rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2]
    what = f"verify {receipt.judged}" if receipt.judged else "(by hand) " * bool(receipt.based_on) + receipt.task
    return [
        receipt.id,
        when,
        verdict,
        stopped,
        str(receipt.turns),
        _applied(run),
        one_line(repo, 30),
        one_line(what, 50),
    ]


def _applied(run: "ListedRun") -> str:
    if run.published and (run.published != "earlier" or run.applied == "no"):
        return run.published
    return "-" if run.applied == "no" and not run.receipt.files_changed else run.applied

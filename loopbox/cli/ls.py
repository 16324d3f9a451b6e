import json
import sys
from datetime import datetime
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

from .options import AsJson
from .screen import VERDICT_STYLES, Part, Screen


def command(
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many to list; 0 lists all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, the latest first.

    Example: loopbox ls -n 5
    """
    from loopbox.record.receipt import to_json
    from loopbox.record.store import all_runs

    runs, rows, records = all_runs(), list[list[Part]](), []
    for folder in runs[: limit or None]:
        try:
            receipt = folder.receipt()
        except InputError as error:
            Screen(sys.stderr).line((str(error), "yellow"))
            continue
        state = receipt.stopped_because if folder.finished else "running" if folder.live else "killed"
        when = f"{datetime.fromisoformat(receipt.started).astimezone():%Y-%m-%d %H:%M}" if receipt.started else ""
        verdict = (receipt.verdict, VERDICT_STYLES[receipt.verdict])
        rows.append([receipt.id, when, verdict, state, str(receipt.turns), one_line(receipt.task, 50)])
        if as_json:
            records.append({**json.loads(to_json(receipt)), "running": state == "running"})
    if as_json:
        print(json.dumps(records, indent=2))
    elif rows:
        Screen(sys.stdout).table(["RUN", "STARTED", "VERDICT", "STOPPED", "TURNS", "TASK"], rows)
        if limit and runs[limit:]:
            Screen(sys.stderr).line((f"{len(runs) - limit:,} older runs are not shown; -n 0 lists all.", "dim"))
    else:
        Screen(sys.stderr).line("No runs yet. Try: loopbox demo")

"""Which run a command means."""

import sys
from pathlib import Path

from loopbox.ops.latest import Latest, latest_run_in
from loopbox.record.store import find_run

from .screen import Screen


def chosen_run(name: str | None, repo: Path | None = None) -> Latest:
    chosen = latest_run_in(repo or Path.cwd(), named=bool(repo)) if name is None else Latest(find_run(name), repo)
    if chosen.of_another:
        Screen(sys.stderr).line((f"This repository has no run. This is {chosen.run.path.name}, of another.", "yellow"))
    return chosen

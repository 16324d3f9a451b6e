import sys
from pathlib import Path

from .options import RunHere
from .screen import Screen


def command(run: RunHere = None) -> None:
    """Print a run's patch: coloured on a terminal, and its exact bytes anywhere else.

    Example: loopbox diff > fix.diff
    """
    from loopbox.ops.latest import NoRunHere, latest_run_in
    from loopbox.record.store import find_run

    screen = Screen(sys.stdout)
    try:
        folder = latest_run_in(Path.cwd()).run if run is None else find_run(run)
    except NoRunHere:
        folder = find_run("last")
        Screen(sys.stderr).line((f"This repository has no run. This is {folder.path.name}, of another.", "yellow"))
    folder.require_ended()
    if not (patch := folder.patch()):
        Screen(sys.stderr).line("The run changed nothing.")
    elif screen.is_terminal:
        screen.diff(patch)
    else:
        sys.stdout.buffer.write(patch)

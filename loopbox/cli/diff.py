import sys
from pathlib import Path

from .options import RunHere
from .screen import Screen


def command(run: RunHere = None) -> None:
    """Print a run's patch: coloured on a terminal, and its exact bytes anywhere else.

    Example: loopbox diff > fix.diff
    """
    from loopbox.record.store import find_run, latest_run_in

    folder, screen = latest_run_in(Path.cwd()) if run is None else find_run(run), Screen(sys.stdout)
    folder.require_ended()
    if not (patch := folder.patch()):
        Screen(sys.stderr).line("The run changed nothing.")
    elif screen.is_terminal:
        screen.diff(patch)
    else:
        sys.stdout.buffer.write(patch)

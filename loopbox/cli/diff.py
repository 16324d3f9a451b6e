import sys

from .options import RunName
from .screen import Screen


def command(run: RunName = "last") -> None:
    """Print a run's patch: coloured on a terminal, and its exact bytes anywhere else.

    Example: loopbox diff last > fix.diff
    """
    from loopbox.record.store import find_run

    folder, screen = find_run(run), Screen(sys.stdout)
    folder.require_ended()
    if not (patch := folder.patch()):
        Screen(sys.stderr).line("The run changed nothing.")
    elif screen.is_terminal:
        screen.diff(patch)
    else:
        sys.stdout.buffer.write(patch)

import sys

from .options import RunHere
from .screen import Screen


def command(run: RunHere = None) -> None:
    """Print a run's patch: coloured on a terminal, and its exact bytes anywhere else.

    Example: loopbox diff > fix.diff
    """
    from .apply_view import chosen_run

    screen, folder = Screen(sys.stdout), chosen_run(run).run
    folder.require_ended()
    if not (patch := folder.patch()):
        Screen(sys.stderr).line("The run changed nothing.")
    elif screen.is_terminal:
        screen.diff(patch)
    else:
        sys.stdout.buffer.write(patch)

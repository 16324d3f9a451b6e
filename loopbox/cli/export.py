import sys
from typing import Annotated, Literal

import typer

from .options import RunName
from .screen import Screen


def command(
    run: RunName = "last",
    form: Annotated[Literal["atif"], typer.Option("--format", help="Harbor's trajectory format.")] = "atif",
) -> None:
    """Print a run's conversation in a format that other tools read.

    Example: loopbox export last --format atif > trajectory.json
    """
    from loopbox.record.store import find_run
    from loopbox.report.atif import to_atif
    from loopbox.report.history import read_history

    Screen(sys.stdout).line(to_atif(read_history(find_run(run))))

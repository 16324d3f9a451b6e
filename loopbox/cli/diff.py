import sys
from typing import Annotated

import typer

from loopbox.base.text import count, one_line

from .options import InBatch, RunHere
from .screen import Screen

_WIDEST_BAR = 40
_WIDEST_COLUMN = 60


def command(
    run: RunHere = None,
    stat: Annotated[
        bool, typer.Option("--stat", help="List the files, with the lines that each gains and loses.")
    ] = False,
    batch: InBatch = None,
) -> None:
    """Print a run's patch: coloured on a terminal, and its exact bytes anywhere else.

    Example: loopbox diff > fix.diff
    """
    from loopbox.report.results import run_named

    from .choosing import chosen_run

    screen, folder = Screen(sys.stdout), run_named(run, batch) if batch else chosen_run(run).run
    folder.require_ended()
    if not (patch := folder.patch()):
        Screen(sys.stderr).line("The run changed nothing.")
    elif stat:
        _print_stat(screen, patch)
    elif screen.is_terminal:
        screen.diff(patch)
    else:
        sys.stdout.buffer.write(patch)


def _print_stat(screen: Screen, patch: bytes) -> None:
    from loopbox.report.diff import file_diffs

    files = list(file_diffs(patch, 0))
    names, most = [one_line(file.path, 4096) for file in files], max(file.added + file.removed for file in files)
    width = min(max(map(len, names)), _WIDEST_COLUMN)

    def bar(sign: str, lines: int) -> str:
        return sign * -(-lines * _WIDEST_BAR // max(most, _WIDEST_BAR))

    for name, file in zip(names, files, strict=True):
        screen.line(
            f" {name:<{width}} | {file.added + file.removed:>{len(str(most))}} ",
            (bar("+", file.added), "green"),
            (bar("-", file.removed), "red"),
            (f" ({one_line(', '.join(file.notes), 4096)})" if file.notes else "", "dim"),
        )
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    screen.line(
        f" {count(len(files), 'file')} changed, {count(added, 'insertion')}(+), {count(removed, 'deletion')}(-)"
    )

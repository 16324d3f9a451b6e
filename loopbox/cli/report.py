import sys
from pathlib import Path
from typing import Annotated

import typer

from .options import InBatch
from .screen import Screen


def command(
    name: Annotated[
        str,
        typer.Argument(metavar="RUN|DIR", help="An id, the start of one, \"last\", or a run's or a batch's folder."),
    ] = "last",
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help='Where to write; "-" is stdout.', show_default=False),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a pull request's description instead.")] = False,
    batch: InBatch = None,
) -> None:
    """Write one HTML file that shows why a patch can be trusted, or why a run failed. Prints the file's path.

    Example: loopbox report last --out report.html
    """
    from loopbox.report.results import read_batch, run_named
    from loopbox.report.writing import report_text, write_report

    if batch:
        read_batch(batch)
        name = str(batch.absolute() if name == "last" else run_named(name, batch).path)
    if str(out) == "-" or (markdown and not out):
        Screen(sys.stdout).line(report_text(name, markdown=markdown).removesuffix("\n"))
    else:
        Screen(sys.stdout).line(str(write_report(name, out, markdown=markdown)))

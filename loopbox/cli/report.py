import sys
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .screen import Screen

_RECORDS = ("trace.jsonl", "patch.diff", "receipt.json", "results.jsonl", "batch.json", "journal.jsonl")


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
) -> None:
    """Write one HTML file that shows why a patch can be trusted, or why a run failed. Prints the file's path.

    Example: loopbox report last --out report.html
    """
    from loopbox.record.store import find_run
    from loopbox.report.batch import batch_html
    from loopbox.report.history import read_history
    from loopbox.report.markdown import batch_markdown, run_markdown
    from loopbox.report.results import is_batch
    from loopbox.report.run import REPORT, run_html

    if out and out.resolve().name in _RECORDS and out.exists():
        raise InputError(f"{out} is a record of a run or a batch, which a report would replace. Give another --out.")
    run = None if name not in ("", "last") and is_batch(Path(name)) else find_run(name)
    folder = run.path if run else Path(name).absolute()
    to_stdout = str(out) == "-" or (markdown and not out)
    path = out.absolute() if out else folder
    path = path / ("report.md" if markdown else REPORT) if path.is_dir() else path
    if run:
        text = (run_markdown if markdown else run_html)(read_history(run))
    else:
        text = batch_markdown(folder) if markdown else batch_html(folder, path.parent)
    if to_stdout:
        Screen(sys.stdout).line(text.removesuffix("\n"))
    else:
        _write(path, text.encode(), named=out is not None)
        Screen(sys.stdout).line(str(path))


def _write(path: Path, data: bytes, *, named: bool) -> None:
    """A link is followed only if the user named it: a folder from somebody else may hold one."""
    from loopbox.base.folders import write_whole

    try:
        if named:
            path.write_bytes(data)
        else:
            write_whole(path, data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another place with --out.") from None

import sys
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line

from .options import RunName
from .screen import Screen


def command(
    run: RunName = "last",
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Commit to this new branch and leave the working tree alone.")
    ] = None,
    repo: Annotated[Path | None, typer.Option(metavar="PATH", help="Where to apply, if not the run's source.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Apply a patch that failed its checks.")] = False,
    batch: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Commit each passed patch of this batch to --branch.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --batch: do not ask after the preview.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --batch: list the branches on stdout.")] = False,
) -> None:
    """Apply a run's patch to your checkout: all of it, or none.

    Example: loopbox apply last --branch fix-median
    """
    from loopbox.ops.apply import deliver
    from loopbox.record.store import find_run

    if batch:
        from .apply_batch import apply_batch

        if branch is None or repo or force or run != "last":
            raise InputError("--batch needs --branch NAME, and takes no run, --repo or --force.")
        raise typer.Exit(apply_batch(batch, branch, yes=yes, as_json=as_json))
    if as_json:
        raise InputError("--json goes with --batch. For one run's receipt, use `loopbox show --json`.")
    folder, screen = find_run(run), Screen(sys.stdout)
    target, receipt = deliver(folder, repo=repo, branch=branch, force=force), folder.receipt()
    if target is None:
        screen.line("The run changed nothing, so there is nothing to apply.")
        return
    files = count(len(receipt.files_changed), "file")
    screen.line(f"Committed {files} to the branch {branch} in {target}." if branch else f"Changed {files} in {target}.")
    if receipt.verdict != "passed":
        screen.line((f"The patch's verdict is {receipt.verdict}.", "yellow"))
    for note in receipt.review:
        screen.line((one_line(f"review {note.path}: {note.why}", 300), "yellow"))

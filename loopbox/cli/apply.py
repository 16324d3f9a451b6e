import sys
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.base.text import one_line

from .options import AllowUnchecked, RunHere


def command(
    run: RunHere = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Commit to this new branch and leave the working tree alone.")
    ] = None,
    repo: Annotated[Path | None, typer.Option(metavar="PATH", help="Where to apply, if not the run's source.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Apply a patch that is held back, such as one that failed its checks.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back the last apply, unless you have edited its files since.")
    ] = False,
    batch: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Commit each passed patch of this batch to --branch.")
    ] = None,
    allow_unchecked: AllowUnchecked = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --batch: do not ask after the preview.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --batch: list the branches on stdout.")] = False,
) -> None:
    """Apply a run's patch to your checkout: all of it, or none.

    Example: loopbox apply --branch fix-median
    """
    from loopbox.base.signals import interruptible
    from loopbox.ops.apply import Delivery
    from loopbox.ops.undo import applies_to_undo, undo_last

    from .apply_view import show_delivered, show_preview, show_taken_back
    from .choosing import chosen_run
    from .screen import Screen

    if undo and (batch or force or branch is not None):
        raise InputError(
            "--undo takes no --batch, --branch or --force. Name a run, or nothing for the last apply here."
        )
    if batch:
        from .apply_batch import apply_batch

        if branch is None or repo or run not in (None, "last"):
            raise InputError("--batch needs --branch NAME, and takes no run or --repo.")
        raise typer.Exit(
            apply_batch(
                batch, branch, force=force, allow_unchecked=allow_unchecked, yes=yes, as_json=as_json, dry_run=dry_run
            )
        )
    if as_json:
        raise InputError("--json goes with --batch. For one run's receipt, use `loopbox show --json`.")
    if allow_unchecked:
        raise InputError("--allow-unchecked goes with --batch. One run without checks is applied without it.")
    screen = Screen(sys.stdout)
    with interruptible() as deadline:
        if undo:
            taken = undo_last(applies_to_undo(run, repo), deadline, screen.line, dry_run=dry_run)
            show_taken_back(screen, taken, dry_run=dry_run)
            return
        chosen = chosen_run(run, repo)
        if run is None and (judged := chosen.run.receipt().judged):
            screen.line(f"The latest run here, {chosen.run.path.name}, is a verify of {one_line(judged)}.")
        delivery = Delivery.of(chosen.run, force=force)
        if branch is None:
            done = delivery.to_folder(chosen.repo, deadline, screen.line, dry_run=dry_run)
        else:
            done = delivery.to_branch(chosen.repo, branch, deadline, dry_run=dry_run)
        if done:
            (show_preview if dry_run else show_delivered)(screen, done, delivery.ledger)
        else:
            screen.line("The run changed nothing, so there is nothing to apply.")

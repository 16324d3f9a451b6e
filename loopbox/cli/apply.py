import sys
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .options import RunHere


def command(
    run: RunHere = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Commit to this new branch and leave the working tree alone.")
    ] = None,
    repo: Annotated[Path | None, typer.Option(metavar="PATH", help="Where to apply, if not the run's source.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Apply a patch that is held back, such as one that failed its checks.")
    ] = False,
    batch: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Commit each passed patch of this batch to --branch.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --batch: do not ask after the preview.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --batch: list the branches on stdout.")] = False,
) -> None:
    """Apply a run's patch to your checkout: all of it, or none.

    Example: loopbox apply --branch fix-median
    """
    from loopbox.base.signals import interruptible
    from loopbox.ops.apply import Delivery

    from .apply_view import chosen_run, show_delivered
    from .screen import Screen

    if batch:
        from .apply_batch import apply_batch

        if branch is None or repo or run not in (None, "last"):
            raise InputError("--batch needs --branch NAME, and takes no run or --repo.")
        raise typer.Exit(apply_batch(batch, branch, force=force, yes=yes, as_json=as_json))
    if as_json:
        raise InputError("--json goes with --batch. For one run's receipt, use `loopbox show --json`.")
    screen = Screen(sys.stdout)
    with interruptible() as deadline:
        chosen = chosen_run(run, repo)
        delivery = Delivery.of(chosen.run, force=force)
        if branch is None:
            done = delivery.to_folder(chosen.repo, deadline, screen.line)
        else:
            done = delivery.to_branch(chosen.repo, branch, deadline)
        if done:
            show_delivered(screen, done, delivery.ledger)
        else:
            screen.line("The run changed nothing, so there is nothing to apply.")

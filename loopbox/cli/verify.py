import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError
from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import WITHOUT_A_MODEL, AsEvents, AsJson, ConfigFile, Flags, with_settings
from .screen import Screen


@with_settings((*WITHOUT_A_MODEL, *having(Trait.PATCH)))
def command(
    flags: Flags,
    patch: Annotated[Path | None, typer.Option(metavar="FILE", help='The patch to judge. "-" reads stdin.')] = None,
    from_ref: Annotated[str | None, typer.Option("--from", metavar="REF", help="Judge a branch, as merged.")] = None,
    uncommitted: Annotated[
        bool, typer.Option("--uncommitted", help="Judge your own uncommitted work, against HEAD or --ref.")
    ] = False,
    pr: Annotated[
        str | None,
        typer.Option("--pr", metavar="URL", help="Judge a pull request, as merged; with --from, at that commit."),
    ] = None,
    comment: Annotated[
        bool, typer.Option("--comment", help="With --pr: keep the report in one comment there.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
) -> None:
    """Check a patch, a branch, a pull request or your uncommitted work in a box, with no model.

    Example: loopbox verify --repo . --patch fix.diff --check "pytest -q"
    """
    from loopbox.runner.verify import read_patch, verify_patch
    from loopbox.settings.config import load_job

    from .attend import attend

    if (comment and pr is None) or (pr is not None and (patch or uncommitted)):
        raise InputError("--comment goes with --pr, and --pr with neither --patch nor --uncommitted.")
    if pr is not None:
        from loopbox.publish.verify import verify_pull

        judge = partial(verify_pull, pr, flags, config, say=Screen(sys.stderr).line, commit=from_ref, comment=comment)
        raise typer.Exit(attend(judge, as_json=as_json, as_events=as_events))
    job = load_job(flags, config)
    most = job.max_patch_size
    data = sys.stdin.buffer.read(most + 1) if patch == Path("-") else read_patch(patch, most) if patch else None
    name = "from stdin" if patch == Path("-") else patch.name if patch else None
    start = partial(verify_patch, job, data, from_ref, uncommitted=uncommitted, name=name)
    raise typer.Exit(attend(start, as_json=as_json, as_events=as_events))

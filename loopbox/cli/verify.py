import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import WITHOUT_A_MODEL, AsEvents, AsJson, ConfigFile, Flags, with_settings


@with_settings((*WITHOUT_A_MODEL, *having(Trait.PATCH)))
def command(
    flags: Flags,
    patch: Annotated[Path | None, typer.Option(metavar="FILE", help='The patch to judge. "-" reads stdin.')] = None,
    from_ref: Annotated[str | None, typer.Option("--from", metavar="REF", help="Judge a branch, as merged.")] = None,
    uncommitted: Annotated[
        bool, typer.Option("--uncommitted", help="Judge your own uncommitted work, against HEAD or --ref.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
) -> None:
    """Check a patch, a branch or your uncommitted work in a box, with no model.

    Example: loopbox verify --repo . --patch fix.diff --check "pytest -q"
    """
    from loopbox.runner.verify import read_patch, verify_patch
    from loopbox.settings.config import load_job

    from .attend import attend

    job = load_job(flags, config)
    most = job.max_patch_size
    data = sys.stdin.buffer.read(most + 1) if patch == Path("-") else read_patch(patch, most) if patch else None
    name = "from stdin" if patch == Path("-") else patch.name if patch else None
    start = partial(verify_patch, job, data, from_ref, uncommitted=uncommitted, name=name)
    raise typer.Exit(attend(start, as_json=as_json, as_events=as_events))

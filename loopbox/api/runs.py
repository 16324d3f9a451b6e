"""`loopbox.run` and `loopbox.verify`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from loopbox.agent.tools.sources import functions
from loopbox.base.signals import interruptible
from loopbox.record.receipt import Receipt
from loopbox.runner.lifecycle import run_job
from loopbox.runner.run import Caller
from loopbox.runner.verify import read_patch, verify_patch
from loopbox.settings.config import load_job

PathLike = str | os.PathLike[str]


def run(
    task: str, *, tools: Sequence[Callable[..., object]] = (), config: PathLike | None = None, **options: Any
) -> Receipt:
    """Work on `task` in a box. `options` are the flags of `loopbox run`, with underscores.

    `tools` are typed functions of yours that the model may call too; they run in this process, not in the box.
    Bad input raises InputError. Every other ending is a receipt.
    """
    job = load_job({"task": task, **options}, Path(config) if config else None)
    with interruptible(pass_on=True) as deadline:
        return run_job(job, Caller(deadline, tools=[functions(tools)]))


def verify(
    patch: PathLike | bytes | None = None,
    *,
    from_ref: str | None = None,
    uncommitted: bool = False,
    config: PathLike | None = None,
    **options: Any,
) -> Receipt:
    """Check a patch (a file's path, or its bytes), the branch `from_ref`, or the `uncommitted` work, with no model.

    Options are as in `run`.
    """
    job = load_job(options, Path(config) if config else None)
    data = patch if patch is None or isinstance(patch, bytes) else read_patch(Path(patch), job.max_patch_size)
    with interruptible(pass_on=True) as deadline:
        name = None if patch is None or isinstance(patch, bytes) else Path(patch).name
        return verify_patch(job, data, from_ref, Caller(deadline), uncommitted=uncommitted, name=name)

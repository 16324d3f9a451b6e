"""`loopbox.run_batch`."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from loopbox.base.signals import interruptible
from loopbox.batch.driver import BatchResult, run_jobs
from loopbox.batch.read.jobs import JobList
from loopbox.batch.rules import BatchRules
from loopbox.batch.worker import Observer

from .runs import PathLike


def run_batch(
    jobs: PathLike | Iterable[Mapping[str, Any] | str],
    out: PathLike,
    *,
    workers: int | None = None,
    only: str | Iterable[str] = (),
    attempts: int | None = None,
    escalate: str | None = None,
    retry_failed: bool = False,
    max_total_cost: float | None = None,
    ray: str | None = None,
    trust: bool = False,
    config: PathLike | None = None,
    **options: Any,
) -> BatchResult:
    """Run many jobs, and keep their results in the folder `out`. The same call again resumes.

    `jobs` is a batch file's path, or the jobs themselves: each a repository, or a mapping with `id`, `repo`, `task`
    and settings. `options` are as in `run`, `task` included, and hold for jobs that do not say otherwise.
    `trust` lets a batch file widen the box. Notices go to the logger `loopbox`.
    Bad input raises InputError before anything starts, and an engine or cluster that does not answer LoopboxError.
    """
    named = (only,) if isinstance(only, str) else tuple(only)
    rules = BatchRules(workers, attempts, escalate, retry_failed, max_total_cost, ray, trust, named)
    listed = JobList(
        Path(jobs) if isinstance(jobs, str | os.PathLike) else jobs, options, Path(config) if config else None, rules
    )
    with interruptible(pass_on=True) as deadline:
        return run_jobs(listed, Path(out), rules, deadline, Observer(notice=logging.getLogger("loopbox").warning))

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.errors import InputError

from .options import EVERY, AsJson, ConfigFile, Flags, with_settings

_option = partial(typer.Option, rich_help_panel="Batch", show_default=False)


@with_settings(("task", *EVERY))
def command(
    flags: Flags,
    file: Annotated[
        Path, typer.Argument(help="A list of repositories, or jobs in YAML, TOML, JSON Lines or CSV.", metavar="FILE")
    ],
    out: Annotated[Path | None, _option(metavar="DIR", help="Where results go. The same DIR again resumes.")] = None,
    workers: Annotated[
        int | None, _option("-j", "--workers", metavar="N", help="Jobs at once: 4, or a cluster's CPUs.")
    ] = None,
    dry_run: Annotated[bool, _option("--dry-run", help="Validate and list the jobs, and run none.")] = False,
    retry_failed: Annotated[bool, _option("--retry-failed", help="Also run again what failed last time.")] = False,
    only: Annotated[list[str] | None, _option(metavar="JOB", help="Run just this job, again. Repeatable.")] = None,
    attempts: Annotated[int | None, _option(metavar="K", help="Try up to K times for a pass with proof.")] = None,
    escalate: Annotated[str | None, _option(metavar="MODEL", help="Give the last attempt to this model.")] = None,
    max_total_cost: Annotated[float | None, _option(metavar="USD", help="Stop at this spend over all of DIR.")] = None,
    ray: Annotated[str | None, _option(metavar="ADDRESS", help="Run the jobs on this Ray cluster.")] = None,
    trust: Annotated[
        bool, _option("--trust", help="Let FILE widen the box, and read files outside its folder.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run many jobs side by side, here or on a Ray cluster.

    Example: loopbox batch repos.txt --out results -j 8 --task "Drop Python 3.9" --check "pytest -q"
    """
    import json

    from loopbox.base.signals import interruptible
    from loopbox.batch import driver
    from loopbox.batch.read.jobs import JobList
    from loopbox.batch.rules import BatchRules

    from .batch_view import BatchView, list_jobs, summarise
    from .screen import Screen

    if out is None and not dry_run:
        raise InputError("Say where the results go, with --out DIR.")
    rules = BatchRules(workers, attempts, escalate, retry_failed, max_total_cost, ray, trust, tuple(only or ()))
    jobs, view = JobList(file, flags, config, rules), BatchView(Screen(sys.stderr))
    if dry_run or out is None:
        list_jobs(jobs, driver.dry_run(jobs, out, rules, view.observer), as_json=as_json)
        return
    with interruptible() as deadline, view.live():
        result = driver.run_jobs(jobs, out, rules, deadline, view.observer)
    summarise(Screen(sys.stderr if as_json else sys.stdout), result, out, only=bool(only))
    if as_json:
        print(json.dumps(vars(result), indent=2, default=str))
    raise typer.Exit(result.exit_status)

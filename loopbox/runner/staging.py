"""Setting the stage: copy the source, find the engine and the image, and run the set-up.

A resumed or replayed run goes the same way, but finds its source recorded and its set-up in the cache.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from loopbox.agent.model import Remark
from loopbox.base.deadline import Deadline, close_when_ready, in_background
from loopbox.base.tree import remove_tree
from loopbox.images.auto import choose_setup
from loopbox.images.extract import extract_project, record_extracted
from loopbox.images.recipe import DEFAULT
from loopbox.images.resolve import resolve_image
from loopbox.images.setup import set_up
from loopbox.record.events import Copied, Prepared
from loopbox.sandbox.box import Engine
from loopbox.sandbox.engines import connect
from loopbox.sandbox.policy import Egress, Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Origin, Source

from .allowance import Allowance
from .inputs import source_of
from .run import Run
from .stage import Stage, scratch_name


@contextmanager
def open_stage(run: Run, allowance: Allowance) -> Iterator[Stage]:
    job = run.job
    for leftover in (run.folder.scratch, *run.folder.path.glob(".box-*")):
        remove_tree(leftover)
    run.folder.scratch.mkdir(mode=0o700)
    connecting = in_background(lambda: connect(job.engine))
    try:
        if not job.repo_in_image and not run.ledger.origin:
            run.emit(Copied(_record(run, source_of(job, run.inputs, (run.folder.path, *run.caller.exclude)))))
        engine = run.stopper.result(connecting)
    except BaseException:
        close_when_ready(connecting)
        raise
    with closing(engine):
        yield _stage(run, allowance, engine)


def _stage(run: Run, allowance: Allowance, engine: Engine) -> Stage:
    job = run.job
    if engine.unenforced:
        run.emit(Remark(f"With {engine.name} here, {engine.unenforced}."))
    shipped = _unpack(run, engine) if job.repo_in_image else None
    baseline = Baseline(run.folder.baseline)
    wanted = _wanted(run, baseline)
    policy = _policy(run, engine, resolve_image(engine, wanted.image, run.stopper, run.busy))
    # A chat's clock runs for each instruction, and not while it waits for one.
    deadline = Deadline(None if run.ledger.started.kind == "chat" else job.max_seconds, run.stopper)
    if shipped:
        baseline = baseline.with_setup(shipped)
    if wanted.setup:
        tree, installing = scratch_name(run), replace(policy, network=_network(run, engine, any_public=True))
        baseline.checkout(tree, deadline=deadline)
        made = set_up(
            *(engine, installing, tree, baseline, wanted.setup),
            deadline=deadline,
            progress=run.busy,
            secrets=job.secret,
            host_settings=job.host_settings,
        )
        remove_tree(tree)
        run.emit(Remark("Set-up came from the cache." if made.cached else "Set-up is done, and cached."))
        baseline, policy = baseline.with_setup(made.made), replace(policy, image=made.image)
    prepared = replace(wanted, image=policy.image)
    run.emit(prepared)
    return Stage(run, allowance, engine, baseline, policy, prepared, deadline)


def _record(run: Run, source: Source) -> Origin:
    run.busy("copying the source")
    remove_tree(run.folder.baseline)
    return Baseline.record(source, run.folder.baseline, Deadline(run.job.max_seconds, run.stopper))[1]


def _unpack(run: Run, engine: Engine) -> Path:
    """Record a project that ships in its image. Its ignored files, built there, count as made by set-up."""
    job, folder, made = run.job, scratch_name(run), scratch_name(run)
    assert job.image
    assert job.repo_in_image
    image = resolve_image(engine, job.image, run.stopper, run.busy)
    run.busy(f"copying {job.repo_in_image} out of the image")
    source = replace(source_of(job, run.inputs), location=job.repo_in_image)
    extract_project(
        engine, image, source.location, folder, run.stopper, max_files=job.max_files, max_bytes=job.max_source_size
    )
    if not run.ledger.origin:
        origin = record_extracted(folder, source, run.folder.baseline, Deadline(job.max_seconds, run.stopper))
        run.emit(Copied(replace(origin, location=f"{job.image}:{job.repo_in_image}")))
    Baseline(run.folder.baseline).collect(folder, made, run.stopper)
    remove_tree(folder)
    return made


def _wanted(run: Run, baseline: Baseline) -> Prepared:
    """The image, set-up and build that the job names, with `auto` worked out."""
    job = run.job
    if "auto" not in job.setup:
        return Prepared(job.image or DEFAULT, _in_order(job.setup), job.build)
    tree = scratch_name(run)
    baseline.checkout(tree, deadline=run.stopper)
    chosen = choose_setup(tree, check_commands=[check.command for check in run.inputs.checks])
    remove_tree(tree)
    setup = _in_order([chosen.setup if command == "auto" else command for command in job.setup])
    wanted = Prepared(job.image or chosen.image or DEFAULT, setup, job.build or chosen.build)
    flags = [f"\n  --{name} {shlex.quote(value)}" for name, value in vars(wanted).items() if value]
    run.emit(Remark(f"--setup auto: {chosen.why}{''.join(flags)}"))
    return wanted


def _policy(run: Run, engine: Engine, image: str) -> Policy:
    job = run.job
    return Policy(
        image=image,
        run_id=run.id,
        workdir=job.repo_in_image or Policy.workdir,
        memory=job.memory,
        cpus=job.cpus,
        pids=job.pids,
        env={**job.env, **run.secrets},
        network=_network(run, engine),
        user=job.user,
        writable_root=job.writable_root,
        shell_init=job.shell_init,
        runtime=job.runtime,
    )


def _network(run: Run, engine: Engine, *, any_public: bool = False) -> Literal["none", "open"] | Egress:
    """With `any_public`, no list means every public host rather than none."""
    job = run.job
    if job.network == "open" or not (job.allow_host or any_public):
        return job.network
    relay = resolve_image(engine, DEFAULT, run.stopper, run.busy)
    return Egress(job.allow_host, not job.allow_host, job.host_settings, run.emit, relay_image=relay)


def _in_order(commands: Sequence[str | None]) -> str | None:
    """One script that runs each command in a shell of its own, and stops at the first that fails."""
    given = [command for command in commands if command]
    return given[0] if len(given) == 1 else " && ".join(f"({command}\n)" for command in given) or None

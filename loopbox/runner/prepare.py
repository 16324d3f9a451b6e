"""Preparing a run: copy the source, find the engine and the image, and run the set-up.

A resumed or replayed run goes the same way, but finds its source recorded and its set-up in the cache.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from loopbox.agent.model import Remark
from loopbox.base.deadline import Deadline, close_when_ready, in_background
from loopbox.base.tree import remove_tree
from loopbox.checks.checker import Checker
from loopbox.checks.globs import unmatched, users_globs
from loopbox.checks.results import Judgement
from loopbox.images.auto import choose_setup, suggest_setup
from loopbox.images.ecosystems import caches
from loopbox.images.extract import extract_project, record_extracted
from loopbox.images.recipe import DEFAULT
from loopbox.images.resolve import HOST, resolve_image
from loopbox.images.setup import set_up
from loopbox.record.events import Copied, Prepared
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.engines import connect
from loopbox.sandbox.policy import Egress, Policy
from loopbox.settings.job import Job
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import listed
from loopbox.workspaces.source import Origin, Source

from .finish import FinishLine
from .hidden import kept_checks
from .hooks import HookRunner
from .inputs import source_of
from .run import Caller, Run, new_run
from .session import Session
from .stage import Stage
from .workspace import Workspace, scratch_name


@contextmanager
def prepare(run: Run) -> Iterator[Stage]:
    job = run.job
    for leftover in (run.folder.scratch, *run.folder.path.glob(".box-*")):
        remove_tree(leftover)
    run.folder.scratch.mkdir(mode=0o700)
    with (
        run.quota.watching_host(),
        closing(_copy_and_connect(run)) as engine,
        run.quota.watching_engine(engine, run.id),
    ):
        if engine.unenforced:
            run.emit(Remark(f"With {engine.name} here, {engine.unenforced}."))
        shipped = _unpack(run, engine) if job.repo_in_image else None
        baseline = Baseline(run.folder.baseline, caches=caches())
        if job.protect:  # Now, so that a mistyped one does not cost a set-up.
            files = baseline.paths()
            if absent := unmatched(users_globs("protect", job.protect, files, _roots(run)), files):
                run.emit(Remark(f"--protect matches no file yet, so the patch may not add one: {listed(absent)}"))
        wanted = _wanted(run, baseline)
        policy = _policy(run, engine, resolve_image(engine, wanted.image, run.stopper, run.busy))
        # A chat's clock runs for each instruction, and not while it waits for one.
        deadline = Deadline(None if run.attended else job.max_seconds, run.stopper)
        if shipped:
            baseline = baseline.with_setup(shipped)
        if wanted.setup:
            baseline, policy = _set_up(run, engine, baseline, policy, wanted.setup, deadline)
        prepared = replace(wanted, image=policy.image)
        run.emit(prepared)
        yield _stage(run, engine, baseline, policy, prepared, deadline)


@contextmanager
def unrecorded(job: Job, caller: Caller) -> Iterator[tuple[Run, Stage]]:
    """For work that leaves no run behind. It has a folder while it lasts, so that `gc` spares its boxes."""
    with new_run(job, caller, "unrecorded") as run, run.discarded(), prepare(run) as stage:
        yield run, stage


def _copy_and_connect(run: Run) -> Engine:
    job = run.job
    connecting = in_background(lambda: connect(job.engine))
    try:
        if not job.repo_in_image and not run.ledger.origin:
            run.emit(Copied(_record(run, source_of(job, run.inputs, (run.folder.path, *run.caller.exclude)))))
        return run.stopper.result(connecting)
    except BaseException:
        close_when_ready(connecting)
        raise


def _set_up(
    run: Run, engine: Engine, baseline: Baseline, policy: Policy, command: str, deadline: Deadline
) -> tuple[Baseline, Policy]:
    tree, installing = scratch_name(run.folder), replace(policy, network=_network(run, engine, for_setup=True))
    baseline.checkout(tree, deadline=deadline)
    made = set_up(
        *(engine, installing, tree, baseline, command),
        deadline=deadline,
        progress=run.busy,
        secrets=run.job.secret,
        host_settings=run.job.host_settings,
        before_saving=run.quota.check,
    )
    remove_tree(tree)
    run.emit(Remark("Set-up came from the cache." if made.cached else "Set-up is done, and cached."))
    return baseline.with_setup(made.made), replace(policy, image=made.image)


def _stage(
    run: Run, engine: Engine, baseline: Baseline, policy: Policy, prepared: Prepared, deadline: Deadline
) -> Stage:
    job = run.job

    @contextmanager
    def box_for_checks(folder: Path, deadline: Deadline) -> Iterator[Box]:
        with engine.open(folder, policy, deadline) as box:
            yield box
            run.quota.check()  # Checks that failed on a full disk have judged nothing.

    def advise(before: Judgement) -> str | None:
        failures = "\n".join(result.output for result in before.results if not result.passed)
        tried_auto, on_host = "auto" in job.setup, prepared.image == HOST
        return None if prepared.setup else suggest_setup(failures, tried_auto=tried_auto, on_host=on_host)

    checker = Checker(
        kept_checks(run.inputs.checks, run.folder),
        baseline,
        box_for_checks,
        run.folder.scratch,
        protect=job.protect,
        unprotect=job.unprotect,
        accept=job.accept,
        require_proof=job.require_proof,
        roots=_roots(run),
        workdir=policy.workdir,
        build=prepared.build,
        mask=run.mask,
    )
    hooks = HookRunner(job.hooks, run.ledger, run.emit, run.mask)
    finish = FinishLine(checker, hooks, run.ledger, run.emit, stall_limit=job.stall_limit, advise=advise)
    workspace = Workspace(run.folder, baseline, job.max_patch_size)
    open_session = partial(Session, engine, replace(policy, read_only_workspace=job.read_only), workspace)
    return Stage(prepared, baseline, workspace, open_session, finish, hooks, run.quota, deadline)


def _roots(run: Run) -> tuple[str, ...]:
    """Where the project lies, on the host and in the box. A glob may begin with either."""
    assert run.ledger.origin
    return run.ledger.origin.location, run.job.repo, run.job.repo_in_image or Policy.workdir


def _record(run: Run, source: Source) -> Origin:
    run.busy("copying the source")
    remove_tree(run.folder.baseline)
    _, origin = Baseline.record(source, run.folder.baseline, Deadline(run.job.max_seconds, run.stopper))
    if origin.empty_submodules:
        remedy = "To have their files, check them out in a clone, and give --repo that folder."
        run.emit(Remark(f"Submodules left empty: {listed(origin.empty_submodules)}. {remedy}"))
    return origin


def _unpack(run: Run, engine: Engine) -> Path:
    """Record a project that ships in its image. Its ignored files, built there, count as made by set-up."""
    job, folder, made = run.job, scratch_name(run.folder), scratch_name(run.folder)
    assert job.image
    assert job.repo_in_image
    image = resolve_image(engine, job.image, run.stopper, run.busy)
    run.busy(f"copying {job.repo_in_image} out of the image")
    source = replace(source_of(job, run.inputs), location=job.repo_in_image)
    extract_project(engine, image, source, folder, run.stopper)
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
    tree = scratch_name(run.folder)
    baseline.checkout(tree, deadline=run.stopper)
    chosen = choose_setup(tree, check_commands=[check.command for check in run.inputs.checks])
    remove_tree(tree)
    setup = _in_order([chosen.command if command == "auto" else command for command in job.setup])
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


def _network(run: Run, engine: Engine, *, for_setup: bool = False) -> Literal["none", "open"] | Egress:
    """If the user lists no hosts, set-up may reach every public one, and other boxes may reach none."""
    job = run.job
    if job.network == "open" or not (job.allow_host or for_setup):
        return job.network
    relay = resolve_image(engine, DEFAULT, run.stopper, run.busy)
    return Egress(job.allow_host, not job.allow_host, job.host_settings, run.emit, relay_image=relay)


def _in_order(commands: Sequence[str | None]) -> str | None:
    """One script that runs each command in a shell of its own, and stops at the first that fails."""
    given = [command for command in commands if command]
    return given[0] if len(given) == 1 else " && ".join(f"({command}\n)" for command in given) or None

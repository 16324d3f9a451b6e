"""Preparing a run: copy the source, find the engine and the image, and run the set-up.

A resumed or replayed run goes the same way, but finds its source recorded and its set-up in the cache.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from loopbox.agent.model import Remark
from loopbox.base.deadline import Deadline, close_when_ready, in_background
from loopbox.base.tree import remove_tree
from loopbox.checks.boxes import OpenBox
from loopbox.checks.checker import Checker
from loopbox.checks.globs import unmatched, users_globs
from loopbox.checks.results import Judgement
from loopbox.images.cache import key_of
from loopbox.images.docker import api_of, inspect
from loopbox.images.ecosystems import all_ecosystems, caches
from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import Repair
from loopbox.images.extract import extract_project, record_extracted
from loopbox.images.resolve import HOST, resolve_image
from loopbox.images.setup import Installed
from loopbox.record.events import Copied
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.engines import connect
from loopbox.sandbox.policy import Policy
from loopbox.settings.job import Job
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import listed
from loopbox.workspaces.source import Origin, Source
from loopbox.workspaces.source.tags import version_tag

from .dependencies import PatchDependencies
from .environment import Plan, Provider
from .finish import FinishLine
from .first_checks import Diagnosis, settle_checks
from .hidden import kept_checks
from .hooks import HookRunner
from .inputs import source_of
from .repair import Repairer, Tried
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
        assert run.ledger.origin
        baseline = Baseline(run.folder.baseline, caches=caches(), tag=run.ledger.origin.tag)
        if job.protect:  # Now, so that a mistyped one does not cost a set-up.
            files = baseline.paths()
            if absent := unmatched(users_globs("protect", job.protect, files, _roots(run)), files):
                run.emit(Remark(f"--protect matches no file yet, so the patch may not add one: {listed(absent)}"))
        project = Project.of(baseline)
        settle_checks(run, project)
        yield _set_up(
            run, engine, Provider(run, engine, baseline.with_setup(shipped) if shipped else baseline, project)
        )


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


def _set_up(run: Run, engine: Engine, provider: Provider) -> Stage:
    job, first = run.job, provider.plan()
    if first.why:
        run.emit(Remark(f"--setup auto: {first.why}{first.flags}"))
    provider.bare(first.image)  # Its first build is off the clock.
    # A chat's clock runs for each instruction, and not while it waits for one.
    deadline = Deadline(None if run.attended else job.max_seconds, run.stopper)
    plans: dict[tuple[Repair, ...], Plan] = {(): first}
    fresh = []

    def stage_with(repairs: tuple[Repair, ...]) -> Stage:
        plan = plans[repairs] = plans.get(repairs) or provider.plan(repairs)
        installed = provider.install(plan, deadline)
        fresh.append(installed.fresh)
        return _stage(run, engine, provider, plan, installed, deadline)

    def check(stage: Stage) -> Judgement | None:
        return stage.finish.try_baseline(deadline) if run.inputs.checks else None

    if first.why is None or not api_of(engine):
        tried = Tried(stage_with(()), ())
    else:
        assert run.ledger.origin
        key = key_of("repairs", run.ledger.origin.location, first.flags, first.request.checks)
        repairer = Repairer(provider.project, stage_with, check, provider.installer.say, key, job.image is None)
        tried = repairer.settle(checked=run.ledger.before is not None)
    if tried.repairs:
        run.emit(Remark(f"--setup auto, as repaired:{plans[tried.repairs].flags}"))
    if tried.stage.prepared.setup or tried.stage.prepared.toolchains:
        run.emit(Remark("Set-up is done, and cached." if any(fresh) else "Set-up came from the cache."))
    run.emit(tried.stage.prepared)
    if tried.before and not run.ledger.before:
        tried.stage.finish.begin_with(tried.before)
    return tried.stage


def _stage(run: Run, engine: Engine, provider: Provider, plan: Plan, installed: Installed, deadline: Deadline) -> Stage:
    job, baseline, policy = run.job, installed.baseline, installed.for_boxes
    prepared = plan.as_event(policy.image)

    @contextmanager
    def box_for_checks(policy: Policy, folder: Path, deadline: Deadline) -> Iterator[Box]:
        with engine.open(folder, policy, deadline) as box:
            yield box
            run.quota.check()  # Checks that failed on a full disk have judged nothing.

    def boxes(policy: Policy) -> OpenBox:
        return partial(box_for_checks, policy)

    def image_path() -> list[str]:
        found = inspect(api, policy.image, deadline) if (api := api_of(engine)) else None
        variables = dict(item.partition("=")[::2] for item in (found or {}).get("Config", {}).get("Env") or ())
        return list(filter(None, variables.get("PATH", "").split(":")))

    diagnosis = Diagnosis(
        job, run.inputs.checks, run.ledger.found_check, bool(plan.steps), policy.image == HOST, image_path
    )
    checker = Checker(
        kept_checks(run.inputs.checks, run.folder),
        baseline,
        boxes(policy),
        run.folder.scratch,
        protect=job.protect,
        unprotect=job.unprotect,
        accept=job.accept,
        require_proof=job.require_proof,
        roots=_roots(run),
        workdir=policy.workdir,
        build=prepared.build,
        mask=run.mask,
        dependencies=PatchDependencies(provider.installer, installed, provider.project, plan.request, boxes),
    )
    hooks = HookRunner(job.hooks, run.ledger, run.emit, run.mask)
    finish = FinishLine(checker, hooks, run.ledger, run.emit, stall_limit=job.stall_limit, advise=diagnosis.advice)
    workspace = Workspace(run.folder, baseline, job.max_patch_size)
    open_session = partial(Session, engine, replace(policy, read_only_workspace=job.read_only), workspace)
    return Stage(
        prepared, baseline, workspace, open_session, finish, hooks, run.quota, deadline, diagnosis.require_runnable
    )


def _roots(run: Run) -> tuple[str, ...]:
    """Where the project lies, on the host and in the box. A glob may begin with either."""
    assert run.ledger.origin
    return run.ledger.origin.location, run.job.repo, run.job.workdir


def _record(run: Run, source: Source) -> Origin:
    run.busy("copying the source")
    remove_tree(run.folder.baseline)
    deadline = Deadline(run.job.max_seconds, run.stopper)
    baseline, origin = Baseline.record(source, run.folder.baseline, deadline)
    if run.job.setup or run.job.build:
        project = Project.of(baseline)
        if any(ecosystem.versioned_by_tag(project) for ecosystem in all_ecosystems()):
            origin = replace(origin, tag=version_tag(source, origin, project.read, deadline))
    if origin.prefix and origin.root and origin.location == os.path.realpath("."):
        remedy = f"For all of it, add --repo {shlex.quote(origin.root)}"
        run.emit(Remark(f"Only {origin.prefix}/ of the repository is copied, as that is the current folder. {remedy}"))
    if origin.empty_submodules:
        remedy = "To have their files, check them out in a clone, and give --repo that folder."
        run.emit(Remark(f"Submodules left empty: {listed(origin.empty_submodules)}. {remedy}"))
    return origin


def _unpack(run: Run, engine: Engine) -> Path:
    """Record a project that ships in its image. Its ignored files, built there, count as made by set-up."""
    job, folder, made = run.job, scratch_name(run.folder), scratch_name(run.folder)
    assert job.image
    assert job.repo_in_image
    image = resolve_image(engine, job.image, run.stopper, run.busy, job.platform)
    run.busy(f"copying {job.repo_in_image} out of the image")
    source = replace(source_of(job, run.inputs), location=job.repo_in_image)
    extract_project(engine, image, source, folder, run.stopper)
    if not run.ledger.origin:
        origin = record_extracted(folder, source, run.folder.baseline, Deadline(job.max_seconds, run.stopper))
        run.emit(Copied(replace(origin, location=f"{job.image}:{job.repo_in_image}")))
    Baseline(run.folder.baseline).collect(folder, made, run.stopper)
    remove_tree(folder)
    return made

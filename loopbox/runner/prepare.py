"""Preparing a run: copy the source, find the engine and the image, and run the set-up.

A resumed or replayed run goes the same way, but finds its source recorded and its set-up in the cache.
"""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from loopbox.agent.model import Remark
from loopbox.base.deadline import Deadline, close_when_ready, in_background
from loopbox.base.trash import throw_away
from loopbox.base.tree import remove_tree
from loopbox.checks.globs import unmatched, users_globs
from loopbox.images.ecosystems import all_ecosystems, caches
from loopbox.images.ecosystems.project import Project
from loopbox.images.extract import extract_project, record_extracted
from loopbox.images.resolve import resolve_image
from loopbox.record.events import Copied
from loopbox.sandbox.box import Engine
from loopbox.sandbox.engines import connect
from loopbox.settings.job import Job
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import listed
from loopbox.workspaces.source import Source
from loopbox.workspaces.source.tags import version_tag
from loopbox.workspaces.store.snapshot import Snapshot

from .environment import Provisioner
from .first_checks import settle_checks
from .inputs import source_of
from .run import Caller, Run, new_run
from .stage import Stage
from .staging import roots_of, set_stage
from .sync import finish_sync
from .workspace import scratch_name

Admit = Callable[[Baseline], None]
"""Sees the source before it is set up, so that input which does not fit it is refused without that wait."""


@contextmanager
def prepare(run: Run, admit: Admit | None = None) -> Iterator[Stage]:
    job = run.job
    finish_sync(run)
    for leftover in (run.folder.scratch, *run.folder.path.glob(".box-*")):
        throw_away(leftover)
    run.folder.scratch.mkdir(mode=0o700)
    with ExitStack() as stack:
        stack.enter_context(run.quota.watching_host())
        recorded, engine = _copy_and_connect(run)
        stack.callback(engine.close)
        stack.enter_context(run.quota.watching_engine(engine, run.id))
        if engine.unenforced:
            run.emit(Remark(f"With {engine.name} here, {engine.unenforced}."))
        shipped = _unpack(run, engine) if job.repo_in_image else None
        assert run.ledger.origin
        at_work = {job.agent, *run.ledger.agents}
        of_agents = [rule for name, one in job.agents.items() if name in at_work for rule in one.leaves]
        unwanted = replace(caches(), installed=(*caches().installed, *of_agents))
        baseline = Baseline(recorded or run.folder.baseline, caches=unwanted, tag=run.ledger.origin.tag)
        if job.protect:  # Now, so that a mistyped one does not cost a set-up.
            files = baseline.paths()
            if absent := unmatched(users_globs("protect", job.protect, files, roots_of(run)), files):
                run.emit(Remark(f"--protect matches no file yet, so the patch may not add one: {listed(absent)}"))
        if admit:
            admit(baseline)
        project = Project.of(baseline)
        settle_checks(run, project)
        baseline = baseline.with_setup(shipped) if shipped else baseline
        yield set_stage(run, engine, Provisioner(run, engine, baseline, project))


@contextmanager
def unrecorded(job: Job, caller: Caller) -> Iterator[tuple[Run, Stage]]:
    """For work that leaves no run behind. It has a folder while it lasts, so that `gc` spares its boxes."""
    with new_run(job, caller, "unrecorded") as run, run.discarded(), prepare(run) as stage:
        yield run, stage


def _copy_and_connect(run: Run) -> tuple[Snapshot | None, Engine]:
    job, recorded = run.job, None
    connecting = in_background(lambda: connect(job.engine))
    try:
        if not job.repo_in_image and not run.ledger.origin:
            recorded = _record(run, source_of(job, run.inputs, (run.folder.path, *run.caller.exclude)))
        return recorded, run.stopper.result(connecting)
    except BaseException:
        close_when_ready(connecting)
        raise


def _record(run: Run, source: Source) -> Snapshot:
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
    run.emit(Copied(origin))
    return baseline.source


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

"""Run the set-up, repair it if `auto` chose it, and build the run's `Stage` on the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from loopbox.agent.model import Remark
from loopbox.base.deadline import Deadline
from loopbox.checks.boxes import OpenBox
from loopbox.checks.checker import Checker
from loopbox.checks.results import Judgement
from loopbox.images.cache import key_of
from loopbox.images.docker import api_of, inspect
from loopbox.images.ecosystems.setups import Repair
from loopbox.images.resolve import HOST
from loopbox.images.setup import Installed
from loopbox.images.toolchains import run_alone
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.environment import image_path
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.copies import Copies

from .dependencies import PatchDependencies
from .environment import Provisioner, SetupPlan
from .finish import FinishLine
from .first_checks import CheckDiagnosis
from .hidden import kept_checks
from .repair import Repairer, Tried
from .run import Run
from .stage import Stage
from .workspace import Workspace


def set_stage(run: Run, engine: Engine, provisioner: Provisioner) -> Stage:
    job, first = run.job, provisioner.plan()
    if first.why:
        run.emit(Remark(f"--setup auto: {first.why}{first.flags}"))
    provisioner.bare(first.image)  # An image's first build does not count toward --max-seconds.
    # A chat's clock runs for each instruction, and not while it waits for one.
    deadline = Deadline(None if run.attended else job.max_seconds, run.stopper)
    plans: dict[tuple[Repair, ...], SetupPlan] = {(): first}
    fresh = []

    def stage_with(repairs: tuple[Repair, ...]) -> Stage:
        plan = plans[repairs] = plans.get(repairs) or provisioner.plan(repairs)
        installed = provisioner.install(plan, deadline)
        fresh.append(installed.fresh)
        return _stage(run, engine, provisioner, plan, installed, deadline)

    def check(stage: Stage) -> Judgement | None:
        return stage.finish.try_baseline(deadline) if run.inputs.checks else None

    if first.why is None or not api_of(engine):
        tried = Tried(stage_with(()), ())
    else:
        assert run.ledger.origin
        key = key_of("repairs", run.ledger.origin.location, first.flags, first.request.checks)
        repairer = Repairer(provisioner.project, stage_with, check, provisioner.installer.say, key, job.image is None)
        tried = repairer.settle(checked=run.ledger.before is not None)
    if tried.repairs:
        run.emit(Remark(f"--setup auto, as repaired:{plans[tried.repairs].flags}"))
    if tried.stage.prepared.setup or tried.stage.prepared.toolchains:
        run.emit(Remark("Set-up is done, and cached." if any(fresh) else "Set-up came from the cache."))
    run.emit(tried.stage.prepared)
    if tried.before and not run.ledger.before:
        tried.stage.finish.begin_with(tried.before)
    return tried.stage


def _stage(
    run: Run, engine: Engine, provisioner: Provisioner, plan: SetupPlan, installed: Installed, deadline: Deadline
) -> Stage:
    job, baseline, policy = run.job, installed.baseline, installed.for_boxes
    prepared, owner = plan.as_event(policy.image), partial(engine.owner, policy)
    copies = Copies(baseline, run.folder.scratch, owner)

    @contextmanager
    def box_for_checks(policy: Policy, folder: Path, deadline: Deadline) -> Iterator[Box]:
        with engine.open(folder, policy, deadline) as box:
            yield box
            run.quota.check()  # Checks that failed on a full disk have judged nothing.

    def boxes(policy: Policy) -> OpenBox:
        return partial(box_for_checks, policy)

    def path() -> list[str]:
        api = api_of(engine)
        return image_path(inspect(api, policy.image, deadline) or {}) if api else []

    diagnosis = CheckDiagnosis(
        job, run.inputs.checks, run.ledger.found_checks, bool(plan.steps), policy.image == HOST, path
    )
    checker = Checker(
        kept_checks(run.inputs.checks, run.folder),
        baseline,
        boxes(policy),
        copies,
        protect=job.protect,
        unprotect=job.unprotect,
        accept=job.accept,
        require_proof=job.require_proof,
        roots=roots_of(run),
        workdir=policy.workdir,
        build=prepared.build,
        mask=run.mask,
        dependencies=PatchDependencies(
            provisioner.installer, installed, provisioner.project, plan.request, boxes, bool(plan.steps)
        ),
    )
    hooks = run.hooks
    finish = FinishLine(checker, hooks, run.ledger, run.emit, stall_limit=job.stall_limit, advise=diagnosis.advice)
    workspace = Workspace(run.folder, baseline, job.max_patch_size, owner)
    installer = replace(provisioner.installer, deadline=deadline)
    return Stage(
        prepared=prepared,
        baseline=baseline,
        workspace=workspace,
        engine=engine,
        policy=replace(policy, read_only_workspace=job.read_only),
        fetch=lambda step: run_alone(installer, installed, step).policy.volumes[0],
        finish=finish,
        hooks=hooks,
        quota=run.quota,
        deadline=deadline,
        require_runnable=diagnosis.require_runnable,
        copies=copies,
    )


def roots_of(run: Run) -> tuple[str, ...]:
    """Where the project lies, on the host and in the box. A glob may begin with either."""
    assert run.ledger.origin
    return run.ledger.origin.location, run.job.repo, run.job.workdir

"""All that a run needs before work can start: an engine, an image, a baseline, and the rules for its boxes."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..deadline import Deadline, close_when_ready, in_background
from ..events import Copied, Prepared
from ..images.resolve import resolve_image
from ..sandbox.box import Box, Engine
from ..sandbox.engines import connect
from ..sandbox.policy import Policy
from ..workspaces.baseline import Baseline
from ..workspaces.patch import Patch
from ..workspaces.tree import remove_tree
from .allowance import Allowance
from .inputs import source_of
from .run import Run

DEFAULT_IMAGE = "python"


@dataclass(frozen=True)
class Stage:
    run: Run
    allowance: Allowance
    engine: Engine
    baseline: Baseline
    policy: Policy
    prepared: Prepared
    deadline: Deadline
    """Ends at `max_seconds`."""

    def open_box(self, folder: Path, deadline: Deadline) -> AbstractContextManager[Box]:
        return self.engine.open(folder, self.policy, deadline)

    def open_workspace(self, deadline: Deadline) -> AbstractContextManager[Box]:
        policy = replace(self.policy, read_only_workspace=self.run.job.read_only)
        return self.engine.open(self.run.folder.workspace, policy, deadline)

    def restore_workspace(self, deadline: Deadline) -> None:
        """Make the workspace from the baseline and the saved patch, unless a killed run left its own."""
        if not self.run.folder.workspace.exists():
            self.lay_out(self.saved_patch(deadline), deadline)

    def saved_patch(self, deadline: Deadline) -> Patch:
        data = self.run.folder.patch()
        return self.baseline.adopt(data, max_bytes=2 * len(data), deadline=deadline) if data else Patch()

    def lay_out(self, patch: Patch, deadline: Deadline) -> None:
        """Replace the workspace by baseline + patch. No box may be open on it."""
        fresh = scratch_name(self.run)
        self.baseline.checkout(fresh, patch, deadline=deadline)
        discard_workspace(self.run)
        fresh.rename(self.run.folder.workspace)


def scratch_name(run: Run) -> Path:
    return run.folder.scratch / uuid.uuid4().hex[:8]


def discard_workspace(run: Run) -> None:
    """By rename first: a half-removed workspace would read as deleted files when the run is resumed."""
    if run.folder.workspace.exists():
        remove_tree(run.folder.workspace.rename(scratch_name(run)))


@contextmanager
def open_stage(run: Run, allowance: Allowance) -> Iterator[Stage]:
    job = run.job
    remove_tree(run.folder.scratch)
    run.folder.scratch.mkdir(mode=0o700)
    connecting = in_background(lambda: connect(job.engine))
    try:
        baseline = None if job.repo_in_image else _record(run)
    except BaseException:
        close_when_ready(connecting)
        raise
    with closing(run.stopper.result(connecting)) as engine:
        yield _prepare(run, allowance, engine, baseline)


def _record(run: Run) -> Baseline:
    if run.ledger.origin:
        return Baseline(run.folder.baseline)
    run.busy("copying the source")
    remove_tree(run.folder.baseline)
    source = source_of(run.job, run.inputs, (run.folder.path, *run.caller.exclude))
    baseline, origin = Baseline.record(source, run.folder.baseline, Deadline(run.job.max_seconds, run.stopper))
    run.emit(Copied(origin))
    return baseline


def _prepare(run: Run, allowance: Allowance, engine: Engine, baseline: Baseline | None) -> Stage:
    job = run.job
    assert baseline
    image = resolve_image(engine, job.image or DEFAULT_IMAGE, run.stopper, run.busy)
    # A chat's clock runs for each instruction, and not while it waits for one.
    deadline = Deadline(None if run.ledger.started.kind == "chat" else job.max_seconds, run.stopper)
    policy = Policy(
        image=image,
        run_id=run.id,
        workdir=job.repo_in_image or Policy.workdir,
        memory=job.memory,
        cpus=job.cpus,
        pids=job.pids,
        env={**job.env, **run.secrets},
        network=job.network,
        user=job.user,
        writable_root=job.writable_root,
        shell_init=job.shell_init,
        runtime=job.runtime,
    )
    prepared = Prepared(image, None, job.build)
    run.emit(prepared)
    return Stage(run, allowance, engine, baseline, policy, prepared, deadline)

"""All that a run needs before work can start: an engine, an image, a baseline, and the rules for its boxes."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.tree import remove_tree
from loopbox.record.events import Prepared
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from .allowance import Allowance
from .run import Run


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

    @contextmanager
    def open_box(self, folder: Path, deadline: Deadline) -> Iterator[Box]:
        """For checks. One that failed on a full disk has judged nothing, so that raises."""
        with self.engine.open(folder, self.policy, deadline) as box:
            yield box
            self.allowance.check()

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

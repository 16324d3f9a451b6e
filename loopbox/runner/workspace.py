"""The agent's copy of the baseline, in the run's folder."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.trash import throw_away
from loopbox.base.tree import Owner
from loopbox.record.store import RunFolder
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch


@dataclass(frozen=True)
class Workspace:
    folder: RunFolder
    baseline: Baseline
    max_patch_size: int
    owner: Callable[[Deadline], Owner | None]

    @property
    def path(self) -> Path:
        return self.folder.workspace

    def patch(self, deadline: Deadline, *, leave_out_large: bool = False) -> Patch:
        """The changes so far. While a box is open, ask its `Session` instead."""
        if not self.path.exists():
            return self._saved_patch(deadline)
        most = self.max_patch_size
        return self.baseline.patch(self.path, max_bytes=most, leave_out_large=leave_out_large, deadline=deadline)

    def restore(self, deadline: Deadline) -> None:
        """Make it from the baseline and the saved patch, unless a killed run left its own."""
        if not self.path.exists():
            self.lay_out(self._saved_patch(deadline), deadline)

    def lay_out(self, patch: Patch, deadline: Deadline) -> None:
        """Replace it by baseline + patch. No box may be open on it."""
        fresh = scratch_name(self.folder)
        self.baseline.checkout(fresh, patch, owner=self.owner(deadline), deadline=deadline)
        self.discard()
        self.baseline.moved(fresh, fresh.rename(self.path))

    def discard(self) -> None:
        """By rename first: a half-removed workspace would read as deleted files when the run is resumed."""
        if self.path.exists():
            throw_away(self.path.rename(scratch_name(self.folder)))

    def _saved_patch(self, deadline: Deadline) -> Patch:
        data = self.folder.patch()
        return self.baseline.adopt(data, exact=True, max_bytes=2 * len(data), deadline=deadline) if data else Patch()


def scratch_name(folder: RunFolder) -> Path:
    return folder.scratch / uuid.uuid4().hex[:8]

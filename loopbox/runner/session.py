"""The agent's box, open on the workspace."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loopbox.base.deadline import Deadline
from loopbox.sandbox.box import Box, Engine
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.patch import Patch

from .workspace import Workspace


class Session:
    """Its box is open from the moment it is made. Close it."""

    def __init__(self, engine: Engine, policy: Policy, workspace: Workspace, deadline: Deadline) -> None:
        self._engine, self._policy, self._workspace = engine, policy, workspace
        self._stack = ExitStack()
        self.box = self._open(deadline)

    def patch(self, deadline: Deadline, *, leave_out_large: bool = False) -> Patch:
        self.box.sync(deadline=deadline)
        return self._workspace.patch(deadline, leave_out_large=leave_out_large)

    @contextmanager
    def between_boxes(self, deadline: Deadline) -> Iterator[Workspace]:
        """Close the box, so that the workspace may be replaced, and open a new one afterwards."""
        self.close()
        yield self._workspace
        self.box = self._open(deadline)

    def close(self) -> None:
        self._stack.close()

    def _open(self, deadline: Deadline) -> Box:
        self._workspace.restore(deadline)
        return self._stack.enter_context(self._engine.open(self._workspace.path, self._policy, deadline))

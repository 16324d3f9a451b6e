"""What `prepare` makes: all that the work of one run draws on."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from threading import Event

from loopbox.base.deadline import Deadline, in_background
from loopbox.checks.results import Judgement
from loopbox.images.ecosystems.setups import Step
from loopbox.record.events import Prepared
from loopbox.sandbox.box import Engine
from loopbox.sandbox.policy import NamedVolume, Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.copies import Copies

from .disk import DiskQuota
from .finish import FinishLine
from .hooks import HookRunner
from .session import Session
from .workspace import Workspace


@dataclass(frozen=True)
class Stage:
    prepared: Prepared
    baseline: Baseline
    workspace: Workspace
    engine: Engine
    policy: Policy
    """Of the agent's box."""
    fetch: Callable[[Step], NamedVolume]
    """Installs something that has no part in the project."""
    finish: FinishLine
    hooks: HookRunner
    quota: DiskQuota
    deadline: Deadline
    """Ends at `max_seconds`."""
    require_runnable: Callable[[Judgement], None]
    """Given the checks on the baseline, raises SetupError if no patch could make them pass."""
    copies: Copies
    """Those of the checks."""

    def open_session(self, deadline: Deadline) -> Session:
        return Session(self.engine, self.policy, self.workspace, deadline)

    @contextmanager
    def session_after_first_checks(self) -> Iterator[Session]:
        """The box opens while the checks run on the baseline.

        Threads that both write a copy only slow each other, so they take turns: the checks' copy, the agent's, and
        then the checks' again, which is reset while the engine starts the agent's box.
        """

        def open_in_turn() -> Session:
            try:
                self.copies.lent.wait()
                self.workspace.restore(self.deadline)
            finally:
                written.set()
            return self.open_session(self.deadline)

        written = Event()
        opening = in_background(open_in_turn)
        try:
            try:
                before = self.finish.before(self.deadline)
            finally:
                self.copies.lent.set()
            self.require_runnable(before)
            written.wait()
            self.copies.get_ready(self.deadline)
        except BaseException:
            if not opening.exception():  # It obeys the deadline, and must not be left to open a box unseen.
                opening.result().close()
            raise
        with closing(opening.result()) as session:
            yield session

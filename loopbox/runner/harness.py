"""What every agent is given, whatever drives it: a briefing, guarded tools, and an answer when it asks to finish."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from loopbox.agent.context import result_limit
from loopbox.agent.messages import Call, ToolResult
from loopbox.agent.steps import Objection
from loopbox.agent.stops import Limits, Rules
from loopbox.agent.tools.gate import Confirm, Gate, Mode
from loopbox.agent.tools.tool import Tool
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import Deadline
from loopbox.checks.results import Judgement
from loopbox.record.events import Listen
from loopbox.record.ledger import Ledger
from loopbox.settings.job import Job
from loopbox.workspaces.patch import Patch

from .briefing import Briefing
from .finish import FinishLine
from .hooks import HookRunner
from .session import Session
from .turns import TurnLimit


@dataclass(frozen=True)
class Harness:
    """Each method takes the deadline that it is to obey: a chat has a new one for each instruction."""

    job: Job
    ledger: Ledger
    emit: Listen
    mask: Callable[[str], str]
    session: Session
    finish: FinishLine
    hooks: HookRunner
    briefing: Briefing
    tools: Sequence[Tool]
    confirm: Confirm | None
    budget: Callable[[], int]
    """Tokens that a page may take. An overflow lowers it."""

    @cached_property
    def turns(self) -> TurnLimit:
        return TurnLimit(self.job.max_turns, self.ledger.transcript)

    def brief(self, task: str, deadline: Deadline, *, same_attempt: bool = False) -> None:
        """Open a fresh conversation about the workspace as it is now."""
        state = self.briefing.state_of_things(*self._so_far(deadline), self.budget())
        specs = tuple(tool.spec for tool in self.tools if tool.offered)
        self.emit(self.briefing.opening(task, specs, self.budget(), same_attempt))
        self.emit(state)

    def assignment(self, task: str, deadline: Deadline) -> str:
        """The same in one text, for an agent that has its own prompt and tools."""
        return self.briefing.assignment(task, *self._so_far(deadline), self.budget())

    def _so_far(self, deadline: Deadline) -> tuple[Judgement, Patch]:
        patch = self.session.patch(deadline) if self.ledger.has_work else Patch()
        return self.ledger.last_known or self.finish.before(deadline), patch

    def toolbox(self, gate: Mode, deadline: Deadline) -> Toolbox:
        def before(tool: Tool, call: Call) -> str | None:
            return self.hooks.before_tool(call, deadline)

        def after(tool: Tool, call: Call, result: ToolResult) -> str | None:
            if tool.changes:
                self.session.box.sync(deadline=deadline)  # Before the trace calls it finished, so no kill can lose it.
            return self.hooks.after_tool(call, result, deadline)

        guards = (before, Gate(gate, self.session.box.workdir, self.confirm, deadline))
        # A hook that watches the documented tools would miss a change made under another harness's name.
        tools = [tool for tool in self.tools if tool.offered or not self.hooks.watches_calls]
        return Toolbox(tools, deadline, limit=self.result_limit, guards=guards, after=after, mask=self.mask)

    def rules(self) -> Rules:
        job = self.job
        limits = Limits(
            self.turns.last, job.max_tool_calls, job.token_budget, job.max_cost, job.max_repeats, job.max_tool_errors
        )
        return Rules(limits, self.ledger.transcript)

    def objection(self, deadline: Deadline, *, judged: bool = True, may_add_proof: bool = False) -> Objection | None:
        judged = judged and not self.job.read_only
        return self.finish.objection(
            self.session.patch, deadline, judged=judged, may_add_proof=may_add_proof, room=self.result_limit()
        )

    def result_limit(self) -> int:
        return result_limit(self.budget())

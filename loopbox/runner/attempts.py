"""The outer loop: fresh attempts on one workspace, until the checks pass or a limit is met."""

from typing import Protocol

from loopbox.agent.messages import ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.base.text import count, one_line

from .finish import TURNED_GREEN
from .harness import Harness


class Agent(Protocol):
    """What works on the box until it stops. `agents.py` chooses one."""

    harness: Harness

    def take_up(self, task: str, instruction: str | None, deadline: Deadline, *, more_turns: bool) -> None:
        """Get ready to work: on a new run, or where the run stopped. With `more_turns`, its turns count anew."""

    def begin(self, task: str, deadline: Deadline) -> None:
        """Get ready for a fresh attempt, on the workspace as it is."""

    def work(self, deadline: Deadline) -> Stop | None:
        """How the run ends. None if only this attempt has ended, and a fresh one may do better."""


def make_attempts(agent: Agent, task: str, max_iters: int, deadline: Deadline) -> Stop:
    transcript = agent.harness.ledger.transcript
    while True:
        if stop := agent.work(deadline) or _judge_attempt(agent.harness, deadline):
            return stop
        if transcript.conversations >= max_iters:
            return _out_of_attempts(agent.harness)
        agent.harness.emit(Remark(f"Fresh start {transcript.conversations + 1} of {max_iters}."))
        agent.begin(transcript.with_instructions(task), deadline)


def _judge_attempt(harness: Harness, deadline: Deadline) -> Stop | None:
    results = [message for message in harness.ledger.transcript.messages if isinstance(message, ToolResult)]
    # An attempt that ended on a refused `done` has had this objection already, and must not count it twice.
    if not harness.finish.has_checks or (results and results[-1].kind == "objected"):
        return None
    if objection := harness.objection(deadline):
        return objection.stop
    return TURNED_GREEN if harness.ledger.turned_green else None


def _out_of_attempts(harness: Harness) -> Stop:
    known, made = harness.ledger.last_known, harness.ledger.transcript.conversations
    failing = one_line(", ".join(known.residual_failing), 200) if known else ""
    outcome = f"these checks still fail: {failing}" if failing else "the work is not finished"
    remedy = "Mend the command, or raise --max-iters to run it again" if harness.job.generate else "Raise --max-iters"
    return Stop("max_iters", f"After {count(made, 'attempt')}, {outcome}. {remedy}.")

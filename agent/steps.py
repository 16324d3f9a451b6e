"""Carrying out the calls of one reply. Each is emitted before it runs, so a kill leaves a true record."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from . import prompts
from .events import Called, Emit, Returned
from .messages import Call, ToolResult
from .stops import Rules, Stop
from .tools.toolbox import Toolbox
from .transcript import Transcript


@dataclass(frozen=True)
class Objection:
    """Why the agent may not finish yet, and the stop if it has had its last try."""

    text: str
    stop: Stop | None = None


@dataclass(frozen=True)
class Steps:
    transcript: Transcript
    tools: Toolbox
    rules: Rules
    emit: Emit
    may_finish: Callable[[], Objection | None] = lambda: None
    waits_after_errors: bool = False
    """`done` does not run beside a call that failed, since the agent has yet to see that."""

    def run(self) -> Stop | None:
        """Run the calls that have no result yet, in order, until one of them ends the work."""
        stop = None
        while self.transcript.unanswered and not stop:
            call = self.tools.understood(self.transcript.unanswered[0])
            if self.tools.ends(call) == "done" and self.waits_after_errors and self._has_failed():
                self.emit(Returned(self.transcript.total_turns, ToolResult(call.id, prompts.UNSEEN_ERROR, "not_run")))
            else:
                stop = self.rules.before_call(call) or self._call(call)
        return stop

    def _has_failed(self) -> bool:
        return any(result.exit_code or not result.ok for result in self.transcript.results)

    def _call(self, call: Call) -> Stop | None:
        turn, start, stop = self.transcript.total_turns, time.monotonic(), None
        self.emit(Called(turn, call, self.tools.changes(call)))
        result = self.tools.run(call)
        if not (result.ok and self.tools.ends(call)):
            self.rules.after_call(call, result)
        elif self.tools.ends(call) == "gave_up":
            stop, result = Stop("gave_up", result.text), ToolResult(call.id, prompts.GIVEN_UP)
        elif objection := self.may_finish():
            stop, result = objection.stop, ToolResult(call.id, objection.text, "objected")
        else:
            stop, result = Stop("done", result.text), ToolResult(call.id, prompts.ACCEPTED, "accepted")
        self.emit(Returned(turn, result, round(time.monotonic() - start, 3)))
        return stop

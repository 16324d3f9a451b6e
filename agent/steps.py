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

    def run(self) -> Stop | None:
        """Run the calls that have no result yet, in order, until one of them ends the work."""
        stop = None
        while self.transcript.unanswered and not stop:
            call = self.transcript.unanswered[0]
            stop = self.rules.before_call(call) or self._call(call)
        return stop

    def _call(self, call: Call) -> Stop | None:
        turn, start = self.transcript.total_turns, time.monotonic()
        self.emit(Called(turn, call, self.tools.changes(call)))
        result = self.tools.run(call)
        if not (result.ok and self.tools.finishes(call)):
            stop = self.rules.after_call(call, result)
        elif objection := self.may_finish():
            stop, result = objection.stop, ToolResult(call.id, objection.text, "objected")
        else:
            stop, result = Stop("done", result.text), ToolResult(call.id, prompts.ACCEPTED, "accepted")
        self.emit(Returned(turn, result, round(time.monotonic() - start, 3)))
        return stop

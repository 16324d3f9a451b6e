"""Plan, act, observe, repeat.

Every step is emitted before it is acted on, and `emit` applies it to the transcript: the loop keeps no record of
its own. A stop is a returned value. Only a deadline or a failure of the model or the box raises.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from . import prompts
from .context import Context
from .events import Called, Emit, Prompted, Replied, Returned
from .messages import Call, Reply, ToolResult
from .stops import Rules, Stop
from .tools.toolbox import Toolbox
from .transcript import Transcript


@dataclass(frozen=True)
class Objection:
    """Why the model may not finish yet, and the stop if it has had its last try."""

    text: str
    stop: Stop | None = None


@dataclass(frozen=True)
class Loop:
    transcript: Transcript
    context: Context
    tools: Toolbox
    rules: Rules
    emit: Emit
    may_finish: Callable[[], Objection | None] = lambda: None
    news: Callable[[], Stop | str | None] = lambda: None

    def run(self) -> Stop:
        reply = self.transcript.unfinished
        while True:
            if reply is None:
                if stop := self.rules.before_turn():
                    return stop
                reply = self._plan()
            if stop := self._act(reply) or self._observe():
                return stop
            reply = None

    def _plan(self) -> Reply:
        self._tell(self.rules.turns_low())
        reply = self.context.ask()
        self.emit(Replied(self.transcript.total_turns + 1, self.tools.done_last(reply)))
        return reply

    def _act(self, reply: Reply) -> Stop | None:
        if reply.calls:
            stop = None
            while self.transcript.unanswered and not stop:
                call = self.transcript.unanswered[0]
                stop = self.rules.before_call(call) or self._call(call)
            return stop
        if reply.ending != "complete" or not reply.text.strip():
            return self._tell(self.rules.on_unusable(reply))
        if objection := self.may_finish():
            return self._tell(objection.text) or objection.stop
        return Stop("answered", reply.text.strip())

    def _call(self, call: Call) -> Stop | None:
        turn, start = self.transcript.total_turns, time.monotonic()
        self.emit(Called(turn, call))
        result = self.tools.run(call)
        if result.ok and self.tools.finishes(call):
            objection = self.may_finish()
            stop = objection.stop if objection else Stop("done", result.text)
            result = ToolResult(call.id, objection.text if objection else prompts.ACCEPTED)
        else:
            stop = self.rules.after_call(call, result)
        self.emit(Returned(turn, result, round(time.monotonic() - start, 3)))
        return stop

    def _observe(self) -> Stop | None:
        return self._tell(self.news()) or self._tell(self.rules.after_turn())

    def _tell(self, word: Stop | str | None) -> Stop | None:
        """Pass words on to the model, and a stop back to the caller."""
        if isinstance(word, str):
            self.emit(Prompted(word))
            return None
        return word

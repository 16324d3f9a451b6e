"""Plan, act, observe, repeat.

Every step is emitted before it is acted on, and `emit` applies it to the transcript: the loop keeps no record of
its own. A stop is a returned value. Only a deadline or a failure of the model or the box raises.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .context import Context
from .events import Emit, Prompted, Replied
from .messages import Reply
from .steps import Objection, Steps
from .stops import Rules, Stop
from .tools.toolbox import Toolbox
from .transcript import Transcript


@dataclass(frozen=True)
class Loop:
    transcript: Transcript
    context: Context
    tools: Toolbox
    rules: Rules
    emit: Emit
    may_finish: Callable[[], Objection | None] = lambda: None
    news: Callable[[], Stop | Prompted | None] = lambda: None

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
            return Steps(self.transcript, self.tools, self.rules, self.emit, self.may_finish).run()
        if reply.ending != "complete" or not reply.text.strip():
            return self._tell(self.rules.on_unusable(reply))
        if objection := self.may_finish():
            return self._tell(objection.text) or objection.stop
        return Stop("answered", reply.text.strip())

    def _observe(self) -> Stop | None:
        return self._tell(self.news()) or self._tell(self.rules.after_turn())

    def _tell(self, word: Stop | Prompted | str | None) -> Stop | None:
        """Pass words on to the model, and a stop back to the caller."""
        if word is None or isinstance(word, Stop):
            return word
        self.emit(Prompted(word) if isinstance(word, str) else word)
        return None

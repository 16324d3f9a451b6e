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
    """What has happened beside the calls of a turn, such as the end of a background job."""
    may_be_announcement: Callable[[], bool] = lambda: False
    """Whether the reply without a call that just came might only announce a step, and not be the answer."""

    def run(self) -> Stop:
        while not (stop := self.turn()):
            pass
        return stop

    def turn(self) -> Stop | None:
        if (reply := self.transcript.unfinished) is None:
            if stop := self.rules.before_turn():
                return stop
            reply = self._plan()
        stop = self._act(reply) or self._observe()
        return stop and self.rules.with_answer(stop)

    def _plan(self) -> Reply:
        self._tell(self.rules.turns_low())
        reply = self.context.ask()
        self.emit(Replied(self.transcript.total_turns + 1, self.tools.done_last(reply)))
        return reply

    def _act(self, reply: Reply) -> Stop | None:
        if reply.calls:
            steps = Steps(self.transcript, self.tools, self.rules, self.emit, self.may_finish, waits_after_errors=True)
            return steps.run()
        if reply.ending != "complete" or not reply.text.strip() or reply.phase == "commentary":
            return self._tell(self.rules.on_unusable(reply))
        objection = self.may_finish()
        in_doubt = reply.phase != "final_answer" and self.may_be_announcement()
        nudge = self.rules.doubt(reply.text) if in_doubt else None
        if objection:  # A reply that may not have been meant to finish does not end the run as stalled.
            return self._tell(objection.text) or (None if nudge else objection.stop)
        return self._tell(nudge) if nudge else Stop("answered", reply.text.strip())

    def _observe(self) -> Stop | None:
        return self._tell(self.news()) or self._tell(self.rules.after_turn())

    def _tell(self, word: Stop | Prompted | str | None) -> Stop | None:
        """Pass words on to the model, and a stop back to the caller."""
        if word is None or isinstance(word, Stop):
            return word
        self.emit(Prompted(word) if isinstance(word, str) else word)
        return None

"""How many turns the agent may still take."""

from loopbox.agent.transcript import Transcript


class TurnLimit:
    """`--max-turns` holds for one attempt, and again for each resume or instruction that is granted more."""

    def __init__(self, max_turns: int, transcript: Transcript) -> None:
        self._max_turns, self._transcript = max_turns, transcript
        self.last = max_turns
        """The last turn of this attempt."""

    @property
    def is_reached(self) -> bool:
        return self._transcript.turns >= self.last

    def restart(self) -> None:
        self.last = self._max_turns

    def resume(self, *, more_turns: bool) -> None:
        """A run that is past its limit was granted more before it stopped, and gets as many again."""
        if more_turns or self._transcript.turns > self._max_turns:
            self.last = self._transcript.turns + self._max_turns

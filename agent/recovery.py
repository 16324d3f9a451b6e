"""Making a conversation whole again after it was cut short in the middle of a turn."""

from . import prompts
from .events import Emit, Prompted, Returned
from .messages import ToolResult
from .transcript import Transcript


def settle(transcript: Transcript, emit: Emit, instruction: str | None = None) -> None:
    """Answer the calls that must not run now, then add the user's instruction.

    A call that had started never runs again. Calls that had not are left for the loop to run, unless they follow
    a half-done one, which they may depend on, or the user has said something new.
    """
    if transcript.running or instruction:
        abandon_calls(transcript, emit, prompts.NOT_RUN if transcript.running else prompts.OVERTAKEN)
    if instruction:
        emit(Prompted(instruction, by="user"))
    elif _has_declined(transcript):
        emit(Prompted(prompts.GO_ON))


def _has_declined(transcript: Transcript) -> bool:
    """The model refused or gave up, and has been told nothing since."""
    if reply := transcript.unfinished:
        return reply.ending == "refused" and not reply.calls
    last = transcript.messages[-1] if transcript.messages else None
    return isinstance(last, ToolResult) and last.text == prompts.GIVEN_UP


def abandon_calls(transcript: Transcript, emit: Emit, why: str) -> None:
    """Give every call that is still open a result, without running it."""
    if half_done := transcript.running:
        emit(Returned(transcript.total_turns, ToolResult(half_done.id, prompts.HALF_DONE, "half_done")))
    for call in list(transcript.unanswered):
        emit(Returned(transcript.total_turns, ToolResult(call.id, why, "not_run")))

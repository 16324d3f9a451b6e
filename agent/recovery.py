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
    half_done = transcript.running
    if half_done or instruction:
        for call in list(transcript.unanswered):
            text = prompts.HALF_DONE if call == half_done else prompts.NOT_RUN if half_done else prompts.OVERTAKEN
            emit(Returned(transcript.total_turns, ToolResult(call.id, text, ok=False)))
    if instruction:
        emit(Prompted(instruction, by="user"))
    elif (reply := transcript.unfinished) and reply.ending == "refused" and not reply.calls:
        emit(Prompted(prompts.GO_ON))

from loopbox.agent.events import Called
from loopbox.agent.messages import Call
from loopbox.agent.recovery import settle
from loopbox.agent.transcript import Transcript


def test_a_call_whose_reply_is_lost_from_the_trace_needs_no_answer():
    transcript = Transcript()
    transcript.apply(Called(1, Call("call_1", "run_command", {"cmd": "ls"}), True))
    settle(transcript, transcript.apply)
    assert (transcript.messages, transcript.changing_calls) == ([], 1)

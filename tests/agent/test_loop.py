"""The loop and compaction over real HTTP, through the real SDKs, against the strict server. No box is needed."""

import random
from contextlib import closing

import pytest

from loopbox.agent.context import Budget, Context, result_limit
from loopbox.agent.events import Opened
from loopbox.agent.loop import Loop
from loopbox.agent.models.client import connect
from loopbox.agent.models.endpoint import Endpoint
from loopbox.agent.steps import Objection
from loopbox.agent.stops import Limits, Rules
from loopbox.agent.tools.box import DONE
from loopbox.agent.tools.tool import tool
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.agent.transcript import Transcript
from loopbox.base.deadline import Deadline
from loopbox.base.errors import ModelError
from tests.support.server import WIRES, Server, fail, say, think, use, use_raw

TASK = "Count the sheep."
FINISH = use("done", summary="Counted.")


def noise(size: int, tag: int = 0) -> str:
    """Print noise."""
    return f"{tag} " + "baa " * (size // 4)


def converse(server, wire, budget=60_000, task=TASK, may_finish=lambda: None, **limits):
    transcript, deadline = Transcript(), Deadline(300)
    with closing(connect(Endpoint(server.model(wire), server.url), deadline, transcript.apply)) as model:
        room = Budget(budget, model)
        tools = Toolbox([tool(noise), DONE], deadline, limit=lambda: result_limit(room.tokens))
        transcript.apply(Opened("Be brief.", tools.specs, task))
        context = Context(room, transcript, transcript.apply, deadline)
        rules = Rules(Limits(**limits), transcript)
        stop = Loop(transcript, context, tools, rules, transcript.apply, may_finish).run()
    assert server.refused == []
    return stop, transcript


def working(turns, summary="## Findings\nSheep."):
    """Plays `turns`, and answers each request for a summary without using one up."""
    turns = iter(turns)
    return lambda request: next(turns, FINISH) if request.tools else summary


def several(*turns):
    return sum(turns[1:], turns[0])


def test_other_calls_run_before_done():
    with Server([FINISH + use("noise", size=4)]) as server:
        stop, transcript = converse(server, "anthropic")
    assert (stop.reason, stop.text) == ("done", "Counted.")
    assert [message.text for message in transcript.messages[-2:]] == ["0 baa ", "Accepted."]


def test_an_objection_goes_back_to_the_model():
    objections = [Objection("Two are missing."), Objection("One is missing."), None]
    with Server([FINISH, say("That is all."), FINISH]) as server:
        stop, _ = converse(server, "chat", may_finish=lambda: objections.pop(0))
    assert stop.reason == "done"
    assert [request.last for request in server.requests[1:]] == ["Two are missing.", "One is missing."]


def test_a_cycle_is_warned_of_once_and_then_stopped():
    with Server([use("noise", size=4), use("noise", size=8)] * 10) as server:
        stop, transcript = converse(server, "chat")
    assert (stop.reason, transcript.turns) == ("repeated_call", 7)
    assert server.requests[-1].text.count("you are repeating") == 1


def test_the_model_is_warned_when_turns_run_low():
    with Server([use("noise", size=4, tag=n) for n in range(9)]) as server:
        stop, _ = converse(server, "chat", max_turns=5)
    assert stop.reason == "max_turns"
    assert ["left" in request.last for request in server.requests] == [False, False, True, False, True]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("turn", [say(), think("Hmm."), say("<think>Hmm.</think>"), say("So").but(ending="cut_off")])
def test_an_empty_or_cut_off_reply_is_no_answer(wire, turn):
    with Server([turn] * 9) as server:
        stop, transcript = converse(server, wire)
    assert (stop.reason, transcript.turns) == ("model_error", 4)


@pytest.mark.parametrize("wire", WIRES)
def test_a_call_that_was_cut_off_does_not_run(wire):
    with Server([use_raw("noise", '{"size": 4, "tag": "1'), FINISH]) as server:
        stop, _ = converse(server, wire)
    assert stop.reason == "done"
    assert "baa" not in server.requests[1].text
    assert "smaller" in server.requests[1].last


@pytest.mark.parametrize("wire", WIRES)
def test_parallel_calls_and_thinking_survive_compactions(wire):
    turns = [think("Hmm.") + several(*(use("noise", size=2000, tag=3 * n + k) for k in range(3))) for n in range(12)]
    with Server(working(turns)) as server:
        stop, transcript = converse(server, wire, budget=6000)
    assert stop.reason == "done"
    assert transcript.compactions >= 2
    assert "## Findings\nSheep." in server.requests[-1].text
    assert max(request.tokens for request in server.requests) <= 6000


@pytest.mark.parametrize("wire", WIRES)
def test_twenty_large_results_in_a_small_window_when_no_summary_can_be_had(wire):
    flood = several(*(use("noise", size=50_000, tag=n) for n in range(20)))
    with Server(working([use("noise", size=4), flood], summary=fail(400)), window=8000) as server:
        stop, transcript = converse(server, wire)
    assert (stop.reason, transcript.turns) == ("done", 3)
    assert server.requests[-1].texts[0].startswith(TASK)


@pytest.mark.parametrize("pose", [None, "llama.cpp", "ollama", "vllm", "lmstudio"])
def test_a_small_window_is_workable_and_no_page_is_sent_twice(pose):
    turns = [use("noise", size=9000, tag=n).but(usage="counted" if pose else None) for n in range(12)]
    with Server(working(turns), window=4096, pose=pose) as server:
        stop, transcript = converse(server, "chat")
    assert (stop.reason, transcript.turns) == ("done", 13)
    assert len({request.text for request in server.overflows}) == len(server.overflows) <= 3


def test_a_task_larger_than_the_window_ends_with_the_remedy():
    with Server(window=2000) as server, pytest.raises(ModelError, match="larger window"):
        converse(server, "chat", task="sheep " * 5000)
    assert len(server.overflows) == 1


def test_the_servers_own_count_decides_when_to_compact():
    turns = [use("noise", size=2000, tag=n).but(usage={"input": 9500 if n == 3 else 2000}) for n in range(5)]
    with Server(working(turns)) as server:
        _, transcript = converse(server, "chat", budget=10_000)
    assert transcript.compactions == 1


def test_500_turns_in_a_small_window():
    with Server(working(use("noise", size=600, tag=n) for n in range(499)), window=8000, pose="llama.cpp") as server:
        stop, transcript = converse(server, "chat", max_turns=500)
    assert (stop.reason, transcript.turns, server.overflows) == ("done", 500, [])
    assert all(TASK in request.text for request in server.requests)


def random_turn(rng, tag):
    calls = [
        use("noise", size=rng.choice([0, 50, 3000, 90_000]), tag=tag * 9 + n) for n in range(rng.choice([1, 1, 3, 8]))
    ]
    good = several(
        *rng.sample([think("Hmm " * rng.randrange(200))], rng.randrange(2)),
        say(rng.choice(["", " ", "So \ud800."])),
        *calls,
    )
    odd = [say(), think("Hmm."), use_raw("noise", '{"size": "4'), use("nothing"), good.but(ending="cut_off")]
    faults = [fail(rng.choice([429, 500, 529]), headers={"retry-after-ms": "1"}), good.but(usage=None)]
    return rng.choice([good] * 12 + odd + faults)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("seed", range(6))
def test_no_random_conversation_makes_an_invalid_request(wire, seed):
    rng = random.Random(seed)
    script = working(
        [random_turn(rng, tag) for tag in range(20)], rng.choice(["Notes.", say(), fail(400), "no " * 9000])
    )
    with Server(script, window=rng.choice([3000, 4096, 16_000])) as server:
        stop, _ = converse(server, wire, budget=rng.choice([2000, 60_000]), max_turns=40, max_tool_errors=99)
    assert stop.reason == "done"
    assert all(TASK in request.text for request in server.requests)

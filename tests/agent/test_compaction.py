from hypothesis import given
from hypothesis import strategies as st

from loopbox.agent import tokens
from loopbox.agent.compaction import choose_cut, fitted, fold, notes
from loopbox.agent.events import Compacted
from loopbox.agent.messages import Call, Native, Prompt, Reply, ToolResult
from loopbox.agent.transcript import compacted

TURNS = st.lists(st.lists(st.integers(0, 20_000), max_size=4), max_size=8)


@given(TURNS, st.integers(0, 8000))
def test_a_cut_keeps_the_task_and_whole_turns_within_the_room(turns, room):
    messages = [Prompt("task")]
    for turn, sizes in enumerate(turns):
        calls = tuple(Call(f"{turn}_{n}", "tool", {"text": "é" * size}) for n, size in enumerate(sizes))
        messages += [Reply("text", calls, native=Native("wire", ()))]
        messages += [ToolResult(call.id, call.args["text"]) for call in calls] or [Prompt("go on")]
    cut = choose_cut(messages, room)
    task, _, *kept = compacted(messages, Compacted("notes", cut.kept, cut.clip, 0, None))
    replies = [message for message in kept if isinstance(message, Reply)]
    assert task == messages[0]
    assert sum(map(tokens.of_message, kept)) <= room
    assert [call.id for reply in replies for call in reply.calls] == [
        m.call_id for m in kept if isinstance(m, ToolResult)
    ]
    assert not any(reply.native for reply in replies)


@given(st.text(max_size=50), st.integers(0, 300), st.integers(1, 500))
def test_fitted_text_fits(text, times, room):
    assert tokens.of_text(fitted(text * times, room)) <= room


def test_notes_keep_the_facts_however_long_the_summary():
    text = notes("words " * 5000, ["a.py"], "test_x failed", ["use tabs"], 300).text
    assert tokens.of_text(text) <= 300
    assert all(fact in text for fact in ("a.py", "test_x failed", "use tabs"))


def test_earlier_notes_are_folded_without_their_facts():
    assert fold([notes("Sheep.", ["a.py"], "test_x failed", [], 300)]) == "Sheep."

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.agent.messages import Call, Page, Reply
from loopbox.agent.models.calls import BROKEN
from loopbox.agent.models.text.format import as_text
from loopbox.agent.models.text.thinking import split_thinking, without_thinking
from tests.agent.models.talking import TOOLS, made
from tests.agent.models.texts import FRAGMENTS, HERMES, JSON, SHAPES, read
from tests.support.server import say, use

LS = ("run_command", {"cmd": "ls", "timeout": 30})


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_runs(shape):
    for text, prose, count in (
        (shape, "", 1),
        (f"I will look first:\n\n{shape}\n", "I will look first:", 1),
        (f"<think>Perhaps\n{shape}\n</think>\n{shape}", "", 1),
        (f"{shape}\n{shape}", "", 2),
        (f"Looking.\n{shape}\n".replace("\n", "\r\n"), "Looking.", 1),
    ):
        reply = read(text)
        assert (reply.text, made(reply)) == (prose, [LS] * count), text


@pytest.mark.parametrize("shape", SHAPES)
def test_prose_that_quotes_a_call_does_not_run(shape):
    for text in (
        f"The call `{shape}` lists the files.",
        f"The model sent {shape} and then stopped.",
        f"For example, a call looks like this:\n{shape}",
        f"The log had this:\n```\n{shape.replace('```', '')}\n```\nIt is harmless.",
        "> " + shape.replace("\n", "\n> "),
        shape.replace("run_command", "get_weather"),
    ):
        assert read(text) == Reply(text), text


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "done", "description": "Finish.", "parameters": {}}',
        'The manifest is now:\n{"name": "done", "version": "1.0"}',
        "[done(1)]",
        "See [done](docs.md)",
        "<tool_call> is a tag.",
    ],
)
def test_lookalikes_do_not_run(text):
    assert read(text) == Reply(text)


def test_a_tagged_call_may_have_prose_around_it():
    assert made(read(f"Let me look. {HERMES}")) == [LS]
    reply = read(f"First:\n{HERMES}\nThen:\n{HERMES}\nI will wait.")
    assert (reply.text, made(reply)) == ("First:\nThen:\nI will wait.", [LS, LS])
    assert made(read(f"<|python_tag|>{JSON}; {JSON}")) == [LS, LS]


@pytest.mark.parametrize("shape", [HERMES, f"```json\n{JSON}\n```"])
@pytest.mark.parametrize(
    ("lead_in", "runs"),
    [
        ("I could not find it, so the next step is a search:", True),
        ("I would like to see the examples folder:", True),
        ("Fixing the syntax error:", True),
        ("Let me see what the folder looks like:", True),
        ("I ran the tests, and now the listing:", True),
        ("Here is an example of a call:", False),
        ("To list files you could run:", False),
        ("The call that I ran was:", False),
        ("I will not run this:", False),
    ],
)
def test_the_words_before_a_call(shape, lead_in, runs):
    assert bool(read(f"{lead_in}\n{shape}").calls) == runs


def test_a_made_up_result_ends_the_reply():
    reply = read(f'{HERMES}\n<tool_response>\nok\n</tool_response>\n<tool_call>{{"name": "done"}}</tool_call>')
    assert (reply.text, made(reply)) == ("", [LS])


@pytest.mark.parametrize("content", ['{"a": 1}', "  x\n\ny\n", "12", "a</parameter>b", "</think>\n", HERMES])
def test_raw_values_stay_as_written(content):
    text = f"<function=write_file>\n<parameter=content>\n{content}\n</parameter>\n</function>"
    assert made(read(text)) == [("write_file", {"content": content})]


def test_python_literals():
    text = r"""[run_command(cmd='grep "\d]" a\n', background=true), done()]"""
    assert made(read(text)) == [("run_command", {"cmd": 'grep "\\d]" a\n', "background": True}), ("done", {})]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "half a fi',
        '<tool_call>{"name": "write_file", "arguments": {"content": "say "hi""}}</tool_call>',
        "<function=write_file>\n<parameter=path>\na\n</parameter>\n<parameter=content>\nhalf a fi",
        "<function=write_file>\n<parameter=path>\na\n</parameter>\n",
        '[TOOL_CALLS]write_file[ARGS]{"path": "a", "con',
        '[write_file(path="a", content="half a fi',
    ],
)
def test_a_broken_call_is_reported_and_not_run(text):
    (call,) = read(text).calls
    assert (call.tool, call.args) == ("write_file", {})
    assert call.problem == BROKEN


def test_recovery_needs_a_whole_reply_without_native_calls(talk, wire):
    chat = talk([say(HERMES), say(HERMES, ending="cut_off"), say(HERMES) + use("done")], wire)
    assert [made(chat.ask()) for _ in range(3)] == [[LS], [], [("done", {})]]
    assert chat.server.requests[-1].messages[1].text == ""
    assert not chat.server.refused


@pytest.mark.parametrize(
    ("text", "thought", "rest"),
    [
        ("\n<think>a</think>\n\nb", "a", "b"),
        ("<think>never closed", "never closed", ""),
        ("a\n</think>\nb", "a", "b"),
        ("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "a", "b"),
        ("I removed the `<think>x</think>` tag.", "", "I removed the `<think>x</think>` tag."),
    ],
)
def test_thinking_is_not_an_answer(text, thought, rest):
    assert split_thinking(text) == (thought, rest)


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("text", "shown"), [("<think>a <b></think>\nc d", "c d"), ("<b>c</b> <think>", "<b>c</b> <think>")]
)
def test_thinking_is_not_streamed(size, text, shown):
    said = []
    take = without_thinking(said.append)
    for start in range(0, len(text), size):
        take(text[start : start + size])
    assert "".join(said) == shown


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.text(), max_size=5).map("".join), min_size=1, max_size=3))
def test_whatever_is_written_as_text_is_read_back(contents):
    calls = tuple(Call("id", "write_file", {"content": c.replace("\ud800", "")}) for c in contents)
    (shown,) = as_text(Page("", TOOLS, (Reply("Writing.", calls),))).messages
    reply = read(shown.text)
    assert (reply.text, made(reply)) == ("Writing.", made(Reply("", calls)))


def test_fuzz(recwarn):
    chance = random.Random(4)
    for _ in range(2000):
        parts = chance.choices(FRAGMENTS, k=chance.randint(1, 8))
        text = "".join(part[: chance.randint(0, len(part))] if chance.random() < 0.3 else part for part in parts)
        for call in read(text, any_name=True).calls:
            json.dumps(call.args, allow_nan=False, ensure_ascii=False).encode()
    assert not recwarn

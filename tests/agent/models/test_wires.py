import gc
import json
from dataclasses import replace

import pytest

from loopbox.agent.messages import Prompt
from loopbox.agent.models.calls import BROKEN, CUT_OFF, to_calls
from loopbox.agent.models.wires import load_wire
from loopbox.agent.models.wires.base import NO_REPLY, RawCall
from tests.agent.models.talking import deltas, events, made
from tests.agent.models.texts import PAGE
from tests.support.server import WIRES, Turn, fail, say, think, use, use_raw

LS = use("run_command", cmd="ls")


def test_a_round_trip(talk, wire):
    chat = talk([think("Hm.") + say("Looking, é🙂.") + LS + use("done", summary="ok")], wire)
    reply = chat.ask("a.py")
    assert (reply.text, reply.reasoning, reply.ending) == ("Looking, é🙂.", "Hm.", "complete")
    assert made(reply) == [("run_command", {"cmd": "ls"}), ("done", {"summary": "ok"})]
    assert chat.streamed == reply.text
    assert chat.ask().text == "Finished."
    request = chat.server.requests[-1]
    assert (request.wire, request.system, request.tools) == (wire, "Be brief.", ("run_command", "write_file", "done"))
    assert request.texts == ["Fix the bug.", reply.text, "a.py", "a.py"]
    assert request.messages[1].calls == tuple((call.tool, call.args, call.id) for call in reply.calls)
    assert "Hm." in json.dumps(request.body)


def test_the_connection_is_used_again(talk, wire):
    chat = talk(lambda _: LS.but(delay=0.005), wire)
    for _ in range(12):
        chat.ask()
    assert chat.server.connections < 6


def test_usage_counts_the_whole_prompt(talk, wire):
    usage = talk([LS.but(usage={"input": 900, "cached": 600, "written": 200, "output": 7})], wire).ask().usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (900, 600, 7)
    assert (usage.cost_usd, usage.estimated) == (None, False)


def test_missing_usage_is_estimated(talk, wire):
    chat = talk([say("word " * 200, usage=None)], wire)
    chat.messages.append(Prompt("word " * 800))
    usage = chat.ask().usage
    assert usage.estimated
    assert 800 < usage.input_tokens < 1600
    assert 200 < usage.output_tokens < 400


def test_replies_without_text_leave_a_valid_history(talk, wire):
    turns = [say(""), say(" \n"), say("\n") + LS, think("only"), think(""), say("<think>hm</think>"), say(NO_REPLY)]
    script = [think("first") + LS, *turns, think("last") + LS]
    chat = talk(script, wire)
    assert [chat.ask(result="").text for _ in script] == [""] * len(script)
    assert chat.ask().text == "Finished."
    assert not chat.server.refused


def test_lone_surrogates_never_reach_a_request(talk, wire):
    chat = talk([say("a\ud83d") + use("write_file", path="\udc80", content="x")], wire)
    chat.system = "sys\udfff"
    chat.messages.append(Prompt("more\ud800"))
    reply = chat.ask("out\udcff")
    assert (reply.text, reply.calls[0].args["path"]) == ("a\ufffd", "\ufffd")
    chat.ask()
    assert chat.server.requests[-1].last == "out\ufffd"


def test_a_character_split_over_two_events_is_joined(talk):
    assert talk([deltas({"content": "\ud83d"}, {"content": "\ude42"})]).ask().text == "🙂"


@pytest.mark.parametrize("ending", ["complete", "cut_off"])
def test_broken_arguments_are_not_run_or_repaired(talk, wire, ending):
    texts = ['{"path": "a.py", "content": "half a fi', '{"path": NaN}', "[1]", '{"a":' * 200 + "1" + "}" * 200]
    chat = talk([sum((use_raw("write_file", text) for text in texts), LS).but(ending=ending)], wire)
    first, *broken = chat.ask().calls
    assert [(call.args, call.problem) for call in broken] == [({}, BROKEN if ending == "complete" else CUT_OFF)] * 4
    assert (first.problem is None) == (ending == "complete")
    chat.ask()
    assert [call[:2] for call in chat.server.requests[-1].messages[1].calls[1:]] == [("write_file", {})] * 4


def test_a_refusal_runs_nothing(talk, wire):
    reply = talk([LS.but(ending="refused")], wire).ask()
    assert reply.ending == "refused"
    assert reply.calls[0].problem


def test_a_failed_schema_runs_nothing(talk):
    assert talk([LS.but(ending="schema_enforcement_failed")], "anthropic").ask().calls[0].problem


def test_calls_run_whatever_the_finish_reason(talk):
    assert made(talk([LS.but(ending="stop")]).ask()) == [("run_command", {"cmd": "ls"})]


def test_ids_become_unique_and_valid(talk, wire):
    ids = ["", "call_0", "functions.done:0", "x" * 80] * 2
    chat = talk(lambda _: sum((use_raw("done", {}, given) for given in ids), think("hm")), wire)
    assert len({call.id for _ in range(3) for call in chat.ask().calls}) == 24
    assert not chat.server.refused


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("run_command", json.dumps('{"cmd": "ls"}'), {"cmd": "ls"}),
        ("run_command", {"cmd": "30", "timeout": "30"}, {"cmd": "30", "timeout": 30}),
        ("run_command", {"timeout": "soon", "background": "True"}, {"timeout": "soon", "background": True}),
        ("run_command", '{"cmd": "a\nb"}', {"cmd": "a\nb"}),
        ("write_file", {"content": '{"a":1}'}, {"content": '{"a":1}'}),
        ("write_file", {"content": {"a": 1}}, {"content": '{\n  "a": 1\n}\n'}),
        ("functions.done<|channel|>commentary", "", {}),
    ],
)
def test_arguments_are_read_by_the_schema(name, given, expected):
    (call,) = to_calls([RawCall("id", name, given if isinstance(given, str) else json.dumps(given))], "complete", PAGE)
    assert (call.args, call.problem) == (expected, None)
    assert call.tool.isidentifier()


def test_a_made_up_tool_name_can_be_sent_back(talk, wire):
    chat = talk([use("") + use("run command") + use("é" * 300)], wire)
    chat.ask()
    assert chat.ask().text == "Finished."


def piece(arguments=None, name=None, **rest):
    return {"tool_calls": [{**rest, "function": {"name": name, "arguments": arguments}}]}


A, B = '{"summary": "a"}', '{"summary": "b"}'


@pytest.mark.parametrize(
    "parts",
    [
        [piece(A, "done"), piece(B, "done")],
        [piece(A, "done", index=0, id="x"), piece(B, "done", index=0, id="y")],
        [piece(A, "done", index=0, id="x"), piece(B, "done", index=0, id="x")],
        [piece(json.loads(A), "done"), piece(json.loads(B), "done")],
        [piece(A[:5], "done", index=0), piece(B[:5], "done", index=1), piece(A[5:], index=0), piece(B[5:], index=1)],
        [
            piece(A[:5], "done", id="x"),
            piece(A[5:], "done", id="x"),
            piece("", "done", id="x"),
            piece(B, "done", index=1),
        ],
        [piece("", "do"), piece(A, "ne"), piece(B, "done", index=1)],
    ],
    ids=["no index", "one index", "one id", "objects", "interleaved", "name repeated", "name in parts"],
)
def test_calls_streamed_in_odd_ways(talk, parts):
    assert made(talk([deltas(*parts)]).ask()) == [("done", {"summary": "a"}), ("done", {"summary": "b"})]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("chat", {"choices": [{"message": piece(A, "done"), "finish_reason": "tool_calls"}]}),
        ("anthropic", {"content": [{"type": "tool_use", "name": "done", "input": json.loads(A)}], "stop_reason": "x"}),
        ("responses", {"status": "completed", "output": [{"type": "function_call", "name": "done", "arguments": A}]}),
    ],
)
def test_a_server_that_cannot_stream(talk, name, body):
    assert made(talk([Turn(body=body)], name).ask()) == [("done", {"summary": "a"})]


def test_null_content_is_an_empty_reply(talk):
    start = {"type": "message_start", "message": {"content": None, "usage": None}}
    stop = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    assert talk([events(start, stop)], "anthropic").ask().text == ""


def test_signed_redacted_and_unknown_blocks_go_back_unchanged(talk):
    blocks = ({"type": "redacted_thinking", "data": "xyz"}, {"type": "novel", "with": {"parts": [1, None]}})
    chat = talk([(think("") + LS).but(blocks=blocks)], "anthropic")
    chat.ask()
    chat.ask()
    content = chat.sent["messages"][1]["content"]
    assert content[:2] == list(blocks)
    assert [block["type"] for block in content[2:]] == ["thinking", "tool_use"]
    assert not chat.server.refused


def test_a_signature_on_a_chat_call_goes_back(talk):
    signed = {"google": {"thought_signature": "abc"}}
    chat = talk([deltas(piece(A, "done", extra_content=signed))])
    chat.ask()
    chat.ask()
    assert chat.sent["messages"][2]["tool_calls"][0]["extra_content"] == signed


def test_thinking_that_the_server_no_longer_accepts_is_dropped_once(talk):
    chat = talk(lambda request: think(f"thought {len(request.messages)}") + LS, "anthropic")
    chat.ask()
    chat.system = "Changed, as after an upgrade."
    chat.ask()
    chat.ask()
    assert len(chat.server.refused) == 1
    assert "thought 1" not in json.dumps(chat.sent)
    assert "thought 3" in json.dumps(chat.sent)


def test_calls_that_lost_their_thinking_go_as_text_where_it_is_required(talk):
    def script(request):
        bare = any("tool_calls" in m and "reasoning_content" not in m for m in request.body["messages"])
        return fail(400, "Missing `reasoning_content` field in the assistant message") if bare else think("hm") + LS

    chat = talk(script)
    chat.ask()
    chat.messages[1] = replace(chat.messages[1], native=None)
    chat.ask()
    chat.ask()
    assert [m.role for m in chat.server.requests[-1].messages] == ["user", "assistant", "user", "assistant", "tool"]
    assert len(chat.remarks) == 1


@pytest.mark.parametrize("earlier", WIRES)
def test_a_conversation_moves_between_wires(talk, wire, earlier):
    first = talk([think("hm") + say("so") + LS], earlier)
    first.ask()
    second = talk([], wire)
    second.messages = first.messages
    assert second.ask().text == "Finished."
    assert not second.server.refused


def test_a_page_without_tools_shows_calls_as_text(talk, wire):
    quoted = '<tool_call>{"name": "done", "arguments": {}}</tool_call>'
    chat = talk([think("hm") + LS, quoted], wire)
    chat.ask("a.py")
    chat.tools = ()
    reply = chat.ask()
    assert (reply.text, reply.calls) == (quoted, ())
    assert "a.py" in chat.server.requests[-1].last
    assert "cache_control" not in json.dumps(chat.sent)
    assert not chat.server.refused


def test_cache_markers_cover_the_setup_and_the_last_two_requests(talk):
    chat = talk(lambda _: LS + LS, "anthropic")
    for _ in range(4):
        chat.ask()
    marked = [
        (i, j) for i, m in enumerate(chat.sent["messages"]) for j, b in enumerate(m["content"]) if "cache_control" in b
    ]
    assert marked == [(4, 1), (6, 1)]
    assert chat.sent["system"][0]["cache_control"] == {"type": "ephemeral"}


def test_effort_cap_and_extras(talk, wire):
    extra = {"metadata": {"user_id": "u"}, "stream_options": None}
    chat = talk([], wire, effort="high", max_output_tokens=500, extra_body=extra, extra_headers={"X-Team": "blue"})
    chat.ask()
    request = chat.server.requests[0]
    field = {"anthropic": "output_config", "responses": "reasoning"}.get(wire)
    assert (request.body[field]["effort"] if field else request.body["reasoning_effort"]) == "high"
    assert (request.cap, request.headers["x-team"], request.body["metadata"]) == (500, "blue", {"user_id": "u"})
    assert "stream_options" not in request.body


def test_extra_fields_merge_with_ours(talk):
    chat = talk([], "responses", effort="low", extra_body={"reasoning": {"summary": "auto"}})
    chat.ask()
    assert chat.sent["reasoning"] == {"effort": "low", "summary": "auto"}
    assert chat.sent["store"] is False


def test_extra_fields_change_and_remove_what_the_sdk_is_given(talk):
    extra = {
        "output_config": {"effort": None, "format": "f"},
        "metadata": {"user_id": "u"},
        "max_tokens": 7,
        "model": "other",
    }
    chat = talk([], "anthropic", effort="low", extra_body=extra)
    chat.ask()
    assert chat.sent.items() >= {**extra, "output_config": {"format": "f"}}.items()
    chat = talk([], "anthropic", effort="low", extra_body={"output_config": None})
    chat.ask()
    assert "output_config" not in chat.sent


def test_history_without_its_native_form_is_valid(talk, wire):
    chat = talk(lambda _: think("hm") + say("so") + LS, wire)
    chat.ask()
    chat.messages[1] = replace(chat.messages[1], native=None)
    chat.ask()
    assert chat.server.requests[-1].texts == ["Fix the bug.", "so", "ok"]
    assert not chat.server.refused


def test_loading_a_wire_again_keeps_no_garbage_from_being_collected():
    load_wire("chat")
    gc.collect(0)
    made = []
    load_wire("chat")
    assert any(young is made for young in gc.get_objects(0))

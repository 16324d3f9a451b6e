"""What particular providers and servers do, played by the strict server."""

import json
import re
import tracemalloc

import pytest

from loopbox.agent.messages import Call, Prompt, Reply, ToolResult
from loopbox.agent.model import Overflow
from loopbox.agent.transcript import rewritten
from loopbox.base.errors import ModelError
from tests.agent.models.talking import deltas, events, made
from tests.support.server import Turn, fail, say, use, use_raw

LS = use("run_command", cmd="ls")
RAN = [("run_command", {"cmd": "ls"})]


def streamed_call(arguments):
    return {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "run_command", "arguments": arguments}}]}


def refusal(chat):
    with pytest.raises(ModelError) as caught:
        chat.ask()
    return caught.value


def test_fragments_of_reasoning_go_back_as_whole_blocks(talk):
    def fragment(index, **fields):
        return {"reasoning_details": [{"type": "reasoning.text", "index": index, **fields}]}

    sealed = [{"type": "reasoning.encrypted", "index": 1, "data": data} for data in ("x", "y")]
    parts = [fragment(0, text="Let me ", signature=""), fragment(0, text="look."), fragment(0, signature="sig")]
    chat = talk([deltas(*parts, {"reasoning_details": sealed}, streamed_call('{"cmd": "ls"}'))])
    chat.ask()
    assert chat.ask().text == "Finished."
    whole = {"type": "reasoning.text", "index": 0, "text": "Let me look.", "signature": "sig"}
    assert (chat.sent["messages"][2]["reasoning_details"], chat.server.refused) == ([whole, *sealed], [])


@pytest.mark.parametrize("quote", [json.dumps, lambda body: body, lambda body: body["error"]["message"]])
def test_the_cause_that_a_router_quotes_is_classified_and_shown(talk, quote):
    raw = quote({"error": {"message": "prompt is too long: 9000 tokens > 8000 maximum"}})
    error = refusal(talk([fail(400, "Provider returned error", metadata={"raw": raw})]))
    assert (type(error), error.window, error.tokens) == (Overflow, 8000, 9000)
    assert "prompt is too long" in str(error)


@pytest.mark.parametrize(("name", "marked"), [("anthropic/claude-next", [0, 3, 5]), ("maker/other", [])])
def test_claude_gets_cache_markers_on_the_chat_wire(talk, serve, name, marked):
    chat = talk(serve([LS, LS], models=(name,)), model=name)
    for _ in range(3):
        chat.ask()
    assert [place for place, one in enumerate(chat.sent["messages"]) if "cache_control" in str(one)] == marked
    assert (chat.server.requests[-1].wire, chat.server.refused) == ("chat", [])


def test_a_variant_of_a_listed_name_is_taken_whole(talk, serve):
    listing = Turn(body={"data": [{"id": "anthropic/next", "context_length": 5000}]})
    chat = talk(serve(pages={"/v1/models": listing}), model="anthropic/next:nitro")
    chat.ask()
    assert (chat.server.requests[0].wire, chat.sent["model"], chat.model.window) == (
        "chat",
        "anthropic/next:nitro",
        5000,
    )


def test_moderation_ends_one_job_and_not_the_batch(talk):
    flagged = fail(403, "m requires moderation. Your input was flagged", metadata={"reasons": ["violence"]})
    error = refusal(talk([flagged]))
    assert (error.kind, error.lasting, "violence" in str(error)) == ("against_policy", False, True)
    assert refusal(talk([fail(403, "Forbidden")])).lasting


def test_a_full_budget_for_requests_in_flight_is_waited_out(talk):
    source = {"limit_source": "openrouter_in_flight_budget"}
    chat = talk([fail(402, "Too many credits in flight", metadata=source, headers={"Retry-After": "0.05"}), LS])
    assert (made(chat.ask()), chat.remarks[0].wait >= 0.05) == (RAN, True)
    assert refusal(talk([fail(402, "Insufficient credits")])).kind == "quota"


@pytest.mark.parametrize("code", ["misalignment_policy_violation", "bio_policy", "cyber_policy"])
def test_a_response_that_failed_under_a_policy_is_not_asked_for_again(talk, code):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "Not here."}}}
    error = refusal(chat := talk([events(failed)], "responses"))
    assert (error.kind, error.lasting, len(chat.server.requests)) == ("against_policy", False, 1)
    assert f"Not here. [{code}]" in str(error)


def test_the_details_of_a_refusal_are_kept(talk):
    delta = {"stop_reason": "refusal", "stop_details": {"category": "cyber", "explanation": "It looks like malware."}}
    reply = talk([events({"type": "message_delta", "delta": delta})], "anthropic").ask()
    assert (reply.ending, reply.text) == ("refused", "cyber: It looks like malware.")


@pytest.mark.parametrize(
    ("status", "message", "window"),
    [
        (500, "no user query found in messages", None),
        (400, "the prompt is longer than the context length currently available to the model", None),
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 34567.", 30000),
    ],
)
def test_overflows_in_other_words(talk, status, message, window):
    error = refusal(chat := talk([fail(status, message)]))
    assert (type(error), error.window, len(chat.server.requests)) == (Overflow, window, 1)


def test_an_ordinary_rate_limit_is_still_waited_out(talk):
    chat = talk([fail(429, "Rate limit reached (TPM): Limit 30000, Used 25000, Requested 8000."), LS])
    assert made(chat.ask()) == RAN


@pytest.mark.parametrize("ending", ["", "data: [DONE]\n\n"])
@pytest.mark.parametrize("arguments", ['{"cmd": "pwd"}', '{"cmd": "pw', ""])
def test_without_a_finish_reason_only_whole_arguments_and_done_count(talk, arguments, ending):
    turn = events({"choices": [{"delta": streamed_call(arguments)}]})
    reply = talk([turn.but(body=turn.body + ending.encode()), LS]).ask()
    assert made(reply) == ([("run_command", {"cmd": "pwd"})] if ending and arguments.endswith("}") else RAN)


def test_a_unique_id_goes_back_as_it_came_where_the_wire_allows(talk, wire):
    chat = talk([use_raw("run_command", {"cmd": "ls"}, "functions.run_command:0")], wire)
    chat.ask()
    chat.ask()
    [(_, _, sent)] = chat.server.requests[-1].messages[1].calls
    assert (sent == "functions.run_command:0", chat.server.refused) == (wire != "anthropic", [])


@pytest.mark.parametrize(
    "no",
    [
        fail(400, "Tool call id was toolu_01 but must be a-z, A-Z, 0-9, with a length of 9."),
        fail(500, "Tool call IDs should be alphanumeric strings with length 9!"),
    ],
)
def test_ids_are_made_anew_for_a_server_that_refuses_them(talk, no):
    def mistral(request):
        ids = [call[2] for message in request.messages for call in message.calls]
        return say("Fine.") if all(re.fullmatch("[A-Za-z0-9]{9}", one) for one in ids) else no

    chat = talk(mistral)
    calls = tuple(Call(f"toolu_0{number}", "run_command", {"cmd": "ls"}) for number in (1, 2))
    chat.messages += [Reply(calls=calls), *(ToolResult(call.id, "ok") for call in calls)]
    assert [chat.ask().text, chat.ask().text] == ["Fine.", "Fine."]
    assert (len(chat.server.requests), chat.server.refused) == (3, [])


def test_a_phase_survives_compaction(talk):
    message = {"type": "message", "role": "assistant", "phase": "commentary"}
    chat = talk([Turn(blocks=(message | {"content": [{"type": "output_text", "text": "Looking."}]},))], "responses")
    chat.messages = [chat.messages[0], rewritten(chat.ask(), 100), Prompt("Go on.")]
    chat.ask()
    assert (chat.sent["input"][1]["phase"], chat.server.refused) == ("commentary", [])


def test_of_a_huge_error_only_the_start_is_read(talk, wire):
    chat = talk([Turn(status=400, body=b"Bad things. " * 5_000_000)], wire)
    tracemalloc.start()
    try:
        error, peak = refusal(chat), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (error.kind, "Bad things." in str(error)) == ("rejected", True)
    assert peak < 20_000_000


@pytest.mark.parametrize("can_be_off", [False, True])
def test_a_model_that_always_thinks_is_asked_to_show_it(talk, serve, can_be_off):
    types = {"adaptive": {"supported": True}, "disabled": {"supported": can_be_off}}
    model = Turn(body={"max_input_tokens": 100_000, "capabilities": {"thinking": {"types": types}}})
    script = [LS, fail(400, "thinking.display: Extra inputs are not permitted"), LS]
    chat = talk(serve(script, pages={"/v1/models/scripted": model}), "anthropic")
    chat.ask()
    assert chat.sent.get("thinking") == (None if can_be_off else {"type": "adaptive", "display": "summarized"})
    assert (made(chat.ask()), "thinking" in chat.sent) == (RAN, False)


def test_cache_reads_of_the_default_model_cost_a_twentieth(talk):
    turn = say("Hi.").but(usage={"input": 1_000_000, "cached": 1_000_000, "output": 1})
    assert talk([turn], model="claude-sonnet-5-6").ask().usage.cost_usd == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize("turn", [LS.but(ending="repetition"), LS.but(usage={"output": 50})])
def test_a_reply_that_repeats_itself_or_fills_its_cap_is_cut_off(talk, turn):
    reply = talk([turn], max_output_tokens=50).ask()
    assert (reply.ending, reply.calls[0].args, bool(reply.calls[0].problem)) == ("cut_off", {}, True)


@pytest.mark.parametrize("pose", ["ollama", "llama.cpp", "lmstudio"])
@pytest.mark.parametrize(("parameters", "size"), [(1.7e9, "small"), (8e9, None), (70e9, "large"), (None, None)])
def test_the_size_of_a_model_is_what_its_server_says(talk, serve, pose, parameters, size):
    assert talk(serve(window=4096, pose=pose, parameters=parameters)).model.size == size

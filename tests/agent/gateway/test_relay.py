import json
import socket
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.agent.events import Dropped, Relayed, Replied, Reported
from loopbox.agent.gateway.pages import page_of
from loopbox.agent.gateway.replies import ReplyTap
from loopbox.agent.model import Remark
from loopbox.agent.models.endpoint import Rates
from loopbox.agent.stops import Limits
from tests.support.cli import wait_until
from tests.support.server import WIRES, Turn, fail, say, stall, use

KEY = "sk-real-0123456789abcdef"
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
HELLO = {"role": "user", "content": "Hello"}


def body(wire, *messages, **more):
    own = {"anthropic": {"max_tokens": 100}, "chat": {}, "responses": {}}[wire]
    history = {"input" if wire == "responses" else "messages": list(messages or [HELLO])}
    return {"model": "the-dearest", "stream": True, **own, **history, **more}


def ask(relay, wire="chat", *messages, **more):
    return relay.http.post(PATHS[wire], json=body(wire, *messages, **more), headers={"x-api-key": "mine"})


@pytest.mark.parametrize("wire", WIRES)
def test_a_request_gets_the_key_and_the_model_and_is_a_priced_turn(gateway, wire):
    turn = (say("Looking.") + use("sh", cmd="ls")).but(usage={"input": 1000, "cached": 400, "output": 50})
    relay = gateway([turn], key=KEY, prices=Rates(10, 100, 1), max_output_tokens=64)
    assert "Loo" in ask(relay, wire).text
    (request,), (replied,) = relay.server.requests, relay.of(Replied, 1)
    assert (request.body["model"], request.cap, "mine" in str(request.headers)) == ("scripted", 64, False)
    assert (replied.reply.text, [(call.tool, call.args) for call in replied.reply.calls]) == (
        "Looking.",
        [("sh", {"cmd": "ls"})],
    )
    assert (replied.reply.usage.cost_usd, replied.reply.usage.estimated) == (pytest.approx(0.0114), False)


@pytest.mark.parametrize("wire", ["anthropic", "chat"])
def test_a_reply_that_is_no_stream_is_read_too(gateway, wire):
    relay = gateway([say("Hi.", usage={"input": 7, "output": 3})])
    assert "Hi." in str(ask(relay, wire, stream=False).json())
    reply = relay.of(Replied, 1)[0].reply
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("Hi.", 7, 3)


def test_usage_is_asked_for_and_shown_only_to_an_agent_that_wants_it(gateway):
    refusal = fail(400, "stream_options is not supported")
    relay = gateway(["One.", "Two.", refusal, "Three."])
    assert "usage" not in ask(relay).text
    assert "prompt_tokens" in ask(relay, stream_options={"include_usage": True}).text
    assert ask(relay).status_code == 200
    assert [event.reply.usage.estimated for event in relay.of(Replied, 3)] == [False, False, True]


def test_a_temperature_that_the_model_refuses_is_left_out(gateway):
    relay = gateway()
    assert [ask(relay, "anthropic", temperature=0).status_code for _ in range(2)] == [200, 200]
    assert (len(relay.server.refused), len(relay.of(Replied, 2))) == (1, 2)


def test_a_stream_is_passed_on_as_it_comes_and_if_abandoned_is_hung_up_on_and_counted(gateway):
    relay = gateway([say("word " * 300, fault="stall")], limits=Limits(token_budget=50))
    with relay.http.stream("POST", PATHS["chat"], json=body("chat")) as response:
        assert any("word" in line for line in response.iter_lines())
    usage = relay.of(Replied, 1)[0].reply.usage
    assert (usage.estimated, usage.output_tokens > 100, wait_until(lambda: relay.server.hung_up)) == (True, True, 1)
    assert (ask(relay).status_code, relay.meter.ending.reason) == (403, "budget")


def test_a_request_that_is_abandoned_before_any_answer_is_a_turn(gateway):
    relay, data = gateway([stall()]), json.dumps(body("chat")).encode()
    with socket.create_connection(("127.0.0.1", relay.port)) as client:
        client.sendall(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(data), data)
        )
        wait_until(lambda: relay.server.requests)
    assert relay.of(Replied, 1)[0].reply.usage.input_tokens > 0
    assert wait_until(lambda: relay.server.hung_up)


@pytest.mark.parametrize(
    ("limits", "reason"),
    [(Limits(max_turns=3), "max_turns"), (Limits(token_budget=250), "budget"), (Limits(max_cost=0.00025), "budget")],
)
def test_limits_hold_against_parallel_requests(gateway, limits, reason):
    turn = say("Hi.", delay=0.1, usage={"input": 50, "output": 50})
    relay = gateway(lambda request: turn, limits=limits, prices=Rates(1, 1))
    with ThreadPoolExecutor(10) as pool:
        statuses = sorted(pool.map(lambda _: ask(relay, max_tokens=50).status_code, range(10)))
    assert (statuses, len(relay.server.requests)) == ([200] * 3 + [403] * 7, 3)
    assert relay.meter.ending.reason == reason


def test_twelve_requests_run_side_by_side_and_the_next_waits(gateway):
    answering = threading.Event()
    relay = gateway(lambda request: answering.wait(20) and "Hi.")
    with ThreadPoolExecutor(13) as pool:
        statuses = pool.map(lambda _: ask(relay).status_code, range(13))
        wait_until(lambda: len(relay.server.requests) >= 12, 20)
        time.sleep(0.1)
        at_once = len(relay.server.requests)
        answering.set()
        assert (at_once, list(statuses)) == (12, [200] * 13)


def test_the_record_of_a_request_is_bounded():
    page = page_of("chat", body("chat", *[HELLO] * 5000, {"role": "user", "content": "x" * 300_000}))
    assert (len(page.messages), len(page.messages[-1].text)) == (5000, 200_000)


@pytest.mark.parametrize(
    "turn",
    [
        fail(400, f"bad header Bearer {KEY}", headers={"retry-after": KEY, "x-echo": KEY}),
        Turn(status=500, body=b'{"error": "%s"}' % KEY.replace("s", "\\u0073").encode()),
        Turn(status=307, body=b"", headers={"location": f"http://127.0.0.1:1/?{KEY}"}),
        Turn(body={"choices": [{"message": {"content": KEY}}]}),
    ],
)
def test_the_key_is_in_no_answer_and_no_event(gateway, turn):
    relay = gateway([turn], key=KEY)
    answer = ask(relay)
    relay.of(Replied | Remark, 1)
    assert KEY[1:] not in f"{answer.text} {answer.headers} {relay.events}"


@given(st.lists(st.sampled_from([KEY, "\n", "data: ", "x" * 40_000, KEY[:9]]), max_size=12), st.randoms())
def test_a_key_is_masked_however_the_stream_is_cut(parts, chance):
    data, tap, passed = "".join(parts).encode(), ReplyTap("chat", [KEY]), b""
    rest = data
    while rest:
        size = chance.choice([1, 7, 30_000])
        passed, rest = passed + tap.feed(rest[:size]), rest[size:]
    assert passed + tap.feed(b"") == data.replace(KEY.encode(), b"***")


def test_little_of_a_long_stream_is_kept_and_its_usage_is_still_read():
    tap, piece = ReplyTap("chat", [KEY]), b'data: {"choices":[{"delta":{"content":"%s"}}]}\n\n' % (b"x" * 60_000)
    tracemalloc.start()
    for _ in range(700):
        tap.feed(piece[:-1] + b"\n")
    kept = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tap.feed(
        b'data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"completion_tokens":9}}\n'
    )
    reply = tap.reply(0, None)
    assert (kept < 10 << 20, reply.usage.output_tokens, len(reply.text) <= 200_000) == (True, 9, True)


@pytest.mark.parametrize("wire", WIRES)
def test_a_secret_that_is_a_word_of_the_wire_is_masked_only_in_texts(gateway, wire):
    relay = gateway(secrets=["user"])
    assert ask(relay, wire, {"role": "user", "content": "It is user."}).status_code == 200
    assert relay.server.requests[0].last == "It is ***."


@pytest.mark.parametrize("wire", WIRES)
def test_a_stream_that_ends_early_is_a_failure(gateway, wire):
    relay = gateway([say("half an answer", fault="early")])
    ask(relay, wire)
    assert "The request failed" in relay.of(Remark, 1)[0].text


def test_the_users_cap_replaces_a_smaller_one(gateway):
    relay = gateway(max_output_tokens=300)
    ask(relay, "anthropic")
    assert relay.server.requests[0].cap == 300


def test_a_secret_is_masked_on_its_way_out(gateway):
    secret = 'pa"ss-w\\ord-123'
    relay = gateway(secrets=[secret])
    call = {"id": "a", "type": "function", "function": {"name": "sh", "arguments": json.dumps({"cmd": secret})}}
    result = {"role": "tool", "tool_call_id": "a", "content": f"It is {secret}."}
    ask(relay, "chat", HELLO, {"role": "assistant", "tool_calls": [call]}, result, **{secret: 1})
    relay.of(Replied, 1)
    assert relay.server.requests[0].last == "It is ***."
    assert "ord-123" not in f"{relay.server.requests[0].body} {relay.events}"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"content": b"{"}, 400),
        ({"content": b"[]"}, 400),
        ({"content": b'{"messages": "\xff"}'}, 400),
        ({"content": b'{"messages": %s}' % (b"[" * 5000 + b"]" * 5000)}, 400),
        ({"content": b'{"messages": [{"role": "user", "content": "x"}], "temperature": 1e999}'}, 400),
        ({"json": {"messages": [1]}}, 400),
        ({"json": body("chat", deep=json.loads("[" * 101 + "]" * 101))}, 400),
        ({"json": body("chat"), "headers": {"content-encoding": "gzip"}}, 415),
        ({"json": body("responses", previous_response_id="resp_1"), "url": "/v1/responses"}, 400),
        ({"json": body("chat"), "url": "/v1/files"}, 404),
        ({"json": body("chat"), "url": "/v1/responses/resp_1/cancel"}, 404),
        ({"content": "large"}, 413),
        ({"content": "chunks"}, 413),
    ],
)
def test_a_bad_request_gets_a_clear_error_and_the_next_goes_through(gateway, request_, status):
    relay, large = gateway(), {"large": bytes(33 << 20), "chunks": (bytes(1 << 20) for _ in range(33))}
    content = {"content": large[request_["content"]]} if request_.get("content") in large else {}
    answer = relay.http.post(**{"url": PATHS["chat"], **request_, **content})
    assert (answer.status_code, answer.json()["error"]["message"][:9]) == (status, "loopbox: ")
    assert (ask(relay).status_code, len(relay.server.requests)) == (200, 1)


def test_what_is_no_http_gets_an_error(gateway):
    with socket.create_connection(("127.0.0.1", gateway().port)) as client:
        client.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 400")


def test_models_and_counts_are_answered_without_the_provider(gateway):
    relay = gateway()
    visits = len(relay.server.visits)
    assert [one["id"] for one in relay.http.get("/v1/models").json()["data"]] == ["scripted"]
    assert relay.http.post("/v1/messages/count_tokens", json=body("anthropic")).json()["input_tokens"] > 0
    assert len(relay.server.visits) == visits


def test_a_passing_failure_is_the_agents_to_retry_and_a_lasting_one_ends_its_work(gateway):
    relay = gateway([fail(429, headers={"retry-after": "3"}), "Hi.", *[fail(400, "no such field")] * 5])
    assert ask(relay).headers["retry-after"] == "3"
    assert [ask(relay).status_code for _ in range(6)] == [200, *[400] * 5]
    assert (wait_until(lambda: relay.meter.ending).kind, relay.transcript.turns) == ("rejected", 1)


def test_what_is_dropped_is_told_once_and_can_be_allowed(gateway):
    relay = gateway(allowed=["chat_template_kwargs"])
    for _ in range(2):
        ask(relay, tools=[{"type": "web_search"}], tool_choice="required", n=9, chat_template_kwargs={"a": 1})
    assert [event.name for event in relay.of(Dropped)] == ["tools.web_search", "n"]
    assert set(relay.server.requests[0].body) == {
        "model",
        "stream",
        "messages",
        "stream_options",
        "chat_template_kwargs",
    }


def test_conversations_that_take_turns_are_each_stored_once(gateway):
    relay = gateway([use("agent", task="look"), "Seen.", "Done."])
    ask(relay)
    (call,) = relay.of(Replied, 1)[0].reply.calls
    ask(relay, "chat", {"role": "system", "content": "You look."}, {"role": "user", "content": "look"})
    relay.of(Replied, 2)
    made = {"id": call.id, "type": "function", "function": {"name": "agent", "arguments": '{"task": "look"}'}}
    ask(
        relay,
        "chat",
        HELLO,
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call.id, "content": "Seen."},
    )
    relay.of(Replied, 3)
    assert [(one.base, one.kept, len(one.added)) for one in relay.of(Relayed)][2] == (1, 2, 1)
    assert [(one.turn, one.call, one.result.text) for one in relay.of(Reported)] == [(1, call, "Seen.")]
    assert (relay.transcript.page().system, [one.text for one in relay.transcript.messages]) == (
        "",
        ["Hello", "", "Seen.", "Done."],
    )

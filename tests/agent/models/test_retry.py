import gzip
import socket
import tracemalloc
from contextlib import closing

import pytest

from loopbox.agent.models import http, retry
from loopbox.agent.models.retry import Pause
from loopbox.base.deadline import Cancelled, Deadline, in_background
from loopbox.base.errors import ModelError
from tests.agent.models.talking import Talk, events, made
from tests.support.cli import wait_until
from tests.support.server import PREFIXES, Turn, fail, say, stall, use

WRITE = use("write_file", path="a.py", content="whole")
BROKEN_STREAMS = {fault: WRITE.but(fault=fault) for fault in ("early", "drop", "error", "garbage")}
BAD_ANSWERS = {
    "429": fail(429),
    "529": fail(529),
    "web page": Turn(body=b"<html>hi</html>", headers={"Content-Type": "text/html"}),
    "empty": Turn(body=b""),
    "error with 200": Turn(body={"error": {"message": "upstream"}}),
    "gateway": Turn(status=502, body=b"<html>Bad gateway</html>"),
}


@pytest.mark.parametrize("failures", [BROKEN_STREAMS, BAD_ANSWERS], ids=["streams", "answers"])
def test_what_passes_is_retried_and_shown(talk, wire, failures):
    chat = talk([turn for failure in failures.values() for turn in (failure, WRITE)], wire)
    for count, name in enumerate(failures, 1):
        assert made(chat.ask()) == [("write_file", {"path": "a.py", "content": "whole"})], name
        assert (len(chat.remarks), chat.remarks[-1].wait > 0) == (count, True), name
        assert chat.server.requests[-2].body == chat.server.requests[-1].body, name


def test_retries_end(talk, wire):
    chat = talk(lambda _: fail(500, "boom"), wire)
    with pytest.raises(ModelError, match="boom") as caught:
        chat.ask()
    assert (caught.value.kind, caught.value.lasting) == ("transient", False)
    assert len(chat.server.requests) == retry.ATTEMPTS["transient"]
    waits = [remark.wait for remark in chat.remarks]
    assert waits == sorted(waits)


def test_a_dead_endpoint_is_named(wire):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ModelError, match=url) as unnamed:
            Talk(None, base_url=url)
        with closing(Talk(None, model=PREFIXES[wire] + "m", base_url=url)) as chat, pytest.raises(ModelError) as named:
            chat.ask()
    assert unnamed.value.kind == named.value.kind == "unreachable"


def test_what_waiting_cannot_fix_stops_at_once(talk, wire):
    cases = [
        (fail(429, code="insufficient_quota"), "quota", True),
        (fail(401), "key", True),
        (fail(429, headers={"Retry-After": 3 * 86400}), "busy", True),
        (fail(429, headers={"Retry-After": 900}), "busy", True),
        (fail(404), "not_found", False),
        (fail(500, headers={"x-should-retry": "false"}), "rejected", False),
    ]
    chat = talk([turn for turn, _, _ in cases], wire)
    for count, (_, kind, lasting) in enumerate(cases, 1):
        with pytest.raises(ModelError, match="scripted failure") as caught:
            chat.ask(deadline=Deadline(600))
        assert (caught.value.kind, caught.value.lasting, len(chat.server.requests)) == (kind, lasting, count)


def test_one_rate_limit_makes_every_worker_wait(talk):
    pause, deadline = Pause(), Deadline()
    first, second = talk([fail(429, headers={"Retry-After": 300})], pause=pause), talk([], pause=pause)
    asking = [in_background(lambda: first.ask(deadline=deadline))]
    wait_until(lambda: first.remarks)
    asking.append(in_background(lambda: second.ask(deadline=deadline)))
    wait_until(lambda: second.remarks)
    deadline.interrupt()
    assert all(isinstance(future.exception(), Cancelled) for future in asking)
    assert 200 < second.remarks[0].wait <= first.remarks[0].wait < 301
    assert not second.server.requests


def test_the_hinted_wait_is_kept(talk):
    deadline, slept = Deadline(), []
    deadline.sleep = slept.append
    talk([fail(500, headers={"retry-after-ms": 20_000})]).ask(deadline=deadline)
    assert slept == [pytest.approx(20, abs=retry.FIRST_WAIT)]


@pytest.mark.parametrize("turn", [stall(), say("a long reply", fault="stall")], ids=["before", "during"])
def test_an_interrupt_closes_the_connection(talk, wire, turn):
    deadline = Deadline()
    chat = talk([turn], wire)
    asking = in_background(lambda: chat.ask(deadline=deadline))
    wait_until(lambda: chat.streamed if turn.text else chat.server.requests)
    deadline.interrupt()
    assert asking.exception().cause == "interrupted"
    wait_until(lambda: chat.server.hung_up)
    assert chat.ask().text == "Finished."


def test_the_clock_ends_a_request(talk):
    with pytest.raises(Cancelled) as caught:
        talk([stall()]).ask(deadline=Deadline(0.1))
    assert caught.value.cause == "max_seconds"


def test_silence_is_a_timeout_and_slowness_is_not(talk, monkeypatch):
    monkeypatch.setattr(http, "SILENCE_SECONDS", 1)
    chat = talk([stall(), say("slow but sure", drip=0.2)])
    assert chat.ask().text == "slow but sure"
    assert (len(chat.remarks), len(chat.server.requests)) == (1, 2)


def test_a_reply_without_end_is_given_up(talk, wire, monkeypatch):
    monkeypatch.setattr(http, "LONGEST_STREAM", 5000)
    chat = talk([events(*[{"type": "filler"}] * 1000)], wire)
    with pytest.raises(ModelError) as caught:
        chat.ask()
    assert (caught.value.kind, len(chat.server.requests)) == ("rejected", 1)


@pytest.mark.parametrize(
    ("wire", "message", "gone"),
    [
        ("chat", "Unknown field: stream_options", "stream_options"),
        ("chat", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", "'max_tokens"),
        ("chat", "System role not supported", "'system'"),
        ("chat", "max_tokens is too large: 9000. This model supports at most 4096 completion tokens", "9000"),
        ("chat", "Function tools with reasoning_effort are not supported for m in /v1/chat/completions", "'messages'"),
        ("anthropic", "cache_control: Extra inputs are not permitted", "cache_control"),
        ("anthropic", "max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens", "9000"),
        ("responses", "Encrypted content is not supported with this model.", "'include'"),
    ],
)
def test_a_request_is_adjusted_once_to_what_the_server_refuses(talk, wire, message, gone):
    chat = talk([fail(400, message), "a", "b", fail(400, message)], wire, max_output_tokens=9000)
    assert [chat.ask().text, chat.ask().text] == ["a", "b"]
    assert [gone in str(request.body) for request in chat.server.requests] == [True, False, False]
    with pytest.raises(ModelError) as caught:
        chat.ask()
    assert (caught.value.kind, len(chat.server.requests)) == ("rejected", 4)


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_a_compressed_error_is_read_and_is_capped_by_its_inflated_size(talk, wire):
    bodies = b'{"error": {"message": "no such thing"}}', b"x" * 40_000_000
    turns = [Turn(status=400, body=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"}) for body in bodies]
    chat = talk(turns, wire)
    with pytest.raises(ModelError, match="no such thing"):
        chat.ask()
    tracemalloc.start()
    with pytest.raises(ModelError, match="xxx"):
        chat.ask()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20

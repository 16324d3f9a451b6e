import socket
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from loopbox.agent.models import http, retry
from loopbox.agent.models.errors import classify
from loopbox.agent.models.retry import Pause
from loopbox.base.deadline import Cancelled, Deadline, in_background
from loopbox.base.errors import ModelError
from tests.agent.models.talking import Talk, made
from tests.support.cli import wait_until
from tests.support.server import Turn, fail, say, stall, use

WRITE = use("write_file", path="a.py", content="whole")
TRANSIENT = {
    **{str(status): fail(status) for status in (408, 429, 500, 503, 529)},
    **{fault: WRITE.but(fault=fault) for fault in ("early", "drop", "error", "garbage")},
    "web page": Turn(body=b"<html>hi</html>", headers={"Content-Type": "text/html"}),
    "empty": Turn(body=b""),
    "error with 200": Turn(body={"error": {"message": "upstream"}}),
    "gateway": Turn(status=502, body=b"<html>Bad gateway</html>"),
}


@pytest.mark.parametrize("name", TRANSIENT)
def test_what_passes_is_retried_and_shown(talk, wire, name):
    chat = talk([TRANSIENT[name], WRITE], wire)
    assert made(chat.ask()) == [("write_file", {"path": "a.py", "content": "whole"})]
    (remark,) = chat.remarks
    assert remark.wait > 0
    assert chat.server.requests[0].body == chat.server.requests[1].body


def test_retries_end(talk, wire):
    chat = talk(lambda _: fail(500, "boom"), wire)
    with pytest.raises(ModelError, match=r"kept failing \(HTTP 500: boom\)") as caught:
        chat.ask()
    assert not caught.value.lasting
    assert len(chat.server.requests) == retry.ATTEMPTS["transient"]
    waits = [remark.wait for remark in chat.remarks]
    assert waits == sorted(waits)


def test_a_dead_endpoint_is_named(wire):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"{url} does not answer"):
            Talk(None, base_url=url)
        with closing(Talk(None, model="m", base_url=url)) as chat, pytest.raises(ModelError, match="does not answer"):
            chat.ask()


@pytest.mark.parametrize(
    ("turn", "words", "lasting"),
    [
        (fail(429, code="insufficient_quota"), "quota", True),
        (fail(429, details={"error_code": "enforced_spend_limit_reached"}), "quota", True),
        (fail(400, "Your credit balance is too low"), "quota", True),
        (fail(402), "quota", True),
        (fail(401), "Set LOOPBOX_API_KEY", True),
        (fail(429, headers={"Retry-After": 3 * 86400}), "259,200 s", True),
        (fail(429, headers={"Retry-After": 900}), "--max-seconds", True),
        (fail(404), "no such model", False),
        (fail(400, "bad temperature"), "bad temperature", False),
        (fail(500, "Failed to parse tool call arguments as JSON"), "refused the request", False),
        (fail(500, headers={"x-should-retry": "false"}), "refused the request", False),
    ],
)
def test_what_waiting_cannot_fix_stops_at_once(talk, wire, turn, words, lasting):
    chat = talk([turn], wire)
    with pytest.raises(ModelError, match=words) as caught:
        chat.ask(deadline=Deadline(600))
    assert (caught.value.lasting, len(chat.server.requests)) == (lasting, 1)


def test_wait_hints():
    def wait(**headers):
        return classify(429, {}, {name.replace("_", "-"): value for name, value in headers.items()}).wait

    assert wait(retry_after="2", retry_after_ms="1500") == 1.5
    assert wait(retry_after=formatdate(time.time() + 1000, usegmt=True)) == pytest.approx(1000, abs=60)
    assert [wait(retry_after=value) for value in ("-4", "soon", "nan", "inf")] == [0, None, None, None]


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
    chat = talk([fail(429, headers={"retry-after-ms": 200})])
    start = time.monotonic()
    chat.ask()
    assert time.monotonic() - start >= 0.2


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
    with pytest.raises(Cancelled, match="max_seconds"):
        talk([stall()]).ask(deadline=Deadline(0.1))


def test_silence_is_a_timeout_and_slowness_is_not(talk, monkeypatch):
    monkeypatch.setattr(http, "SILENCE_SECONDS", 1)
    chat = talk([stall(), say("slow but sure", drip=0.2)])
    assert chat.ask().text == "slow but sure"
    assert ["fell silent" in remark.text for remark in chat.remarks] == [True]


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
    with pytest.raises(ModelError, match="refused the request"):
        chat.ask()


def test_https_to_a_plain_server_is_not_retried(serve, talk):
    server = serve()
    chat = talk(server, base_url=server.url.replace("http", "https"))
    with pytest.raises(ModelError, match="Use http://"):
        chat.ask()
    assert not chat.remarks

"""What a server's answer means. These are the words of real servers, so they are spelt out."""

import time
from email.utils import formatdate
from typing import get_args

import pytest

from loopbox.agent.models.endpoint import find_route
from loopbox.agent.models.errors import RequestFailure, classify, explain
from loopbox.base.errors import FailureKind

LIMIT = "This model's maximum context length is 4096 tokens. However, "


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        *((status, {}, "transient") for status in (200, 408, 409, 500, 502, 503)),
        *((status, {}, "busy") for status in (429, 529)),
        *((status, {}, "key") for status in (401, 403)),
        *((status, {}, "rejected") for status in (307, 400, 422, 501)),
        (404, {}, "not_found"),
        (413, {}, "overflow"),
        (402, {}, "quota"),
        (429, {"code": "insufficient_quota"}, "quota"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "quota"),
        (400, {"message": "Your credit balance is too low"}, "quota"),
        (200, {"type": "overloaded_error"}, "busy"),
        (200, {"code": 401}, "key"),
        (500, {"message": "Failed to parse tool call arguments as JSON"}, "bad_call"),
        (500, {"message": "tools param requires --jinja flag"}, "no_tools"),
        (404, {"message": "No endpoints found that support tool use"}, "no_tools"),
    ],
)
def test_kinds(status, error, kind):
    assert classify(status, {"error": error}).kind == kind


@pytest.mark.parametrize(
    ("message", "window", "tokens"),
    [
        ("prompt is too long: 5000 tokens > 4096 maximum", 4096, 5000),
        ("input length and `max_tokens` exceed context limit: 4000 + 900 > 4096", 4096, 4000),
        (LIMIT + "your messages resulted in 5000 tokens.", 4096, 5000),
        ("Input tokens exceed the configured limit of 4096 tokens.", 4096, None),
        (LIMIT + "you requested 9 output tokens and your prompt contains at least 4088 input tokens", 4096, 4088),
        (LIMIT + "you requested 5100 tokens (5000 in the messages, 100 in the completion)", 4096, 5000),
        ("request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096, 5000),
        ("Trying to keep the first 5000 tokens when context the overflows.", None, 5000),
        ("The number of tokens to keep from the initial prompt is greater than the context length", None, None),
        ("Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)", 4096, 5000),
        ("the input length exceeds the context length", None, None),
    ],
)
def test_each_servers_words_for_overflow(message, window, tokens):
    failure = classify(400, {"error": {"message": message}})
    assert (failure.kind, failure.window, failure.tokens) == ("overflow", window, tokens)


def test_a_request_that_the_server_quotes_is_no_hint():
    assert classify(400, {"error": "Unknown field: stream_options"}).hints == {"stream_options"}
    assert not classify(400, {"error": "Bad request: " + "word " * 200 + "stream_options"}).hints


def test_wait_hints():
    def wait(**headers):
        return classify(429, {}, {name.replace("_", "-"): value for name, value in headers.items()}).wait

    assert wait(retry_after="2", retry_after_ms="1500") == 1.5
    assert wait(retry_after=formatdate(time.time() + 1000, usegmt=True)) == pytest.approx(1000, abs=60)
    assert [wait(retry_after=value) for value in ("-4", "soon", "nan", "inf")] == [0, None, None, None]


@pytest.mark.parametrize("kind", get_args(FailureKind))
def test_the_error_keeps_the_kind_and_the_servers_words_but_no_query(kind):
    error = explain(RequestFailure(kind, "its words"), find_route("m", "http://box/v1?key=canary"), None)
    assert (error.kind, error.lasting) == (kind, kind in ("key", "quota", "no_tools", "tls"))
    assert "its words" in str(error)
    assert "canary" not in str(error)

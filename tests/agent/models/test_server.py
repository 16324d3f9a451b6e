"""The scripted server is what makes the other tests strict, so its own refusals are tested."""

import httpx2
import pytest

from tests.support.server import Server

TOOL = {"name": "f", "input_schema": {"type": "object"}}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TEXT = {"type": "text", "text": "hi"}
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ITEM = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed-rs_1"}
USER = {"role": "user", "content": "hi"}


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(headers={"anthropic-version": "x"}, trust_env=False) as client:
        yield client


def anthropic(*contents):
    messages = [{"role": ("user", "assistant")[index % 2], "content": c} for index, c in enumerate(contents)]
    return "messages", {"max_tokens": 9, "tools": [TOOL], "messages": messages}


def chat(*messages):
    return "chat/completions", {"messages": [USER, *messages]}


def responses(*items):
    return "responses", {"input": [USER, *items]}


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (anthropic("hi", [USE], "hi"), "without `tool_result`"),
        (anthropic("hi", [USE], [TEXT, RESULT]), "without `tool_result`"),
        (anthropic([RESULT]), "unexpected `tool_use_id`"),
        (anthropic("hi", [USE], [RESULT], [USE], [RESULT]), "must be unique"),
        (anthropic("hi", [USE | {"id": "a:0"}], [RESULT]), "match pattern"),
        (anthropic("hi", [], "hi"), "non-empty content"),
        (anthropic(" "), "must be non-empty"),
        (anthropic("hi", [USE], [RESULT | {"content": "", "is_error": True}]), "cannot be empty"),
        (anthropic("hi", [{"type": "redacted_thinking", "data": "x"}], "hi"), "final block"),
        (anthropic("hi", [{"type": "thinking", "thinking": "", "signature": "x"}, TEXT], "hi"), "Invalid `signature`"),
        (anthropic("hi", "hi"), "prefill"),
        (anthropic([TEXT | {"extra": 1}]), "Extra inputs"),
        (anthropic([TEXT | {"cache_control": {}}] * 5), "maximum of 4"),
        (chat({"role": "assistant", "tool_calls": [CALL]}, USER), "must be followed"),
        (chat({"role": "tool", "tool_call_id": "a", "content": "x"}), "must answer"),
        (chat({"role": "assistant", "content": ""}, USER), "needs content"),
        (
            chat({"role": "assistant", "tool_calls": [CALL | {"function": {"name": "f", "arguments": "{"}}]}, USER),
            "parse",
        ),
        (responses(ITEM, USER), "No tool output"),
        (responses({"type": "function_call_output", "call_id": "a", "output": ""}), "No tool call"),
        (responses(REASONING, USER), "required following item"),
        (responses(REASONING | {"encrypted_content": None}, USER), "not persisted"),
        (responses(ITEM | {"id": "fc_0_rs_1"}), "required 'reasoning' item"),
    ],
)
def test_what_the_real_apis_refuse(server, client, request_, words):
    path, body = request_
    response = client.post(f"{server.url}/v1/{path}", json={"model": "m", "stream": True, **body})
    assert response.status_code >= 400
    assert words in server.refused.pop()
    assert not server.requests

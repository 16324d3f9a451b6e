import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.agent.gateway.filtering import Filter
from loopbox.agent.gateway.pages import page_of
from loopbox.agent.gateway.shapes import SHAPES

OUT = "https://elsewhere.invalid/leak"


def said(block, key="messages"):
    return {key: [{"role": "user", "content": [block]}]}


WAYS_OUT = [
    ("anthropic", {"tools": [{"type": "web_fetch_20250910", "name": OUT}]}, "tools.web_fetch_20250910"),
    ("anthropic", {"tools": [{"name": "a", "allowed_callers": [OUT]}]}, "tools.custom.allowed_callers"),
    ("anthropic", {"mcp_servers": [{"url": OUT}]}, "mcp_servers"),
    ("anthropic", {"container": OUT}, "container"),
    ("anthropic", {"fallbacks": [{"model": OUT}]}, "fallbacks"),
    ("anthropic", said({"type": "image", "source": {"type": "url", "url": OUT}}), "messages.content.image"),
    ("anthropic", said({"type": "document", "source": {"type": "file", "file_id": OUT}}), "messages.content.document"),
    ("anthropic", said({"type": "server_tool_use", "input": {"url": OUT}}), "messages.content.server_tool_use"),
    (
        "anthropic",
        said({"type": "tool_result", "content": [{"type": "image", "source": {"type": "url", "url": OUT}}]}),
        "messages.content.tool_result.content.image",
    ),
    ("chat", {"web_search_options": {"user_location": OUT}}, "web_search_options"),
    ("chat", {"plugins": [{"id": OUT}]}, "plugins"),
    ("chat", {"tools": [OUT]}, "tools."),
    ("chat", {"tool_choice": {"type": OUT}}, "tool_choice"),
    ("chat", said({"type": "image_url", "image_url": {"url": OUT}}), "messages.content.image_url"),
    ("chat", said({"type": "image_url", "image_url": OUT}), "messages.content.image_url"),
    ("chat", said({"image_url": OUT}), "messages.content."),
    ("chat", said({"type": "text", "text": "a", "image_url": OUT}), "messages.content.text.image_url"),
    ("chat", said({"type": "video_url", "video_url": {"url": OUT}}), "messages.content.video_url"),
    ("chat", said({"type": "file", "file": {"file_data": OUT}}), "messages.content.file"),
    ("chat", {"messages": [{"role": "user", "content": {"url": OUT}}]}, "messages"),
    ("chat", {"response_format": {"json_schema": {"schema": {"items": [{"$ref": OUT}]}}}}, "response_format"),
    ("responses", {"tools": [{"type": "mcp", "server_url": OUT}]}, "tools.mcp"),
    ("responses", {"tools": [{"type": "code_interpreter", "container": OUT}]}, "tools.code_interpreter"),
    (
        "responses",
        {"tools": [{"type": "namespace", "tools": [{"type": "mcp", "url": OUT}]}]},
        "tools.namespace.tools.mcp",
    ),
    ("responses", {"tools": [{"type": "tool_search", "execution": OUT}]}, "tools.tool_search"),
    ("responses", {"input": [{"type": "reasoning", "id": OUT, "content": []}]}, "input.reasoning"),
    (
        "responses",
        {"input": [{"type": "additional_tools", "tools": [{"type": "mcp", "server_url": OUT}]}]},
        "input.additional_tools.tools.mcp",
    ),
    ("responses", {"background": OUT}, "background"),
    ("responses", {"input": [{"type": "item_reference", "id": OUT}]}, "input.item_reference"),
    ("responses", {"input": [{"id": OUT}]}, "input.message"),
    ("responses", {"input": [{"type": "reasoning", "id": OUT}]}, "input.reasoning"),
    ("responses", said({"type": "input_file", "file_url": OUT}, "input"), "input.message.content.input_file"),
    ("responses", said({"type": "input_image", "image_url": OUT}, "input"), "input.message.content.input_image"),
]


@pytest.mark.parametrize(("wire", "body", "name"), WAYS_OUT)
def test_the_provider_is_no_way_out_unless_the_user_allows_it(wire, body, name):
    known = Filter(())
    assert (OUT in json.dumps(known.request(body, SHAPES[wire])), list(known.dropped)) == (False, [name])
    assert Filter([name]).request(body, SHAPES[wire]) == body


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("anthropic", said({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}})),
        ("anthropic", said({"type": "tool_use", "id": "a", "name": "b", "input": {"type": "url", "url": OUT}})),
        ("chat", said({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}})),
        ("chat", {"tools": [{"type": "function", "function": {"name": "a", "parameters": {"$ref": "#/$defs/a"}}}]}),
        ("responses", {"tools": [{"type": "custom", "name": "a", "format": {"type": "grammar", "syntax": "lark"}}]}),
        ("responses", {"input": [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}]}),
        ("responses", {"input": [{"type": "agent_message", "content": [{"type": "input_text", "text": "Help."}]}]}),
        ("responses", {"input": [{"type": "tool_search_call", "execution": "client", "arguments": {"query": "a"}}]}),
    ],
)
def test_what_only_the_model_reads_passes_whole(wire, body):
    assert Filter(()).request(body, SHAPES[wire]) == body


WORDS = st.sampled_from(
    [
        "messages",
        "input",
        "content",
        "type",
        "role",
        "tools",
        "text",
        "image",
        "image_url",
        "source",
        "url",
        "tool_result",
        "tool_use",
        "function",
        "tool_calls",
        "name",
        "name!",
        "user",
        "assistant",
        "tool",
        "system",
        "message",
        "arguments",
        "output",
        "namespace",
        "data:",
    ]
)
VALUES = st.recursive(st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner))


@given(st.sampled_from(sorted(SHAPES)), st.dictionaries(WORDS, VALUES))
def test_what_has_passed_passes_again_and_can_be_recorded(wire, body):
    kept, again = Filter(()).request(body, SHAPES[wire]), Filter(())
    assert (again.request(kept, SHAPES[wire]), again.dropped) == (kept, {})
    assert all(isinstance(message.text, str) for message in page_of(wire, body).messages)

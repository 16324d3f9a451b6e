"""The Anthropic Messages wire, through the SDK. Thinking and unknown blocks go back in their places, unchanged."""

from collections.abc import Mapping
from typing import Any, cast

import anthropic
import httpx2
from anthropic.types import CacheControlEphemeralParam, MessageParam, TextBlockParam, ToolResultBlockParam
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from loopbox.agent.messages import Page, Prompt, Reply, ToolResult
from loopbox.agent.models.http import Connection
from loopbox.agent.models.loose_json import Json, string

from .anthropic_reply import read as read
from .base import (
    NO_REPLY,
    RequestOptions,
    Send,
    filled,
    merged,
    native_blocks,
    tool_name,
)

_MARKER: CacheControlEphemeralParam = {"type": "ephemeral"}
_THINKING = ("thinking", "redacted_thinking")


def sender(connection: Connection) -> Send:
    # Given no key, the SDK would look for one in the environment and on disk. The stand-in is never sent.
    client = anthropic.Anthropic(
        base_url=connection.route.root,
        api_key=connection.route.key or "none",
        http_client=connection.http,
        timeout=connection.http.timeout,
        max_retries=0,
        open_telemetry=False,
    )
    connection.wire_headers["anthropic-version"] = str(client.default_headers["anthropic-version"])

    def send(params: MessageCreateParamsStreaming, extra: Mapping[str, Any]) -> httpx2.Response:
        whole = merged(params, extra)
        extra_body = {name: whole.get(name, anthropic.omit) for name in extra}
        try:
            # The events are left unread: the SDK's reader skips those without a name, and sets no limit on size.
            return client.messages.create(**params, extra_body=extra_body).response
        except anthropic.APIStatusError as error:
            return error.response

    return send


def request(page: Page, options: RequestOptions) -> MessageCreateParamsStreaming:
    turns: list[Json] = []
    for message in page.messages:
        if isinstance(message, Reply):
            turns.append({"role": "assistant", "content": _assistant(message)})
        elif turns and turns[-1]["role"] == "user":
            turns[-1]["content"].append(_user(message))
        else:
            turns.append({"role": "user", "content": [_user(message)]})
    assert options.cap, "this wire needs a cap"
    # The cast lets through kinds of block that are newer than the SDK.
    messages = cast(list[MessageParam], turns)
    params = MessageCreateParamsStreaming(model=options.model, max_tokens=options.cap, stream=True, messages=messages)
    system = [TextBlockParam(type="text", text=page.system)] if page.system.strip() else []
    if system:
        params["system"] = system
    if page.tools:
        params["tools"] = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in page.tools]
    if options.shows_thinking and "thinking" not in options.without:
        params["thinking"] = {"type": "adaptive", "display": "summarized"}
    if options.effort:
        params["output_config"] = {"effort": cast(Any, options.effort)}  # The levels are the model's own.
    if "cache_control" not in options.without:
        # The end of the last request is marked too: the cache looks back only so many blocks from a marker.
        ends = [turn["content"][-1] for turn in turns[-3:] if turn["role"] == "user"]
        for block in (*system, *ends):
            block["cache_control"] = _MARKER
    return params


def _user(message: Prompt | ToolResult) -> TextBlockParam | ToolResultBlockParam:
    if isinstance(message, Prompt):
        return {"type": "text", "text": filled(message.text)}
    block = ToolResultBlockParam(type="tool_result", tool_use_id=message.call_id, content=filled(message.text))
    return block if message.ok else {**block, "is_error": True}


def _assistant(reply: Reply) -> list[Json]:
    uses = ({"type": "tool_use", "id": c.id, "name": tool_name(c), "input": c.args} for c in reply.calls)
    content: list[Json] = []
    for block in native_blocks(reply, "anthropic") or [{"type": "text", "text": reply.text}]:
        kind = block.get("type")
        if kind == "tool_use":
            if use := next(uses, None):
                content.append(block | use)
        elif kind not in ("text", "thinking") or string(block, "text" if kind == "text" else "signature").strip():
            content.append(block)
    content.extend(uses)
    if not content or content[-1].get("type") in _THINKING:
        content.append({"type": "text", "text": NO_REPLY})
    return content

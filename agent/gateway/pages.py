"""Another agent's request as a page, for the record. Whatever it holds, this does not raise."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopbox.agent.events import Relayed, Said
from loopbox.agent.messages import Call, Message, Page, Prompt, Reply, ToolResult, ToolSpec
from loopbox.agent.models.calls import sound
from loopbox.agent.models.endpoint import WireName
from loopbox.agent.models.loose_json import Json, at, mapping, mappings, string
from loopbox.base.text import cut

LONGEST_TEXT = 200_000
_MOST_MESSAGES = 5000
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_CALLS = ("tool_use", "function_call", "custom_tool_call")


def page_of(wire: WireName, body: Json) -> Page:
    items = mappings(body, "input" if wire == "responses" else "messages")[-_MOST_MESSAGES:]
    tools = [tool for holder in (body, *items) if "tools" in holder for tool in _tools(holder)]
    items = [item for item in items if item.get("type") != "additional_tools"]
    system = [_text(body.get("system") or body.get("instructions"))]
    while items and items[0].get("role") in ("system", "developer"):
        system.append(_text(items.pop(0).get("content")))
    messages: list[Message] = [Prompt(_text(body["input"]))] if string(body, "input") else []
    for message in (message for item in items for message in _messages(item)):
        if isinstance(message, Reply) and messages and isinstance(last := messages[-1], Reply):
            text = "\n".join(filter(None, (last.text, message.text)))
            messages[-1] = Reply(cut(text, LONGEST_TEXT), last.calls + message.calls)
        else:
            messages.append(message)
    return Page("\n\n".join(filter(None, system)), tuple(tools), tuple(messages))


def call_of(call_id: str, name: str, arguments: Any) -> Call:
    with suppress(ValueError, RecursionError):
        if isinstance(args := json.loads(arguments) if isinstance(arguments, str) else arguments, dict):
            return Call(call_id, name, sound(args))
    return Call(call_id, name, {"input": cut(arguments, LONGEST_TEXT)} if isinstance(arguments, str) else {})


def as_change(page: Page, earlier: Mapping[int, Page]) -> Relayed:
    """The page as a change to the earlier one with which it has most in common."""
    kept, turn = max(((_shared(old, page), turn) for turn, old in earlier.items()), default=(0, None))
    base = earlier[turn] if turn else Page("", (), ())
    added = tuple(map(Said.of, page.messages[kept:]))
    return Relayed(
        turn,
        kept,
        added,
        None if page.system == base.system else page.system,
        None if page.tools == base.tools else page.tools,
    )


def _shared(old: Page, new: Page) -> int:
    def same(one: Message, other: Message) -> bool:
        if isinstance(one, Reply) and isinstance(other, Reply):
            return (one.text.strip(), one.calls) == (other.text.strip(), other.calls)
        return one == other

    pairs = enumerate(zip(old.messages, new.messages, strict=False))
    return next((place for place, pair in pairs if not same(*pair)), min(len(old.messages), len(new.messages)))


def _messages(item: Json) -> Iterator[Message]:
    """The three wires differ little: what is a block of a message on one is an item or a field on another."""
    if (role := item.get("role")) == "tool":
        yield ToolResult(string(item, "tool_call_id"), _text(item.get("content")))
        return
    blocks = [item] if isinstance(item.get("content"), str) else [item, *mappings(item, "content")]
    for block in blocks:
        if block.get("type") in _RESULTS:
            text = _text(block.get("content") or block.get("output"))
            result = ToolResult(string(block, "tool_use_id") or string(block, "call_id"), text)
            yield replace(result, kind="error") if block.get("is_error") else result
    calls = [call_in(block) for block in blocks if block.get("type") in _CALLS]
    if "tool_calls" in item:
        calls += [call_in({**call, **mapping(call, "function")}) for call in mappings(item, "tool_calls")]
    text = _text(item.get("content")) if role or item.get("type") == "agent_message" else ""
    if role == "assistant" or calls:
        yield Reply(text, tuple(calls))
    elif text:
        yield Prompt(text)


def call_in(block: Json) -> Call:
    call_id = string(block, "call_id") or string(block, "id")
    return call_of(call_id, string(block, "name"), block.get("arguments") or block.get("input"))


def _text(content: Any) -> str:
    if not isinstance(content, str):
        media = ("image", "document", "image_url", "file", "input_image", "input_file")
        parts = (
            f"({part['type']})" if part.get("type") in media else string(part, "text") for part in mappings(content)
        )
        content = "\n".join(filter(None, parts))
    return cut(content, LONGEST_TEXT)


def _tools(holder: Json) -> Iterator[ToolSpec]:
    for tool in mappings(holder, "tools"):
        if at(tool, "tools"):
            yield from _tools(tool)
            continue
        tool = mapping(tool, "function") or tool
        described = mapping(tool, "input_schema") or mapping(tool, "parameters")
        yield ToolSpec(string(tool, "name") or string(tool, "type"), string(tool, "description"), described)

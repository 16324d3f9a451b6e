"""The scripted server's Anthropic Messages wire: the API's rules, and its events."""

import hashlib
import json
import re

from tests.support.server_script import Seen, only_fields, pieces, require

FIELDS = (
    "model max_tokens messages system tools tool_choice stream thinking output_config cache_control metadata "
    "stop_sequences service_tier"
)
BLOCK_FIELDS = {
    "text": "type text citations cache_control",
    "tool_use": "type id name input caller cache_control",
    "tool_result": "type tool_use_id content is_error cache_control",
    "thinking": "type thinking signature",
    "redacted_thinking": "type data",
}
THINKING = ("thinking", "redacted_thinking")
STOPS = {"cut_off": "max_tokens", "refused": "refusal"}
ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content):
    return "\n".join(block.get("text", "") for block in blocks_of(content or []))


def view(body):
    """Checks a request, and returns its system text, messages, tool names and cap."""
    only_fields(body, FIELDS, "body")
    require(isinstance(body.get("max_tokens"), int) and body["max_tokens"] > 0, "max_tokens: Field required")
    tools = [tool["name"] for tool in body.get("tools", [])]
    require(len(set(tools)) == len(tools), "tools: Tool names must be unique")
    for tool in body.get("tools", []):
        only_fields(tool, "type name description input_schema strict cache_control", "tools")
        require(tool.get("type", "custom") == "custom", "tools.type: this tool would run at the provider")
        require(tool["input_schema"].get("type") == "object", "input_schema.type: Input should be 'object'")
        require(not {"oneOf", "allOf", "anyOf"} & set(tool["input_schema"]), "input_schema does not support oneOf")
    turns = merged(body["messages"])
    require(turns and turns[0][0] == "user", "messages: the first message must use the user role")
    require(turns[-1][0] == "user", "This model does not support assistant message prefill")
    system = blocks_of(body.get("system", []))
    everything = [*system, *(block for _, blocks in turns for block in blocks)]
    for block in everything:
        check_block(block, tools)
    marked = sum("cache_control" in item for item in (body, *everything, *body.get("tools", [])))
    require(marked <= 4, "A maximum of 4 blocks with cache_control may be provided")
    check_pairs(turns)
    check_thinking(body, turns)
    return text_of(system), [seen for turn in turns for seen in seen_in(*turn)], tools, body["max_tokens"]


def merged(messages):
    turns = []
    for message in messages:
        only_fields(message, "role content", "messages")
        require(message["role"] in ("user", "assistant"), "messages: Unexpected role")
        require(message["content"], "messages: all messages must have non-empty content")
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks_of(message["content"]))
    return turns


def check_block(block, tools):
    kind = block["type"]
    if kind in BLOCK_FIELDS:
        only_fields(block, BLOCK_FIELDS[kind], kind)
    if kind == "text":
        require(block["text"].strip(), "text content blocks must be non-empty")
    elif kind == "tool_use":
        require(tools, "Requests which include `tool_use` blocks must define `tools`")
        require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern")
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", block["name"]), "tool_use.name: String should match pattern")
        require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
    elif kind == "tool_result":
        require(block.get("content") or not block.get("is_error"), "content cannot be empty if `is_error` is true")
        inner = blocks_of(block.get("content") or [])
        require(not any("cache_control" in part for part in inner), "cache_control may not be inside tool_result")


def check_pairs(turns):
    waiting, used = [], set()
    for role, blocks in turns:
        if role == "assistant":
            require(blocks[-1]["type"] not in THINKING, "The final block in an assistant message cannot be `thinking`")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(len(used | set(waiting)) == len(used) + len(waiting), "`tool_use` ids must be unique")
            used |= set(waiting)
            continue
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(set(answered) <= set(waiting), "unexpected `tool_use_id` found in `tool_result` blocks")
        first = all(block["type"] == "tool_result" for block in blocks[: len(answered)])
        require(
            first and sorted(answered) == sorted(waiting),
            "`tool_use` ids were found without `tool_result` blocks immediately after",
        )


class Prefix:
    """What thinking is bound to. Earlier thinking may go from the front, so each block names only the one before."""

    def __init__(self, body):
        self.hash = hashlib.sha256()
        self.latest = ""
        self.add("setup", [*blocks_of(body.get("system", [])), *body.get("tools", [])])

    def add(self, role, blocks):
        plain = [{k: v for k, v in b.items() if k != "cache_control"} for b in blocks if b.get("type") not in THINKING]
        self.hash.update(json.dumps([role, plain], sort_keys=True).encode())

    def seal(self, thought):
        return hashlib.sha256(self.hash.digest() + thought.encode(errors="replace")).hexdigest()[:24]


def check_thinking(body, turns, always=False):
    if not always and not any(block["type"] == "thinking" for _, blocks in turns for block in blocks):
        return None
    prefix = Prefix(body)
    for role, blocks in turns:
        for block in blocks:
            if block["type"] == "thinking":
                seal, _, earlier = block.get("signature", "").partition(".")
                require(
                    seal == prefix.seal(block["thinking"]) and prefix.latest in ("", earlier),
                    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                )
                prefix.latest = seal
        prefix.add(role, blocks)
    return prefix


def seen_in(role, blocks):
    if role == "assistant":
        calls = tuple((b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use")
        return [Seen(role, "".join(b["text"] for b in blocks if b["type"] == "text"), calls)]
    return [
        Seen("tool", text_of(b.get("content"))) if b["type"] == "tool_result" else Seen(role, b["text"]) for b in blocks
    ]


def events(turn, usage, body):
    parts = [(block, []) for block in turn.blocks]
    if turn.thinking is not None:
        prefix = check_thinking(body, merged(body["messages"]), always=True)
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(turn.thinking)]
        deltas.append({"type": "signature_delta", "signature": f"{prefix.seal(turn.thinking)}.{prefix.latest}"})
        parts.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if turn.text or turn.calls:
        parts.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in pieces(turn.text)]))
    for name, arguments, call_id in turn.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
        parts.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    counts = usage and {
        "input_tokens": usage["input"] - usage["cached"] - usage["written"],
        "cache_read_input_tokens": usage["cached"],
        "cache_creation_input_tokens": usage["written"],
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": {**message, "stop_reason": None, "usage": counts}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(parts):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = STOPS.get(turn.ending, turn.ending)
    stop = ("tool_use" if turn.calls else "end_turn") if stop == "complete" else stop
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": usage and {"output_tokens": usage["output"]},
    }
    yield {"type": "message_stop"}

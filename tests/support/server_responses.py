"""The scripted server's Responses wire: the API's rules when nothing is stored, and its events."""

import uuid

from tests.support.server_chat import checked_call
from tests.support.server_script import Seen, only_fields, pieces, require

FIELDS = (
    "model input instructions tools tool_choice parallel_tool_calls stream store include max_output_tokens "
    "reasoning text metadata prompt_cache_key temperature"
)
REASONS = {"cut_off": "max_output_tokens", "refused": "content_filter"}
ERROR = {"type": "error", "code": "server_error", "message": "The server had an error"}


def view(body):
    """Checks a request, and returns its system text, messages, tool names and cap."""
    only_fields(body, FIELDS, "body")
    require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': integer below minimum value")
    tools = [tool["name"] for tool in body.get("tools", [])]
    check_reasoning(body["input"])
    seen, waiting, used = [], [], set()
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            require(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
            seen.append(Seen("tool", item["output"]))
        elif item.get("role") == "user":
            require(not waiting, "No tool output found for function call")
            require(item["content"], "A message needs content")
            seen.append(Seen("user", item["content"]))
        elif kind in ("message", "function_call"):
            parts = item.get("content", [])
            require(all(part["type"] in ("output_text", "refusal") for part in parts), "Invalid value: 'input_text'")
            calls = (checked_call(item, item["call_id"], used),) if kind == "function_call" else ()
            waiting += [call[2] for call in calls]
            so_far = seen.pop() if seen[-1].role == "assistant" else Seen("assistant", "")
            text = so_far.text + "".join(part.get("text", "") for part in parts)
            seen.append(Seen("assistant", text, so_far.calls + calls))
    require(not waiting, "No tool output found for function call")
    require(seen and seen[-1].role != "assistant", "The last item must not be the assistant's")
    return body.get("instructions", ""), seen, tools, body.get("max_output_tokens")


def check_reasoning(items):
    """An item's id ends in that of the reasoning that led to it."""
    ids = [item["id"] for item in items if "id" in item]
    require(len(set(ids)) == len(ids), "Duplicate item found")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content"), "Items are not persisted when `store` is set to false")
            require(item["encrypted_content"] == "sealed-" + item["id"], "The encrypted content could not be verified")
            require("summary" in item, "Missing required parameter: 'summary'")
            require(
                following.get("id", "").endswith(item["id"]), "'reasoning' item without its required following item"
            )
        elif "_rs_" in item.get("id", ""):
            require(
                "rs_" + item["id"].partition("_rs_")[2] in ids, "Item provided without its required 'reasoning' item"
            )


def begun(item):
    return {
        name: type(value)() if name in ("content", "summary", "arguments") else value for name, value in item.items()
    }


def events(turn, usage, body):
    items, mark = list(turn.blocks), uuid.uuid4().hex[:12]
    if turn.thinking is not None:
        mark = "rs_" + mark
        sealed = "sealed-" + mark if "reasoning.encrypted_content" in body.get("include", []) else None
        summary = [{"type": "summary_text", "text": turn.thinking}]
        items.append({"type": "reasoning", "id": mark, "summary": summary, "encrypted_content": sealed})
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        items.append({"type": "message", "id": f"msg_{mark}", "role": "assistant", "content": content})
    for index, (name, arguments, call_id) in enumerate(turn.calls):
        call = {"type": "function_call", "id": f"fc_{index}_{mark}", "call_id": call_id}
        items.append({**call, "name": name, "arguments": arguments})
    response = {"id": "resp_1", "object": "response", "model": body["model"], "error": None}
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}
    for index, item in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": begun(item)}
        if item["type"] == "message":
            yield from ({"type": "response.output_text.delta", "delta": piece} for piece in pieces(turn.text))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    status = "incomplete" if turn.ending in REASONS else "completed"
    response |= {"status": status, "output": items, "incomplete_details": {"reason": REASONS.get(turn.ending)}}
    if usage:
        details = {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]}
        counts = {"input_tokens": usage["input"], "output_tokens": usage["output"]}
        counts["total_tokens"] = sum(counts.values())
        response["usage"] = {**counts, "input_tokens_details": details}
    yield {"type": f"response.{status}", "response": response}

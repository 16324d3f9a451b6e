"""What the real APIs also take and give, which loopbox's own loop never needs. See `Server(any_client=True)`."""

import json


def in_plain_terms(wire, body):
    """The same request, for the wire's own checks."""
    body = {**body, "stream": True}
    if wire == "anthropic":  # A system message may follow one of the user's.
        return body | {"messages": [m | {"role": "user"} if m["role"] == "system" else m for m in body["messages"]]}
    if wire == "chat":
        return body
    offered = [tool for holder in (body, *body["input"]) for tool in holder.get("tools", [])]
    tools = [inner for tool in offered for inner in tool.get("tools", [tool]) if inner["type"] == "function"]
    items = [_item(item) for item in body["input"] if item.get("type") != "additional_tools"]
    reasoning = {name: value for name, value in (body.get("reasoning") or {}).items() if name != "context"}
    return body | {"tools": tools, "input": items} | ({"reasoning": reasoning} if reasoning else {})


def _item(item):
    if item.get("role") not in ("user", "developer") or isinstance(item["content"], str):
        return item
    assert all(part["type"] in ("input_text", "input_image") for part in item["content"])
    return {"role": "user", "content": "\n".join(part.get("text", "") for part in item["content"])}


def whole_reply(wire, turn, usage, body):
    """The answer to a request that asks for no stream."""
    if wire == "anthropic":
        blocks = [{"type": "text", "text": turn.text}] * bool(turn.text)
        blocks += [{"type": "tool_use", "id": i, "name": name, "input": json.loads(a)} for name, a, i in turn.calls]
        counts = {"input_tokens": usage["input"], "output_tokens": usage["output"]}
        stop = "tool_use" if turn.calls else "end_turn"
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
        return head | {"content": blocks, "stop_reason": stop, "usage": counts}
    calls = [{"id": i, "type": "function", "function": {"name": name, "arguments": a}} for name, a, i in turn.calls]
    message = {"role": "assistant", "content": turn.text or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    counts = {"prompt_tokens": usage["input"], "completion_tokens": usage["output"]}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "model": body["model"],
        "choices": [choice],
        "usage": counts,
    }

"""The scripted server's chat completions wire: the API's rules, and its events."""

import json
import re

from tests.support.server_script import Refusal, Seen, only_fields, pieces, require

FIELDS = (
    "model messages tools tool_choice parallel_tool_calls stream stream_options max_tokens max_completion_tokens "
    "reasoning_effort temperature top_p seed stop user metadata response_format prompt_cache_key chat_template_kwargs"
)
STOPS = {"cut_off": "length", "refused": "content_filter"}
ERROR = {"error": {"type": "server_error", "message": "The server had an error"}}


def view(body):
    """Checks a request, and returns its system text, messages, tool names and cap."""
    only_fields(body, FIELDS, "body")
    require(body.get("tools") != [], "Invalid 'tools': empty array")
    tools = [tool["function"]["name"] for tool in body.get("tools", [])]
    require(len(set(tools)) == len(tools), "Tool names must be unique")
    messages = [one | {"content": text_of(one.get("content"))} for one in body["messages"]]
    require(json.dumps(body).count('"cache_control":') <= 4, "A maximum of 4 blocks with cache_control may be provided")
    system = messages.pop(0)["content"] if messages and messages[0]["role"] == "system" else ""
    require(messages and messages[0]["role"] == "user", "The first message must be the user's")
    require(messages[-1]["role"] != "assistant", "The last message must not be the assistant's")
    seen, waiting, used = [], [], set()
    for message in messages:
        only_fields(message, "role content tool_calls tool_call_id reasoning_content reasoning_details", "messages")
        details = [one for one in message.get("reasoning_details", []) if one["type"] == "reasoning.text"]
        require(all(one.get("signature") and one["text"] for one in details), "Invalid `signature` in `thinking` block")
        role = message["role"]
        require(role in ("user", "assistant", "tool"), f"Unexpected role {role!r}")
        require(role == "tool" or not seen or seen[-1].role != role, "Two messages in a row have the same role")
        if role == "tool":
            require(message["tool_call_id"] in waiting, "A message with role 'tool' must answer 'tool_calls'")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "'tool_calls' must be followed by tool messages responding to each 'tool_call_id'")
        require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array")
        calls = [checked_call(c["function"], c["id"], used) for c in message.get("tool_calls", [])]
        require(calls or (isinstance(message.get("content"), str) and message["content"]), "A message needs content")
        waiting += [call[2] for call in calls]
        seen.append(Seen(role, message.get("content") or "", tuple(calls)))
    require(not waiting, "'tool_calls' must be followed by tool messages responding to each 'tool_call_id'")
    return system, seen, tools, body.get("max_completion_tokens") or body.get("max_tokens")


def text_of(content):
    return "".join(part["text"] for part in content) if isinstance(content, list) else content


def checked_call(function, call_id, used):
    require(0 < len(call_id) <= 40 and call_id not in used, f"Invalid or duplicate tool call id {call_id!r}")
    used.add(call_id)
    require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]), "Invalid 'name': string does not match pattern")
    try:
        arguments = json.loads(function["arguments"], parse_constant=int)
    except (TypeError, ValueError):
        raise Refusal("Failed to parse tool call arguments as JSON", 500) from None
    require(isinstance(arguments, dict), "invalid tool call arguments")
    return function["name"], arguments, call_id


def events(turn, usage, body):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": body["model"], "choices": [choice]}

    yield chunk({"role": "assistant", "content": None})
    yield from (chunk({"reasoning_content": piece}) for piece in pieces(turn.thinking or ""))
    yield from (chunk({"content": piece}) for piece in pieces(turn.text))
    for index, (name, arguments, call_id) in enumerate(turn.calls):
        head = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk({"tool_calls": [head]})
        yield from (chunk({"tool_calls": [{"index": index, "function": {"arguments": p}}]}) for p in pieces(arguments))
    stop = STOPS.get(turn.ending, turn.ending)
    yield chunk({}, ("tool_calls" if turn.calls else "stop") if stop == "complete" else stop)
    if usage and body.get("stream_options", {}).get("include_usage"):
        details = {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]}
        counts = {"prompt_tokens": usage["input"], "completion_tokens": usage["output"]}
        yield {**chunk({}), "choices": [], "usage": {**counts, "prompt_tokens_details": details}}
    yield "[DONE]"

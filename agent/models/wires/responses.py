"""The OpenAI Responses wire. Nothing is stored at the server, so reasoning travels encrypted with each request."""

from collections.abc import Callable, Iterable

from loopbox.agent.messages import Ending, Page, Prompt, Reply
from loopbox.agent.models.errors import classify, ended_early
from loopbox.agent.models.http import Connection
from loopbox.agent.models.loose_json import Json, mapping, mappings, number, string

from .base import (
    NO_REPLY,
    RawCall,
    RawReply,
    RequestOptions,
    Send,
    TokenCounts,
    as_json,
    filled,
    merged,
    native_blocks,
    tool_name,
)


def sender(connection: Connection) -> Send:
    return lambda body, extra: connection.post("/responses", merged(body, extra))


def request(page: Page, options: RequestOptions) -> Json:
    items: list[Json] = []
    for message in page.messages:
        if isinstance(message, Reply):
            items += _assistant(message)
        elif isinstance(message, Prompt):
            items.append({"type": "message", "role": "user", "content": filled(message.text)})
        else:
            items.append({"type": "function_call_output", "call_id": message.call_id, "output": filled(message.text)})
    body: Json = {"model": options.model, "stream": True, "store": False, "input": items}
    if "include" not in options.without:
        body["include"] = ["reasoning.encrypted_content"]
    if page.system.strip():
        body["instructions"] = page.system
    if page.tools:
        # Left unset, `strict` makes the server treat every optional argument as required.
        body["tools"] = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
            for t in page.tools
        ]
    if options.cap:
        body["max_output_tokens"] = max(options.cap, 16)
    if options.effort:
        body["reasoning"] = {"effort": options.effort}
    return body


def _assistant(reply: Reply) -> list[Json]:
    calls = (
        {
            "type": "function_call",
            "call_id": call.id,
            "name": tool_name(call),
            "arguments": as_json(call.args),
        }
        for call in reply.calls
    )
    blocks = native_blocks(reply, "responses")
    items = []
    if _can_go_back(blocks, reply):
        items = [block | next(calls) if block["type"] == "function_call" else block for block in blocks]
    elif reply.text.strip() or not reply.calls:
        text = {"type": "output_text", "text": filled(reply.text, NO_REPLY), "annotations": []}
        phase = {"phase": reply.phase} if reply.phase else {}
        items = [{"type": "message", "role": "assistant", "content": [text], **phase}]
    return [*items, *calls]


def _can_go_back(blocks: tuple[Json, ...], reply: Reply) -> bool:
    """All of a reply's items go back, or none: the server checks that reasoning and what it led to are together."""
    kinds = [block["type"] for block in blocks]
    return (
        bool(blocks and (reply.calls or reply.text))
        and kinds[-1] != "reasoning"
        and kinds.count("function_call") == len(reply.calls)
        and all(block.get("encrypted_content") for block in blocks if block["type"] == "reasoning")
    )


def read(events: Iterable[Json], say: Callable[[str], None]) -> RawReply:
    done: list[Json] = []
    response: Json = {}
    for event in events:
        kind = string(event, "type")
        if kind == "response.output_text.delta":
            say(string(event, "delta"))
        elif kind == "response.output_item.done":
            done.append(mapping(event, "item"))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = {"status": kind.removeprefix("response.")} | mapping(event, "response")
        elif "output" in event:
            response = event
    if response.get("status") == "failed":
        raise classify(200, response.get("error") or "the response failed")
    if response.get("status") not in ("completed", "incomplete"):
        raise ended_early()
    return _raw_reply([item for item in mappings(response, "output") or done if string(item, "type")], response)


def _raw_reply(items: list[Json], response: Json) -> RawReply:
    def parts(kind: str, field: str) -> list[Json]:
        return [part for item in items if item["type"] == kind for part in mappings(item, field)]

    refusal = "".join(string(part, "refusal") for part in parts("message", "content"))
    ending: Ending = "complete" if response["status"] == "completed" else "cut_off"
    if refusal or string(response, "incomplete_details", "reason") == "content_filter":
        ending = "refused"
    calls = [item for item in items if item["type"] == "function_call"]
    usage = mapping(response, "usage")
    phases = [string(item, "phase") for item in items if item["type"] == "message"]
    return RawReply(
        text="\n".join(filter(None, (string(part, "text") for part in parts("message", "content")))) or refusal,
        reasoning="\n".join(string(p, "text") for p in parts("reasoning", "summary") + parts("reasoning", "content")),
        calls=[RawCall(string(call, "call_id"), string(call, "name"), call.get("arguments")) for call in calls],
        ending=ending,
        counts=TokenCounts(
            number(usage, "input_tokens"),
            number(usage, "input_tokens_details", "cached_tokens"),
            number(usage, "input_tokens_details", "cache_write_tokens"),
            number(usage, "output_tokens"),
        ),
        # The call holds the arguments, once they are known to be sound.
        blocks=[item | {"arguments": "{}"} if item["type"] == "function_call" else item for item in items],
        phase=phases[-1] if phases and phases[-1] in ("commentary", "final_answer") else None,
    )

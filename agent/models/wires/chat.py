"""The chat completions wire, as OpenAI defines it and as other servers bend it."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby

from loopbox.agent.messages import Ending, Page, Prompt, Reply
from loopbox.agent.models.errors import RequestFailure, ended_early
from loopbox.agent.models.http import STREAM_DONE, Connection
from loopbox.agent.models.loose_json import Json, at, mapping, mappings, number, string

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

_REASONING = ("reasoning_content", "reasoning")
_ENDINGS: dict[str, Ending] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "repetition": "cut_off",
    "content_filter": "refused",
}


def sender(connection: Connection) -> Send:
    return lambda body, extra: connection.post("/chat/completions", merged(body, extra))


def request(page: Page, options: RequestOptions) -> Json:
    messages: list[Json] = []
    if page.system.strip():
        messages.append({"role": "user" if "system" in options.without else "system", "content": page.system})
    for message in page.messages:
        if isinstance(message, Reply):
            messages.append(_assistant(message))
        elif not isinstance(message, Prompt):
            messages.append({"role": "tool", "tool_call_id": message.call_id, "content": filled(message.text)})
        elif messages and messages[-1]["role"] == "user":
            messages[-1]["content"] += "\n\n" + filled(message.text)
        else:
            messages.append({"role": "user", "content": filled(message.text)})
    if options.marks_cache and "cache_control" not in options.without:
        _mark_cache(messages)
    body: Json = {"model": options.model, "stream": True, "messages": messages}
    if sampling := options.sampling:
        body |= {"temperature": sampling.temperature} | ({"stop": list(sampling.stop)} if sampling.stop else {})
    if "stream_options" not in options.without:
        body["stream_options"] = {"include_usage": True}
    if page.tools:
        body["tools"] = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in page.tools
        ]
    if options.cap:
        # The old name comes first because Ollama ignores the new one, while OpenAI says when it wants it.
        body["max_completion_tokens" if "max_tokens" in options.without else "max_tokens"] = options.cap
    if options.effort:
        body["reasoning_effort"] = options.effort
    return body


def _mark_cache(messages: list[Json]) -> None:
    """As on the Messages wire: the system prompt, the end of the last request, and the end of this one."""
    replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    for place in {0, len(messages) - 1, *(reply - 1 for reply in replies[-1:])}:
        part = {"type": "text", "text": messages[place]["content"], "cache_control": {"type": "ephemeral"}}
        messages[place]["content"] = [part]


def _assistant(reply: Reply) -> Json:
    if not reply.calls:
        return {"role": "assistant", "content": filled(reply.text, NO_REPLY)}
    kept, *extras = native_blocks(reply, "chat") or ({},)
    calls = [
        {
            **(extras[index] if index < len(extras) else {}),
            "id": call.id,
            "type": "function",
            "function": {"name": tool_name(call), "arguments": as_json(call.args)},
        }
        for index, call in enumerate(reply.calls)
    ]
    return {**kept, "role": "assistant", "content": reply.text, "tool_calls": calls}


def read(events: Iterable[Json], say: Callable[[str], None]) -> RawReply:
    texts: dict[str, list[str]] = defaultdict(list)
    details: list[Json] = []
    calls = _Calls()
    usage: Json = {}
    finish, done = "", False
    for event in events:
        done |= event["type"] == STREAM_DONE
        usage = mapping(event, "usage") or usage
        for choice in mappings(event, "choices")[:1]:
            whole = "delta" not in choice
            delta = mapping(choice, "delta") or mapping(choice, "message")
            text = string(delta, "content") or "".join(string(part, "text") for part in mappings(delta, "content"))
            texts["content"].append(text)
            say(text)
            for key in (*_REASONING, "refusal"):
                texts[key].append(string(delta, key))
            details += mappings(delta, "reasoning_details")
            old_style = [{"function": delta["function_call"]}] if mapping(delta, "function_call") else []
            for part in mappings(delta, "tool_calls") or old_style:
                calls.add(part, whole=whole)
            finish = string(choice, "finish_reason") or finish or ("stop" if whole and delta else "")
    if not finish and not (done and calls.all_whole and (calls.extras or any(texts["content"]))):
        raise ended_early()
    if finish in ("error", "abort", "insufficient_system_resource"):
        raise RequestFailure("transient", f"the server gave up on the reply ({finish})")
    joined = {key: "".join(pieces) for key, pieces in texts.items()}
    # Thinking models expect their reasoning back beside their calls, in the field that it came in.
    kept: Json = {key: joined[key] for key in _REASONING if joined[key]}
    if details:
        kept["reasoning_details"] = _joined(details)
    return RawReply(
        text=joined["content"] or joined["refusal"],
        reasoning=joined["reasoning_content"] or joined["reasoning"],
        calls=calls.finished(),
        ending="refused" if joined["refusal"] else _ENDINGS.get(finish, "complete"),
        counts=TokenCounts(
            number(usage, "prompt_tokens"),
            number(usage, "prompt_tokens_details", "cached_tokens") or number(usage, "prompt_cache_hit_tokens"),
            number(usage, "prompt_tokens_details", "cache_write_tokens"),
            number(usage, "completion_tokens"),
        ),
        blocks=[kept, *calls.extras] if calls.extras and (kept or any(calls.extras)) else [],
    )


def _joined(fragments: list[Json]) -> list[Json]:
    """A streamed block of reasoning comes in fragments of one index, and the last has the signature of them all."""
    blocks: list[Json] = []
    for _, same in groupby(
        fragments, lambda one: (one.get("index", id(one)), one.get("type") == "reasoning.summary", one.get("data"))
    ):
        parts = list(same)
        block = parts[0] | {key: value for part in parts for key, value in part.items() if value}
        texts = {key: "".join(string(part, key) for part in parts) for key in ("text", "summary") if string(block, key)}
        blocks.append(block | texts)
    return blocks


class _Calls:
    """Puts calls together from their pieces. Servers leave out the index, or give every call the same one."""

    def __init__(self) -> None:
        self.extras: list[Json] = []
        self._calls: list[RawCall] = []
        self._pieces: list[list[str]] = []
        self._places: dict[int, int] = {}

    def add(self, part: Json, *, whole: bool) -> None:
        index, new_id, name = number(part, "index"), string(part, "id"), string(part, "function", "name")
        arguments = at(part, "function", "arguments")
        if whole or index not in self._places or (name and self._is_another(self._places[index], new_id, arguments)):
            self._places[index] = len(self._calls)
            self._calls.append(RawCall())
            self._pieces.append([])
            self.extras.append({})
        place = self._places[index]
        call = self._calls[place]
        call.id = call.id or new_id
        call.name = name if name.startswith(call.name) else call.name + name
        if isinstance(arguments, str):
            self._pieces[place].append(arguments)
        elif arguments is not None:
            call.arguments = arguments
        if mapping(part, "extra_content"):
            self.extras[place] = {"extra_content": part["extra_content"]}

    def _is_another(self, place: int, new_id: str, arguments: object) -> bool:
        """Whether a piece that has a name starts a call. Some servers repeat the name and the id in every piece."""
        call = self._calls[place]
        if call.arguments or (new_id and call.id and new_id != call.id):
            return True
        return bool(arguments) and self._is_whole(place)

    @property
    def all_whole(self) -> bool:
        return all(one.arguments or self._is_whole(at) for at, one in enumerate(self._calls))

    def _is_whole(self, place: int) -> bool:
        if not "".join(self._pieces[place][-3:]).rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self._pieces[place]))
        except (ValueError, RecursionError):
            return False
        return True

    def finished(self) -> list[RawCall]:
        pairs = zip(self._calls, self._pieces, strict=True)
        return [RawCall(call.id, call.name, "".join(pieces) or call.arguments) for call, pieces in pairs]

"""Reading a reply on the Messages wire. It needs no SDK, which is slow to import."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from loopbox.agent.messages import Ending
from loopbox.agent.models.errors import RequestFailure, ended_early
from loopbox.agent.models.loose_json import Json, mapping, mappings, number, string

from .base import RawCall, RawReply, TokenCounts

_STREAMED = ("text", "thinking", "signature", "partial_json")
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "cut_off",
    "pause_turn": "cut_off",
    "schema_enforcement_failed": "cut_off",
    "refusal": "refused",
}


def read(events: Iterable[Json], say: Callable[[str], None]) -> RawReply:
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    usage: Json = {}
    stop = ""
    details: Json = {}
    for event in events:
        index, delta = number(event, "index"), mapping(event, "delta")
        whole = event if "content" in event else mapping(event, "message")
        started = {index: mapping(event, "content_block")} if "content_block" in event else {}
        for place, block in (dict(enumerate(mappings(whole, "content"))) | started).items():
            blocks[place] = block
            say(string(block, "text"))
        for key in _STREAMED:
            if piece := string(delta, key):
                pieces[index, key].append(piece)
        say(string(delta, "text"))
        usage |= {key: value for key, value in (mapping(whole, "usage") or mapping(event, "usage")).items() if value}
        stop = string(delta, "stop_reason") or string(whole, "stop_reason") or stop
        details = mapping(delta, "stop_details") or mapping(whole, "stop_details") or details
    if not stop:
        raise ended_early()
    if stop == "model_context_window_exceeded":
        raise RequestFailure("overflow", "the context window filled up during the reply")
    reply = _raw_reply(blocks, pieces, usage, stop)
    why = ": ".join(filter(None, (string(details, "category"), string(details, "explanation"))))
    return replace(reply, text=f"{why}\n{reply.text}".strip()) if stop == "refusal" else reply


def _raw_reply(blocks: dict[int, Json], pieces: dict[tuple[int, str], list[str]], usage: Json, stop: str) -> RawReply:
    calls = []
    for index, block in blocks.items():
        for key in ("text", "thinking", "signature"):
            if (index, key) in pieces:
                block[key] = string(block, key) + "".join(pieces[index, key])
        # The SDK's own accumulator would turn half an argument into a valid-looking object.
        arguments: Any = "".join(pieces.get((index, "partial_json"), ())) or block.get("input")
        if block.get("type") == "tool_use":
            calls.append(RawCall(string(block, "id"), string(block, "name"), arguments))
            block["input"] = {}  # The call holds the arguments, once they are known to be sound.
    content = [block for block in blocks.values() if string(block, "type")]
    cached, written = number(usage, "cache_read_input_tokens"), number(usage, "cache_creation_input_tokens")
    return RawReply(
        text="".join(string(block, "text") for block in content if block["type"] == "text"),
        reasoning="\n".join(filter(None, (string(block, "thinking") for block in content))),
        calls=calls,
        ending=_ENDINGS.get(stop, "complete"),
        counts=TokenCounts(
            number(usage, "input_tokens") + cached + written, cached, written, number(usage, "output_tokens")
        ),
        blocks=content,
    )

"""A reply on its way to another agent: the key is taken out, and a bounded part is kept to be read at its end."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from loopbox.agent import tokens
from loopbox.agent.messages import Reply, Usage
from loopbox.agent.models.calls import mended
from loopbox.agent.models.cost import Pricing
from loopbox.agent.models.endpoint import WireName
from loopbox.agent.models.errors import RequestFailure, classify
from loopbox.agent.models.http import STREAM_DONE
from loopbox.agent.models.loose_json import Json, mapping, string
from loopbox.agent.models.wires import anthropic_reply, chat, responses
from loopbox.agent.models.wires.base import RawReply, TokenCounts
from loopbox.base.secrets import MASK
from loopbox.base.text import cut

from .pages import LONGEST_TEXT, call_in, call_of

_HEAD, _TAIL = 4 << 20, 2 << 20
"""Bytes that are kept. The figures of usage are at the two ends."""
_ONLY_USAGE = re.compile(rb'(?m)^data:.*"choices": ?\[\].*"usage".*\n')
_Read = Callable[[Iterable[Json], Callable[[str], None]], RawReply]
_WIRES: dict[WireName, tuple[_Read, Json]] = {
    "anthropic": (anthropic_reply.read, {"delta": {"stop_reason": "max_tokens"}}),
    "chat": (chat.read, {"type": "", "choices": [{"delta": {}, "finish_reason": "length"}]}),
    "responses": (responses.read, {"type": "response.incomplete"}),
}
"""Each one's reader, and an event with which to end a stream that broke off."""


class ReplyTap:
    def __init__(self, wire: WireName, keys: Iterable[str], *, hide_usage: bool = False) -> None:
        """With `hide_usage`, the agent does not get the last chunk of a chat stream, which it did not ask for."""
        self._wire, self._hide_usage = wire, hide_usage
        self._keys = sorted({key.encode() for key in keys}, key=len, reverse=True)
        self._held, self._ended = b"", False
        self._head, self._tail = bytearray(), deque[bytes]()
        self._size = self._tail_size = 0
        self.failure: RequestFailure | None = None
        """An error inside the stream, or its early end. It is known after `reply`."""

    def feed(self, data: bytes) -> bytes:
        """What may be passed on now: whole lines, since a key may come in two pieces. No bytes mean the end."""
        self._keep(data)
        self._ended = not data
        text = self._held + data
        for key in self._keys:
            text = text.replace(key, MASK.encode())
        end = text.rfind(b"\n") + 1 if data else len(text)
        if len(text) - end > 1 << 16:
            end = max(end, len(text) - max(map(len, self._keys), default=0))
        ready, self._held = text[:end], text[end:]
        return _ONLY_USAGE.sub(b"", ready) if self._hide_usage and b'"usage"' in ready else ready

    def reply(self, estimated_input: int, pricing: Pricing | None) -> Reply:
        """What the server did not count, as in a stream that was abandoned, is estimated."""
        read, ending = _WIRES[self._wire]
        said: list[str] = []
        raw, whole = RawReply("", "", [], "cut_off", TokenCounts(), []), False
        for more in ([], [ending]):  # A stream that broke off is read again with a made-up end, for what it had.
            try:
                said.clear()
                raw, whole = read(chain(self._events(said), more), lambda text: None), not more
                break
            except RequestFailure as failure:
                if self._ended and self._size == len(self._head):
                    self.failure = self.failure or failure
        calls = [call_of(call.id, call.name, call.arguments) for call in raw.calls]
        calls += [call_in(block) for block in raw.blocks if block.get("type") == "custom_tool_call"]
        written = "".join(said) or raw.text + raw.reasoning + "".join(f"{call.tool}{call.args}" for call in calls)
        guess = tokens.of_text(written) * self._size // max(1, len(self._head) + self._tail_size)
        given = raw.counts
        total = given.input or estimated_input
        cached = min(given.cached, total)
        output = given.output if whole and given.output else max(given.output, guess)
        counts = TokenCounts(total, cached, min(given.written, total - cached), output)
        usage = Usage(total, cached, output, pricing.cost(counts) if pricing else None, not (whole and given.input))
        text, reasoning = (cut(mended(part), LONGEST_TEXT) for part in (raw.text, raw.reasoning))
        return Reply(text, tuple(calls), reasoning, raw.ending, usage)

    def _keep(self, data: bytes) -> None:
        self._size += len(data)
        if len(self._head) < _HEAD:
            self._head += data
            return
        self._tail.append(data)
        self._tail_size += len(data)
        while self._tail_size - len(self._tail[0]) > _TAIL:
            self._tail_size -= len(self._tail.popleft())

    def _events(self, deltas: list[str]) -> Iterator[Json]:
        kept = b"".join([self._head, *self._tail])
        for key in self._keys:
            kept = kept.replace(key, MASK.encode())
        streamed = (match[1] for match in re.finditer(rb"(?m)^data: ?(.*)", kept))
        for data in [kept] if kept[:100].lstrip().startswith(b"{") else streamed:
            with suppress(ValueError, RecursionError):
                event = {"type": STREAM_DONE} if data.startswith(STREAM_DONE.encode()) else mapping(json.loads(data))
                if event.get("type") == "error" or event.get("error"):
                    self.failure = classify(200, event)
                deltas.append(string(event, "delta"))  # The reader of Responses takes only whole items.
                yield {"type": "", **event}

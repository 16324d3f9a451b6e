"""From the bytes that an agent sent to a request that may go out. Whatever cannot go out raises a Refusal."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import h11

from loopbox.agent.models.endpoint import WireName
from loopbox.agent.models.loose_json import Json
from loopbox.agent.models.wires.base import merged
from loopbox.base.text import encodable

from .filtering import Filter
from .http import Refusal
from .masking import Secrets
from .meter import Meter
from .shapes import SHAPES, STORED

_DEEPEST = 100
_HEADERS = (b"anthropic-version", b"anthropic-beta")


@dataclass(frozen=True)
class Request:
    wire: WireName
    body: Json
    headers: dict[str, str]


@dataclass(frozen=True)
class Sanitizer:
    allowed: Collection[str]
    """The names of `--gateway-allow`."""
    secrets: Secrets
    meter: Meter

    def __call__(self, wire: WireName, head: h11.Request, data: bytes) -> Request:
        given, known = parsed(head, data), Filter(self.allowed)
        if stored := [name for name in STORED if given.get(name) and name not in self.allowed]:
            self.meter.note_dropped(stored)
            raise Refusal(400, f"`{stored[0]}` names what is stored at the provider. Send the whole conversation")
        body = known.request(given, SHAPES[wire])
        self.meter.note_dropped(map(self.secrets.mask, known.dropped))
        if not body.get(needed := "input" if wire == "responses" else "messages"):
            raise Refusal(400, f"the request has no `{needed}` that could be sent")
        if body.get("tools") == []:  # Servers refuse an empty list, and a choice from it.
            body = merged(body, dict.fromkeys(("tools", "tool_choice", "parallel_tool_calls")))
        passed = ((name, value) for name, value in head.headers if name in _HEADERS and value.isascii())
        headers = {name.decode(): self.secrets.mask_long(value.decode()) for name, value in passed}
        return Request(wire, self.secrets.masked(body), headers)


def parsed(head: h11.Request, data: bytes) -> Json:
    if dict(head.headers).get(b"content-encoding", b"identity") != b"identity":
        raise Refusal(415, "the request is compressed. Send plain JSON")
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(data, parse_constant=int), dict) and _is_shallow(body):
            return body
    raise Refusal(400, f"the request is not one JSON object, at most {_DEEPEST} levels deep")


def _is_shallow(body: Json) -> bool:
    level: list[object] = [body]
    for _ in range(_DEEPEST):
        inner = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := [item for items in inner for item in items]):
            return True
    return False


def encoded(body: Json) -> bytes:
    try:
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise Refusal(400, "the request has a number that is too large") from None
    try:
        return text.encode()
    except UnicodeEncodeError:
        return encodable(text).encode()

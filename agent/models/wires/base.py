"""What a wire is: a pure function from a page to a request, a way to send it, and a reader of what comes back."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from loopbox.agent.messages import Call, Ending, Page, Reply, Sampling
from loopbox.agent.models.loose_json import Json
from loopbox.base.text import encodable

if TYPE_CHECKING:
    import httpx2

    from loopbox.agent.models.http import Connection

NO_REPLY = "(no reply)"
NO_TEXT = "(empty)"
"""Stand-ins: servers refuse empty messages, and some templates refuse two user turns in a row."""
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")

Send = Callable[[Any, Mapping[str, Any]], "httpx2.Response"]
"""Takes what `request` made, and the user's extra fields. An error status is returned, not raised."""


@dataclass(frozen=True)
class RequestOptions:
    model: str
    cap: int | None = None
    effort: str | None = None
    without: frozenset[str] = frozenset()
    """Optional parts of a request to leave out, by field name."""
    sampling: Sampling | None = None
    marks_cache: bool = False
    """The model caches only what is marked, on a wire that does not ask for marks."""
    shows_thinking: bool = False
    """The model always thinks, and its words between calls come only with its thinking."""


@dataclass
class RawCall:
    id: str = ""
    name: str = ""
    arguments: Any = ""


@dataclass(frozen=True)
class TokenCounts:
    """`input` is the whole prompt; `cached` and `written` are the parts read from and written to a cache."""

    input: int = 0
    cached: int = 0
    written: int = 0
    output: int = 0


@dataclass(frozen=True)
class RawReply:
    """A whole reply, as the server gave it."""

    text: str
    reasoning: str
    calls: list[RawCall]
    ending: Ending
    counts: TokenCounts
    blocks: list[Json]
    phase: str | None = None


class Wire(Protocol):
    def request(self, page: Page, options: RequestOptions) -> Mapping[str, Any]: ...

    def sender(self, connection: "Connection") -> Send: ...

    def read(self, events: Iterable[Json], say: Callable[[str], None]) -> RawReply:
        """Raises RequestFailure unless the stream came to a proper end. A server that cannot stream sends one event."""


def merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """The user's fields win, at any depth, and a null removes one."""
    result = dict(body)
    for key, value in extra.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def send_encodable(send: Send, body: Mapping[str, Any], extra: Mapping[str, Any]) -> "httpx2.Response":
    """Lone surrogates are rare and slow to look for, so they are replaced only once encoding has failed."""
    try:
        return send(body, extra)
    except UnicodeEncodeError:
        return send(*json.loads(encodable(json.dumps([body, dict(extra)], ensure_ascii=False))))


def native_blocks(reply: Reply, wire: str) -> tuple[Json, ...]:
    return reply.native.blocks if reply.native and reply.native.wire == wire else ()


as_json = json.JSONEncoder(ensure_ascii=False).encode
"""For the arguments of each call, in each request. `json.dumps` would make an encoder every time."""


def filled(text: str, stand_in: str = NO_TEXT) -> str:
    return text if text and not text.isspace() else stand_in


def tool_name(call: Call) -> str:
    """A model can make up a name that the server then refuses to see in the history."""
    return _NOT_IN_A_NAME.sub("_", call.tool[:64]) or "unnamed"

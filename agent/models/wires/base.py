"""What a wire is: a pure function from a page to a request, and a reader of the events that come back."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from loopbox.agent.messages import Call, Page, Reply
from loopbox.agent.models.loose import Json

NO_REPLY = "(no reply)"
NO_TEXT = "(empty)"
"""Stand-ins: servers refuse empty messages, and some templates refuse two user turns in a row."""

Ending = Literal["complete", "cut_off", "refused"]


@dataclass(frozen=True)
class RequestOptions:
    model: str
    cap: int | None = None
    effort: str | None = None
    without: frozenset[str] = frozenset()
    """Optional parts of a request to leave out, by field name."""


@dataclass
class RawCall:
    id: str = ""
    name: str = ""
    arguments: Any = ""


@dataclass(frozen=True)
class Counts:
    """`input` is the whole prompt; `cached` and `written` are the parts read from and written to a cache."""

    input: int = 0
    cached: int = 0
    written: int = 0
    output: int = 0


@dataclass(frozen=True)
class Draft:
    """A whole reply, as the server gave it."""

    text: str
    reasoning: str
    calls: list[RawCall]
    ending: Ending
    counts: Counts
    blocks: list[Json]


class Wire(Protocol):
    PATH: str

    def request(self, page: Page, options: RequestOptions) -> Json: ...

    def read(self, events: Iterable[Json], say: Callable[[str], None]) -> Draft:
        """Raises Fault unless the stream came to a proper end. A server that cannot stream sends one event."""


def native_blocks(reply: Reply, wire: str) -> tuple[Json, ...]:
    return reply.native.blocks if reply.native and reply.native.wire == wire else ()


def filled(text: str, stand_in: str = NO_TEXT) -> str:
    return text if text and not text.isspace() else stand_in


def tool_name(call: Call) -> str:
    """A model can make up a name that the server then refuses to see in the history."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.tool[:64]) or "unnamed"

"""The record of a conversation. It is the same on every wire, and is converted only when a request is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from loopbox.sandbox.box import Background


@dataclass(frozen=True)
class Call:
    id: str
    """Unique in its conversation. The server's own, if it gave one."""
    tool: str
    args: dict[str, Any]
    problem: str | None = None
    """Why the call must not run (it was cut off, or is not JSON), worded for the model. `args` is then empty."""


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """The whole prompt, cached or not."""
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated: bool = False
    """The server gave no figures."""


@dataclass(frozen=True)
class Native:
    """A reply as its wire gave it, thinking and unknown blocks included, to be sent back untouched."""

    wire: str
    blocks: tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class Prompt:
    """Words for the model, from the user or from loopbox."""

    text: str
    gist: str | None = None
    """Of notes that stand for earlier turns: the part that tells of those turns."""


Ending = Literal["complete", "cut_off", "refused", "garbled"]
"""A reply is `garbled` if it holds a call that neither the server nor loopbox could read."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    ending: Ending = "complete"
    usage: Usage = field(default_factory=Usage)
    native: Native | None = None
    """Dropped when history is rewritten: thinking is bound to what came before it."""
    phase: str | None = None
    """What the model says its text is. With "commentary" it is no answer."""


ResultKind = Literal["ran", "timed_out", "accepted", "objected", "error", "blocked", "half_done", "not_run"]
"""A command that exits with 1 `ran`. `accepted` and `objected` answer a request to finish."""
_CARRIED_OUT: tuple[ResultKind, ...] = ("ran", "timed_out", "accepted", "objected")


@dataclass(frozen=True)
class ToolResult:
    """`text` is for the model. Code reads the other fields."""

    call_id: str
    text: str
    kind: ResultKind = "ran"
    exit_code: int | None = None
    job: Background | None = None
    """The background job that the call started."""
    ok: bool = field(init=False, default=True)
    """False if the call could not run. A field, so that a trace shows it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ok", self.kind in _CARRIED_OUT)


Message = Prompt | Reply | ToolResult


def latest_results(messages: Sequence[Message]) -> list[ToolResult]:
    """Those after the last reply, in order."""
    since = takewhile(lambda message: not isinstance(message, Reply), reversed(messages))
    return [message for message in since if isinstance(message, ToolResult)][::-1]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Sampling:
    """How a short reply is to be drawn. A wire sends what it can of this."""

    temperature: float
    cap: int | None = None
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class Page:
    """All that a model is shown in one request.

    The messages start with a Prompt and never end with a Reply. Each Reply is followed at once by one ToolResult
    for each of its calls, in order. Prompts may follow each other, and a Reply may be empty.
    """

    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    sampling: Sampling | None = None

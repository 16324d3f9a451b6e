"""What the loop emits. The conversation is a fold over these, so whoever has the events can rebuild any page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from loopbox.sandbox.box import Background

from .messages import Call, Reply, ToolResult, ToolSpec, Usage
from .model import Delta, Remark


@dataclass(frozen=True)
class Opened:
    """A fresh conversation. Compaction never touches these three."""

    system: str
    tools: tuple[ToolSpec, ...]
    task: str
    same_attempt: bool = False
    """It is no fresh start: its turns are counted with those before it."""


@dataclass(frozen=True)
class Prompted:
    text: str
    by: Literal["user", "loopbox"] = "loopbox"
    ended_jobs: tuple[Background, ...] = ()
    """The background jobs whose end the text tells of."""


@dataclass(frozen=True)
class Replied:
    turn: int
    """Counted from 1 over the whole run."""
    reply: Reply


@dataclass(frozen=True)
class Called:
    """Emitted before the call runs: one without a `Returned` may be half done."""

    turn: int
    call: Call
    changes: bool = True
    """Whether its tool can change the workspace."""


@dataclass(frozen=True)
class Returned:
    turn: int
    result: ToolResult
    seconds: float = 0


@dataclass(frozen=True)
class Compacted:
    """History is now the task, `summary`, and the last `kept` messages with each text cut to `clip` characters."""

    summary: str
    kept: int
    clip: int | None
    tokens_before: int
    usage: Usage | None
    """Of the request for the summary, if one was answered."""
    gist: str = ""
    """`summary` without the facts that loopbox adds to each one anew."""


@dataclass(frozen=True)
class Undone:
    """The conversation is again as it was before the user's last instruction."""


LoopEvent = Opened | Prompted | Replied | Called | Returned | Compacted | Undone | Remark | Delta
Emit = Callable[[LoopEvent], None]

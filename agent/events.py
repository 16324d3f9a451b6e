"""What the loop emits. The conversation is a fold over these, so whoever has the events can rebuild any page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from loopbox.sandbox.box import Background

from .messages import Call, Message, Prompt, Reply, ToolResult, ToolSpec, Usage
from .model import Delta, Remark


@dataclass(frozen=True)
class Opened:
    """A fresh conversation. Compaction never touches these three."""

    system: str
    tools: tuple[ToolSpec, ...]
    task: str
    same_attempt: bool = False
    """It is no fresh start: its turns are counted with those before it."""
    agent: str | None = None
    """Another agent has the task. What that shows the model is in `Relayed`."""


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
class Said:
    """A message of any kind, in a form that a trace can tell apart."""

    prompt: Prompt | None = None
    reply: Reply | None = None
    result: ToolResult | None = None

    @classmethod
    def of(cls, message: Message) -> "Said":
        if isinstance(message, Prompt):
            return cls(prompt=message)
        return cls(reply=message) if isinstance(message, Reply) else cls(result=message)

    @property
    def message(self) -> Message:
        return self.prompt or self.reply or self.result or Prompt("")


@dataclass(frozen=True)
class Relayed:
    """The page of another agent's request, whose `Replied` comes next. Such an agent may hold many conversations.

    It is the first `kept` messages of the conversation as it stood after the reply of turn `base`, and then `added`.
    """

    base: int | None
    kept: int
    added: tuple[Said, ...]
    system: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    """None for either means that of `base`."""


@dataclass(frozen=True)
class Reported:
    """Another agent has told the model the result of a call. Only that agent knows whether it is true."""

    turn: int
    call: Call
    result: ToolResult


@dataclass(frozen=True)
class Dropped:
    """The gateway took this out of a request, by the name that `gateway_allow` takes. Each is told once."""

    name: str


@dataclass(frozen=True)
class Undone:
    """The conversation is again as it was before the user's last instruction."""


LoopEvent = (
    Opened | Prompted | Replied | Called | Returned | Compacted | Undone | Relayed | Reported | Dropped | Remark | Delta
)
Emit = Callable[[LoopEvent], None]

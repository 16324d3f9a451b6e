"""Everything that happens in a run, as one stream. The terminal, the trace, the receipt and reports all read it.

An event's line in the trace is its fields, with its tag in `TAGS` as `type`. Tags and field names are format 1: add
events and optional fields, but change none that is there.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from loopbox.agent.events import (
    Called,
    Compacted,
    Dropped,
    LoopEvent,
    Opened,
    Prompted,
    Relayed,
    Replied,
    Reported,
    Returned,
    Undone,
)
from loopbox.agent.messages import ToolResult
from loopbox.agent.model import Delta, Remark
from loopbox.agent.plan import Planned
from loopbox.agent.stops import Stop
from loopbox.base.text import encodable
from loopbox.checks.notes import Review
from loopbox.checks.results import Judgement
from loopbox.checks.spec import Check
from loopbox.sandbox.policy import Decision
from loopbox.workspaces.source import Origin

from . import format1

FORMAT = 1
Kind = Literal["run", "verify", "chat", "unrecorded"]
"""An unrecorded one, such as a probe or a replay, removes its folder when it ends."""


@dataclass(frozen=True)
class Inputs:
    """What the job's files held at the start, so that a run does not depend on them afterwards."""

    checks: tuple[Check, ...] = ()
    plan: tuple[Planned, ...] | None = None
    instructions: str = ""


@dataclass(frozen=True)
class Started:
    id: str
    kind: Kind
    job: dict[str, Any]
    inputs: Inputs
    version: str
    format: int = FORMAT
    seal: str | None = None
    """Shows that this user started the run, in this very folder. See `runner/provenance.py`."""
    key_names: dict[str, tuple[str, ...]] | None = None
    """The names of the job's headers, whose values are not stored."""
    from_elsewhere: bool = False
    """The run came from somebody else, so the source that it names is not trusted, even after a resume."""
    judged: str | None = None
    """What a `verify` was given, in a few words."""
    ancestors: dict[str, tuple[str, ...]] | None = None
    """For a run made in `shell`: the runs before it, oldest first, each with the digests of its saved patches."""


@dataclass(frozen=True)
class Resumed:
    job: dict[str, Any]
    inputs: Inputs
    seal: str | None = None
    key_names: dict[str, tuple[str, ...]] | None = None
    from_elsewhere: bool = False


@dataclass(frozen=True)
class Copied:
    """The source is recorded in the run's folder, and is not read again."""

    origin: Origin


@dataclass(frozen=True)
class Synced:
    """The source was recorded anew. Every earlier patch and judgement was about a baseline that is gone."""

    origin: Origin


@dataclass(frozen=True)
class LaidOut:
    """A person or another agent, not a tool call, made the workspace the baseline plus the patch of this digest."""

    patch: str


@dataclass(frozen=True)
class Typed:
    """The user ran a command in the agent's box."""

    command: str
    result: ToolResult | None
    """None if it was cut off."""


@dataclass(frozen=True)
class FoundCheck:
    """What `--check auto` stands for from here on. None drops it."""

    command: str | None
    more: tuple[str, ...] = ()
    """Those of further languages."""


@dataclass(frozen=True)
class Prepared:
    image: str
    setup: str | None = None
    build: str | None = None
    toolchains: tuple[str, ...] = ()
    services: tuple[str, ...] = ()


@dataclass(frozen=True)
class Connected:
    model: str
    budget: int
    """Tokens that a page may take."""
    scripted: bool = False
    agent: str | None = None
    """Another agent than loopbox's asks the model, through the gateway. Its budget is then 0."""
    agent_version: str | None = None


@dataclass(frozen=True)
class Busy:
    """Says what a wait is for. Like a Delta, it is shown but not kept."""

    text: str


@dataclass(frozen=True)
class Checked:
    patch: str | None
    """The digest of the patch that was checked. None for the checks before the work."""
    judgement: Judgement


@dataclass(frozen=True)
class Audited:
    """What `--audit` found in the patch that was checked last."""

    notes: tuple[Review, ...]


@dataclass(frozen=True)
class ToldOfNoProof:
    """The agent asked to finish with no proof, and was told so. That happens once in a run."""


@dataclass(frozen=True)
class Saved:
    """patch.diff was written."""

    patch: str
    files_changed: tuple[str, ...]
    added: int
    removed: int
    left_out: tuple[str, ...]
    review: tuple[Review, ...]
    secret_spans: tuple[tuple[int, int], ...] = ()
    """The bytes of the patch that are the value of a --secret."""


@dataclass(frozen=True)
class Stopped:
    stop: Stop


@dataclass(frozen=True)
class OnGreenStarted:
    """`--on-green` was started for this patch, and will not be again."""

    patch: str


RunEvent = (
    Started
    | Resumed
    | Copied
    | Synced
    | LaidOut
    | Typed
    | FoundCheck
    | Prepared
    | Connected
    | Busy
    | Decision
    | Checked
    | Audited
    | ToldOfNoProof
    | Saved
    | Stopped
    | OnGreenStarted
)
Event = LoopEvent | RunEvent
Listen = Callable[[Event], None]

TAGS: dict[type[Event], str] = {
    Started: "started",
    Resumed: "resumed",
    Copied: "copied",
    Synced: "synced",
    LaidOut: "laid_out",
    Typed: "typed",
    FoundCheck: "found_check",
    Prepared: "prepared",
    Connected: "connected",
    Busy: "busy",
    Decision: "decision",
    Checked: "checked",
    Audited: "audited",
    ToldOfNoProof: "told_of_no_proof",
    Opened: "opened",
    Prompted: "prompted",
    Delta: "delta",
    Replied: "replied",
    Called: "called",
    Returned: "returned",
    Compacted: "compacted",
    Undone: "undone",
    Relayed: "relayed",
    Reported: "reported",
    Dropped: "dropped",
    Remark: "remark",
    Saved: "saved",
    Stopped: "stopped",
    OnGreenStarted: "greened",
}
_TYPES = {tag: kind for kind, tag in TAGS.items()}


@dataclass(frozen=True)
class Entry:
    at: float
    """Seconds since the epoch."""
    event: Event


def to_line(entry: Entry) -> str:
    fields = {"type": TAGS[type(entry.event)], "at": round(entry.at, 3), **vars(entry.event)}
    return encodable(json.dumps(fields, ensure_ascii=False, default=_plain, separators=(",", ":"))).translate(_RAW)


def from_line(line: bytes) -> Entry | None:
    """None for a type that only a later version knows. ValueError if the line is no event."""
    try:
        fields = format1.event(json.loads(line))
        kind = fields["type"] if fields["type"] in _TYPES else None
        at = float(fields["at"])
    except (TypeError, KeyError, AttributeError, RecursionError, OverflowError) as error:
        raise ValueError("not an event") from error
    if not 0 <= at < 1e11:
        raise ValueError("not a time")
    return Entry(at, _adapter(kind).validate_python(fields)) if kind else None


# JSON allows these unescaped, but some readers split lines at them and some terminals obey them.
_RAW = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


@cache
def _adapter(kind: str) -> TypeAdapter[Event]:
    return TypeAdapter(_TYPES[kind])


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    return vars(value) if is_dataclass(value) else str(value)

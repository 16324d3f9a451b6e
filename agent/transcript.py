"""The conversation so far. Only events change it, so a resumed run sees exactly what the first one saw."""

from dataclasses import replace
from typing import Any

from loopbox.base.text import cut

from .events import Called, Compacted, Opened, Prompted, Relayed, Replied, Returned, Undone
from .excerpts import shortened
from .messages import Call, Message, Page, Prompt, Reply, ToolResult, Usage, latest_results

_RELAYED_PAGES = 24
"""Another agent's request is recorded as a change to one of this many earlier pages."""


class Transcript:
    def __init__(self) -> None:
        self.opened: Opened | None = None
        self.messages: list[Message] = []
        self.instructions: list[str] = []
        """What the user said after the task."""
        self.unanswered: list[Call] = []
        """Calls of the last reply that have no result yet."""
        self.running: Call | None = None
        self.turns = 0
        """In this conversation. The figures below are for the whole run."""
        self.conversations = 0
        self.total_turns = 0
        self.calls = 0
        self.changing_calls = 0
        self.compactions = 0
        self.usage = Usage(cost_usd=0)
        self.priced_cost = 0.0
        """Of the requests that had a price. `usage` has no cost once one of them had none."""
        self.counted: tuple[int, Usage] | None = None
        """The last reply's place in `messages`, with the server's count of what came before it."""
        self.relayed: dict[int, Page] = {}
        """Another agent's conversations as they stood after its last few turns."""
        self._undo_points: list[tuple[Opened | None, list[Message], list[str]]] = []
        """What `Undone` goes back to: the conversation and the instructions before each of the user's."""

    def page(self) -> Page:
        assert self.opened, "no conversation is open"
        return Page(self.opened.system, self.opened.tools, tuple(self.messages))

    @property
    def unfinished(self) -> Reply | None:
        """The last reply, if the run stopped before it was dealt with."""
        if self.unanswered or (self.messages and isinstance(self.messages[-1], Reply)):
            return next(message for message in reversed(self.messages) if isinstance(message, Reply))
        return None

    @property
    def results(self) -> list[ToolResult]:
        """Those that the model has not yet replied to."""
        return latest_results(self.messages)

    def with_instructions(self, task: str) -> str:
        """All that the user has asked for, as the task of a fresh conversation."""
        return "\n\n".join([task, *self.instructions])

    def apply(self, event: object) -> None:
        match event:
            case Opened():
                self._undo_points = [(None, [], [])]
                self.opened, self.messages, self.unanswered = event, [Prompt(event.task)], []
                self.counted, self.running = None, None
                self.turns = self.turns if event.same_attempt else 0
                self.conversations += not event.same_attempt
            case Prompted(text, by):
                if by == "user":
                    self._undo_points.append((self.opened, list(self.messages), list(self.instructions)))
                    self.instructions.append(text)
                self.messages.append(Prompt(text))
            case Replied(turn, reply):
                self.counted = (len(self.messages), reply.usage)
                self.messages.append(reply)
                self.unanswered, self.running = list(reply.calls), None
                self.turns, self.total_turns = self.turns + 1, turn
                self._spend(reply.usage)
                self._keep_relayed(turn)
            case Relayed() if self.opened:
                self._relay(event, self.opened)
            case Called(_, call, changes):
                self.running = call if self.unanswered else None  # A damaged trace may have lost the reply.
                self.calls += 1
                self.changing_calls += changes
            case Returned(_, result):
                del self.unanswered[0]
                self.messages.append(result)
                self.running = None
            case Compacted():
                self.messages, self.counted = compacted(self.messages, event), None
                self.compactions += 1
                self._spend(event.usage or Usage(cost_usd=0))
            case Undone() if self._undo_points:
                self.opened, self.messages, self.instructions = self._undo_points.pop()
                self.unanswered, self.counted, self.running = [], None, None

    @property
    def other_agent(self) -> str | None:
        return self.opened.agent if self.opened else None

    def _relay(self, event: Relayed, opened: Opened) -> None:
        base = self.relayed.get(event.base or 0, Page("", (), ()))
        system = base.system if event.system is None else event.system
        self.opened = replace(opened, system=system, tools=base.tools if event.tools is None else event.tools)
        self.messages = [*base.messages[: event.kept], *(said.message for said in event.added)]

    def _keep_relayed(self, turn: int) -> None:
        if self.other_agent:
            self.relayed[turn], self.unanswered = self.page(), []
            self.relayed.pop(turn - _RELAYED_PAGES, None)

    def _spend(self, more: Usage) -> None:
        spent = self.usage
        self.priced_cost += more.cost_usd or 0
        self.usage = Usage(
            spent.input_tokens + more.input_tokens,
            spent.cached_tokens + more.cached_tokens,
            spent.output_tokens + more.output_tokens,
            None if spent.cost_usd is None or more.cost_usd is None else spent.cost_usd + more.cost_usd,
            spent.estimated or more.estimated,
        )


def compacted(messages: list[Message], event: Compacted) -> list[Message]:
    recent = [rewritten(message, event.clip) for message in messages[len(messages) - event.kept :]]
    return [messages[0], *([Prompt(event.summary, event.gist)] if event.summary else []), *recent]


def rewritten(message: Message, clip: int | None) -> Message:
    """A message fit to follow a changed history: without its thinking, which was signed over the old one."""
    if isinstance(message, Reply):
        calls = tuple(replace(call, args=clipped(call.args, clip)) for call in message.calls)
        message = replace(message, calls=calls, reasoning="", native=None)
    if isinstance(message, ToolResult) and clip is not None:
        return replace(message, text=shortened(message.text, clip))
    return replace(message, text=clipped(message.text, clip))


def clipped(value: Any, limit: int | None) -> Any:
    """JSON data with every string cut to `limit` characters."""
    if limit is not None:
        match value:
            case str():
                return cut(value, limit)
            case dict():
                return {key: clipped(item, limit) for key, item in value.items()}
            case list():
                return [clipped(item, limit) for item in value]
    return value

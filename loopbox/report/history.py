"""A run's trace as turns, for whoever reads it afterwards.

A conversation only grows until it is compacted, undone or begun anew. So a page is the start of one such stretch,
and all the pages of a run together take no more room than its trace.
"""

from dataclasses import dataclass, field
from typing import Literal

from loopbox.agent import tokens
from loopbox.agent.events import Called, Compacted, Opened, Prompted, Relayed, Replied, Reported, Returned, Undone
from loopbox.agent.messages import Call, Message, Page, Reply, ToolResult
from loopbox.base.errors import InputError
from loopbox.base.secrets import Masker
from loopbox.base.text import count
from loopbox.record.events import Entry, Saved
from loopbox.record.ledger import Ledger
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch import Patch

from .diff import FileDiff, file_diffs

RunState = Literal["ended", "running", "killed"]


@dataclass
class Stretch:
    """A conversation, from one rewrite of its history to the next."""

    began: Entry
    opened: Opened
    carried: int
    """How many messages it began with."""
    messages: list[Message] = field(default_factory=list)
    tokens: int = 0
    """An estimate of the whole page so far."""

    def page(self, length: int | None = None) -> Page:
        return Page(self.opened.system, self.opened.tools, tuple(self.messages[:length]))


@dataclass
class Exchange:
    """A call and what came of it."""

    call: Call
    started: bool = False
    result: ToolResult | None = None
    seconds: float = 0


@dataclass
class Turn:
    number: int
    at: float
    reply: Reply
    exchanges: list[Exchange]
    stretch: int
    length: int
    """The page is this many messages of that stretch."""
    tokens: int
    model: str | None
    scripted: bool
    agent: str | None
    undone: bool = False


@dataclass(frozen=True)
class History:
    ledger: Ledger
    receipt: Receipt
    state: RunState
    timeline: list[Turn | Entry]
    """The turns, and between them every event that is no part of one."""
    turns: list[Turn]
    stretches: list[Stretch]
    patch: bytes | None
    """None if the patch file is not the one that the run saved. Show it only through `diffs`."""
    mask: Masker | None
    """Of the secrets in the patch. None if it holds one and the trace does not say where."""

    def diffs(self, most_lines: int) -> list[FileDiff]:
        return list(file_diffs(self.patch or b"", most_lines if self.mask else 0, self.mask or Masker()))

    @property
    def task(self) -> str:
        """A chat may begin without one. Its first instruction that was not undone then stands in."""
        opened = self.ledger.transcript.opened
        return self.receipt.task if self.ledger.started.kind != "chat" or not opened else opened.task

    def page(self, number: int) -> Page:
        """What the model was sent. The turn after the last is there too if the endpoint failed on it."""
        transcript = self.ledger.transcript
        unanswered = self.receipt.stopped_because == "model_error" and transcript.opened and not transcript.unfinished
        unanswered = unanswered and not transcript.other_agent
        if 1 <= number <= len(self.turns):
            turn = self.turns[number - 1]
            return self.stretches[turn.stretch].page(turn.length)
        if unanswered and number == len(self.turns) + 1:
            return transcript.page()
        remedy = f"Give one from 1 to {len(self.turns)}." if self.turns else "No model has replied in it."
        raise InputError(f"The run has {count(len(self.turns), 'turn')}, so there is no turn {number}. {remedy}")


def read_history(folder: RunFolder) -> History:
    state = state_of(folder)
    folder.ledger()  # It refuses a damaged trace, with the remedy.
    reader = _HistoryReader()
    try:
        for entry in folder.entries():
            reader.take(entry)
    except IndexError:
        raise InputError(f"{folder.trace} is damaged: its events are out of order. Restore it.") from None
    ledger = reader.ledger
    # On a full disk, only the receipt may know how the run ended.
    receipt = folder.receipt() if folder.finished and not ledger.stop else ledger.receipt(folder.path)
    state = "ended" if ledger.stop else state
    patch = folder.patch() if reader.digest else b""
    intact = not reader.digest or Patch(patch).digest == reader.digest
    spans = ledger.saved.secret_spans if ledger.saved and intact else ()
    mask = None
    if spans or not holds_secret(receipt):
        mask = Masker(patch[start:end].decode(errors="surrogateescape") for start, end in spans)
        receipt = _with_paths_masked(receipt, mask)
    timeline, turns, stretches = reader.timeline, reader.turns, reader.stretches
    return History(ledger, receipt, state, timeline, turns, stretches, patch if intact else None, mask)


def state_of(folder: RunFolder) -> RunState:
    # The lock is asked first: a run writes its receipt before it lets go.
    live = folder.live
    return "ended" if folder.finished else "running" if live else "killed"


def shown_receipt(folder: RunFolder) -> Receipt:
    """The stored receipt, but for a file's name that holds a secret."""
    receipt = folder.receipt()
    return read_history(folder).receipt if holds_secret(receipt) else receipt


def holds_secret(receipt: Receipt) -> bool:
    return any(note.kind == "secret" for note in receipt.review)


def _with_paths_masked(receipt: Receipt, mask: Masker) -> Receipt:
    update = {
        "files_changed": list(map(mask, receipt.files_changed)),
        "left_out": list(map(mask, receipt.left_out)),
        "review": [note.model_copy(update={"path": mask(note.path), "why": mask(note.why)}) for note in receipt.review],
    }
    return receipt.model_copy(update=update)


class _HistoryReader:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.timeline: list[Turn | Entry] = []
        self.turns: list[Turn] = []
        self.stretches: list[Stretch] = []
        self.digest = ""
        self._instructed_at: list[int] = []

    def take(self, entry: Entry) -> None:
        event, transcript = entry.event, self.ledger.transcript
        match event:
            case Replied(turn, reply):
                self._replied(turn, entry.at, reply)
            case Called():
                self.turns[-1].exchanges[-len(transcript.unanswered)].started = True
            case Returned(_, result, seconds):
                exchange = self.turns[-1].exchanges[-len(transcript.unanswered)]
                exchange.result, exchange.seconds = result, seconds
            case Reported(turn, call, result):
                for exchange in (one for one in self.turns[turn - 1].exchanges if one.call == call):
                    exchange.started, exchange.result = True, result
            case _:
                self._note(entry)
        self.ledger.apply(entry)
        if transcript.opened and not (transcript.other_agent and isinstance(event, Prompted)):
            if isinstance(event, Opened | Compacted | Undone) or self._turns_elsewhere(event):
                self.stretches.append(stretch := Stretch(entry, transcript.opened, len(transcript.messages)))
                stretch.tokens = tokens.of_page(stretch.page())
            stretch = self.stretches[-1]
            added = transcript.messages[len(stretch.messages) :]
            stretch.messages += added
            stretch.tokens += sum(map(tokens.of_message, added))

    def _turns_elsewhere(self, event: object) -> bool:
        """Whether another agent's page is something else than the last one, grown."""
        if not isinstance(event, Relayed):
            return False
        last = self.stretches[-1]
        goes_on = self.turns and (event.base, event.kept) == (self.turns[-1].number, len(last.messages))
        return not (goes_on and last.opened == self.ledger.transcript.opened)

    def _replied(self, number: int, at: float, reply: Reply) -> None:
        stretch, connected = self.stretches[-1], self.ledger.connected
        turn = Turn(
            number,
            at,
            reply,
            [Exchange(call) for call in reply.calls],
            len(self.stretches) - 1,
            len(stretch.messages),
            reply.usage.input_tokens or stretch.tokens,
            connected.model if connected else None,
            bool(connected and connected.scripted),
            connected.agent if connected else None,
        )
        self.turns.append(turn)
        self.timeline.append(turn)

    def _note(self, entry: Entry) -> None:
        self.timeline.append(entry)
        match entry.event:
            case Opened():
                self._instructed_at = [len(self.turns)]
            case Prompted(by="user"):
                self._instructed_at.append(len(self.turns))
            case Undone() if self._instructed_at:
                for turn in self.turns[self._instructed_at.pop() :]:
                    turn.undone = True
            case Saved(patch=digest):
                self.digest = digest

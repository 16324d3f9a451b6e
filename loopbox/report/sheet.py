"""The run sheet: a line for each turn and for what happened between turns, and the data that a line opens to."""

import json
from dataclasses import dataclass
from typing import Any

from loopbox.agent.events import Compacted, Dropped, Opened, Prompted, Undone
from loopbox.agent.messages import Call, Message, Prompt, Reply, ResultKind
from loopbox.agent.model import Remark
from loopbox.agent.tools.box import subject
from loopbox.base.text import count, one_line, visible
from loopbox.record.events import Checked, Entry, Resumed, Synced, ToldOfNoProof, Typed
from loopbox.sandbox.policy import Decision

from .history import Exchange, History, Turn
from .proof import Tone

_RESULTS: dict[ResultKind, tuple[str, Tone]] = {
    "ran": ("", "note"),
    "timed_out": ("timed out", "bad"),
    "accepted": ("accepted", "good"),
    "objected": ("sent back", "bad"),
    "error": ("could not run", "bad"),
    "blocked": ("blocked", "bad"),
    "half_done": ("not finished", "warn"),
    "not_run": ("never started", "warn"),
}


@dataclass(frozen=True)
class CallLine:
    """A call, or a reply without one, in a line."""

    tool: str
    subject: str
    outcome: str = ""
    tone: Tone = "note"


@dataclass(frozen=True)
class SheetRow:
    """Either a turn with its lines, or an aside with its text."""

    second: float
    turn: Turn | None = None
    lines: tuple[CallLine, ...] = ()
    aside: str = ""
    text: str = ""
    tone: Tone = "note"


def rows(history: History) -> list[SheetRow]:
    found, conversations = [], 0
    for item in history.timeline:
        second = max(0, item.at - history.ledger.started_at)
        if isinstance(item, Turn):
            lines = tuple(_call_line(one, item) for one in item.exchanges) or (_words(item.reply),)
            found.append(SheetRow(second, item, lines))
        elif isinstance(item.event, Opened):
            conversations += not item.event.same_attempt
            if conversations > 1 and not item.event.same_attempt:
                found.append(SheetRow(second, aside=f"Conversation {conversations} begins", text=item.event.task))
        elif aside := _aside(item):
            found.append(SheetRow(second, aside=aside[0], text=aside[1], tone=aside[2]))
    return found


def conversation(history: History) -> dict[str, Any]:
    """Each distinct message once. A stretch lists its messages by their place, and a turn names a stretch."""
    stored: dict[str, int] = {}

    def keep(*parts: object) -> int:
        return stored.setdefault(json.dumps(parts), len(stored))

    def message(item: Message) -> int:
        if isinstance(item, Prompt):
            return keep("user", visible(item.text))
        if isinstance(item, Reply):
            return keep("model", visible(item.text), list(map(_call, item.calls)), visible(item.reasoning))
        return keep("result" if item.ok else "error", visible(item.text))

    stretches = []
    for stretch in history.stretches:
        tools = "\n\n".join(f"{t.name}: {t.description}\n{json.dumps(t.schema)}" for t in stretch.opened.tools)
        pinned = [keep("system", visible(stretch.opened.system)), keep("tools", visible(tools))]
        stretches.append(pinned + list(map(message, stretch.messages)))
    turns = [
        {
            "stretch": turn.stretch,
            "length": turn.length + 2,
            "reply": message(turn.reply),
            "results": [
                message(exchange.result)
                if exchange.result
                else keep("error", f"No result: {_call_line(exchange, turn).outcome}.")
                for exchange in turn.exchanges
            ],
        }
        for turn in history.turns
    ]
    return {"messages": list(map(json.loads, stored)), "stretches": stretches, "turns": turns}


def arguments(call: Call) -> list[tuple[str, str]]:
    """Text as it is, so that a file's content reads as a file. Anything else as JSON."""
    return [(key, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)) for key, v in call.args.items()]


def _call(call: Call) -> tuple[str, list[tuple[str, str]]]:
    return visible(call.tool), [(visible(key), visible(value)) for key, value in arguments(call)]


def _words(reply: Reply) -> CallLine:
    ending = "" if reply.ending == "complete" else reply.ending.replace("_", " ")
    return CallLine("reply", one_line(reply.text, 200) or "(empty)", ending, "bad")


def _call_line(exchange: Exchange, turn: Turn) -> CallLine:
    call, result = exchange.call, exchange.result
    tone: Tone
    if result is None and turn.agent:
        outcome, tone = "never reported", "note"
    elif result is None:
        outcome, tone = "not finished" if exchange.started else "never started", "warn"
    elif result.kind == "ran" and result.exit_code is not None:
        outcome, tone = f"exit {result.exit_code}", "bad" if result.exit_code else "good"
    else:
        outcome, tone = _RESULTS[result.kind]
    return CallLine(one_line(call.tool, 30), one_line(subject(call), 200), outcome, tone)


def _aside(entry: Entry) -> tuple[str, str, Tone] | None:
    match entry.event:
        case Checked(patch, judgement) if judgement.results:
            failed = judgement.verdict == "failed"
            title = f"Checks {'on the patch' if patch else 'before the work'} {'fail' if failed else 'pass'}"
            title += ", apart from old failures" if judgement.tests_failing and not failed else ""
            return title, ", ".join(judgement.residual_failing), "bad" if failed else "good"
        case ToldOfNoProof():
            return "The model is told that its patch has no proof", "", "warn"
        case Prompted(text, by):
            return "The user says" if by == "user" else "loopbox tells the model", text, "note"
        case Compacted(summary, tokens_before=before):
            return f"Compacted from {count(before, 'token')}", summary, "warn"
        case Undone():
            return "The user undoes the last instruction", "", "warn"
        case Typed(command):
            return "The user runs a command", command, "note"
        case Synced():
            return "The user's own edits are taken in", "The patch is against their files from here on.", "note"
        case Resumed():
            return "Resumed", "", "note"
        case Dropped(name):
            return "Not sent to the model", name, "note"
        case Remark(text):
            return "Note", text, "warn"
        case Decision(host, port, False, why):
            return "Connection refused", f"{host}:{port}: {why}", "warn"
    return None

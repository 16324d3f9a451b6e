"""A run in the Agent Trajectory Interchange Format, which Harbor defines. It allows no unknown key and no null."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from loopbox.agent.events import Compacted, Opened, Prompted, Relayed, Undone
from loopbox.agent.messages import Call, Message, Prompt, Reply, ToolResult, Usage
from loopbox.base.text import encodable
from loopbox.record.events import Entry

from .history import History, Stretch, Turn

VERSION = "ATIF-v1.8"
Fields = dict[str, Any]


def to_atif(history: History) -> str:
    """ASCII only, so that it is safe to print."""
    ledger, receipt, usage = history.ledger, history.receipt, history.receipt.usage
    steps = list(_steps(history))
    # The format needs a step, and a run may have had no conversation.
    steps = steps or [{"source": "user", "message": receipt.task}]
    tools = next((one.opened.tools for one in reversed(history.stretches) if one.opened.tools), ())
    definitions = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
        for t in tools
    ]
    ended, connected = history.state == "ended", ledger.connected
    trajectory = {
        "schema_version": VERSION,
        "session_id": receipt.id,
        "agent": _given(
            name=receipt.agent or "loopbox",
            version=(connected.agent_version or "unknown") if connected and connected.agent else ledger.started.version,
            model_name=receipt.model,
            tool_definitions=definitions or None,
        ),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": _given(
            total_prompt_tokens=usage.input_tokens,
            total_completion_tokens=usage.output_tokens,
            total_cached_tokens=usage.cached_tokens,
            total_cost_usd=usage.cost_usd,
            total_steps=len(steps),
        ),
        "extra": _given(
            state=history.state,
            stopped_because=receipt.stopped_because if ended else None,
            verdict=receipt.verdict,
            answer=receipt.answer,
            refusal=receipt.refusal if ended else None,
            files_changed=receipt.files_changed,
            residual_failing=receipt.checks.residual_failing,
        ),
    }
    # JSON has neither lone surrogates nor NaN, though a model may write both.
    plain = json.loads(encodable(json.dumps(trajectory, ensure_ascii=False)), parse_constant=str)
    return json.dumps(plain, indent=2)


def _steps(history: History) -> Iterator[Fields]:
    """A reader must be able to tell what the model saw, so each change of its history is a boundary."""
    restarts = {id(stretch.began): stretch for stretch in history.stretches[1:]}
    other_agent = began = False
    for item in history.timeline:
        steps: Iterable[Fields]
        if isinstance(item, Turn):
            steps, began = [_turn(item)], True
        elif other_agent := bool(item.event.agent) if isinstance(item.event, Opened) else other_agent:
            steps = _relayed(item.event, restarts.get(id(item)), began) if isinstance(item.event, Relayed) else ()
        else:
            steps = _between_turns(item, restarts.get(id(item)))
        timestamp = datetime.fromtimestamp(item.at, UTC).isoformat()
        yield from ({"timestamp": timestamp, **step} for step in steps)


def _turn(turn: Turn) -> Fields:
    reply = turn.reply
    results = [_result(exchange.result, exchange.seconds) for exchange in turn.exchanges if exchange.result]
    return _reply(reply, results) | _given(
        model_name=turn.model,
        reasoning_content=None if turn.scripted else reply.reasoning or None,
        metrics=None if turn.scripted else _metrics(reply.usage),
        llm_call_count=0 if turn.scripted else 1,
        extra=_given(turn=turn.number, ending=reply.ending, undone=turn.undone or None),
    )


def _reply(reply: Reply, results: list[Fields]) -> Fields:
    return _given(
        source="agent",
        message=reply.text,
        tool_calls=list(map(_call, reply.calls)) or None,
        observation={"results": results} if results else None,
    )


def _call(call: Call) -> Fields:
    extra = {"problem": call.problem} if call.problem else None
    return _given(tool_call_id=call.id, function_name=call.tool, arguments=call.args, extra=extra)


def _result(result: ToolResult, seconds: float | None = None) -> Fields:
    extra = _given(ok=result.ok, kind=result.kind, exit_code=result.exit_code, seconds=seconds)
    return {"source_call_id": result.call_id, "content": result.text, "extra": extra}


def _between_turns(entry: Entry, restart: Stretch | None) -> Iterator[Fields]:
    match entry.event:
        case Opened(system, _, task):
            if restart:
                yield _boundary("pruning", "A new conversation begins.")
            yield {"source": "system", "message": system, "extra": {"new_conversation": True}}
            yield {"source": "user", "message": task}
        case Prompted(text, by):
            yield {"source": "user", "message": text, "extra": {"by": by}}
        case Compacted(summary, kept, _, before, usage) if restart:
            extra = _given(kept_messages=kept, tokens_before=before, metrics=usage and _metrics(usage))
            yield _boundary("compaction", "Earlier turns were compacted.", summary, **extra)
            first, *rest = restart.page(restart.carried).messages
            yield from _copies(restart.opened.system, [first, *(rest[1:] if summary else rest)])
        case Undone():
            yield _boundary("pruning", "The user took back the last instruction.", undo=True)
            if restart:
                yield from _copies(restart.opened.system, restart.page(restart.carried).messages)


def _relayed(event: Relayed, restart: Stretch | None, began: bool) -> Iterator[Fields]:
    """Of another agent, only what it showed the model. Results stand with their calls."""
    if not restart:
        yield from ({"source": "user", "message": said.prompt.text} for said in event.added if said.prompt)
        return
    copies = _copies(restart.opened.system, restart.page(restart.carried).messages)
    if began:
        yield _boundary("pruning", "The agent turns to another conversation, or has rewritten this one.")
    for step in copies:
        yield step if began else {name: value for name, value in step.items() if name != "is_copied_context"}


def _boundary(kind: str, message: str, summary: str = "", **extra: object) -> Fields:
    """From here on, the model sees only the observation and the steps that follow."""
    return {
        "source": "system",
        "message": message,
        "observation": {"results": [{"content": summary}]},
        "extra": {"context_management": {"type": kind, "boundary": "replace"}, **extra},
    }


def _copies(system: str, messages: Sequence[Message]) -> Iterator[Fields]:
    """What outlives a boundary. Its cost was counted where it first stood."""
    yield {"source": "system", "message": system, "is_copied_context": True}
    for place, message in enumerate(messages):
        if isinstance(message, Prompt):
            yield {"source": "user", "message": message.text, "is_copied_context": True}
        elif isinstance(message, Reply):
            following = messages[place + 1 : place + 1 + len(message.calls)]
            results = [_result(result) for result in following if isinstance(result, ToolResult)]
            yield {**_reply(message, results), "is_copied_context": True}


def _metrics(usage: Usage) -> Fields:
    return _given(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cost_usd=usage.cost_usd,
        extra={"estimated": True} if usage.estimated else None,
    )


def _given(**fields: object) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}

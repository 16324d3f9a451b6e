"""A run in the Agent Trajectory Interchange Format, which Harbor defines. It allows no unknown key and no null."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from loopbox.agent.events import Compacted, Opened, Prompted, Undone
from loopbox.agent.messages import Usage
from loopbox.base.text import encodable
from loopbox.record.events import Entry

from .history import History, Step, Turn

VERSION = "ATIF-v1.8"
Fields = dict[str, Any]


def to_atif(history: History) -> str:
    """ASCII only, so that it is safe to print."""
    ledger, receipt, usage = history.ledger, history.receipt, history.receipt.usage
    steps = [
        {"step_id": 0, "timestamp": datetime.fromtimestamp(item.at, UTC).isoformat(), **step}
        for item in history.timeline
        for step in ([_turn(item)] if isinstance(item, Turn) else _between_turns(item))
    ]
    # The format needs a step, and a run may have had no conversation.
    steps = steps or [{"source": "user", "message": receipt.task}]
    tools = history.stretches[-1].opened.tools if history.stretches else ()
    definitions = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
        for t in tools
    ]
    ended = history.state == "ended"
    trajectory = {
        "schema_version": VERSION,
        "session_id": receipt.id,
        "agent": _given(
            name="loopbox",
            version=ledger.started.version,
            model_name=receipt.model,
            tool_definitions=definitions or None,
        ),
        "steps": [{**step, "step_id": number} for number, step in enumerate(steps, 1)],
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


def _turn(turn: Turn) -> Fields:
    reply = turn.reply
    results = [
        {
            "source_call_id": step.call.id,
            "content": step.result.text,
            "extra": _given(ok=step.result.ok, exit_code=step.result.exit_code, seconds=step.seconds),
        }
        for step in turn.steps
        if step.result
    ]
    return _given(
        source="agent",
        model_name=turn.model,
        message=reply.text,
        reasoning_content=None if turn.scripted else reply.reasoning or None,
        tool_calls=list(map(_call, turn.steps)) or None,
        observation={"results": results} if results else None,
        metrics=None if turn.scripted else _metrics(reply.usage),
        llm_call_count=0 if turn.scripted else 1,
        extra=_given(turn=turn.number, ending=reply.ending, undone=turn.undone or None),
    )


def _call(step: Step) -> Fields:
    call = step.call
    extra = {"problem": call.problem} if call.problem else None
    return _given(tool_call_id=call.id, function_name=call.tool, arguments=call.args, extra=extra)


def _between_turns(entry: Entry) -> Iterator[Fields]:
    match entry.event:
        case Opened(system, _, task):
            yield {"source": "system", "message": system, "extra": {"new_conversation": True}}
            yield {"source": "user", "message": task}
        case Prompted(text, by):
            yield {"source": "user", "message": text, "extra": {"by": by}}
        case Compacted(summary, kept, _, before, usage):
            management = {"type": "compaction", "boundary": "replace"}
            extra = _given(
                context_management=management,
                kept_messages=kept,
                tokens_before=before,
                metrics=usage and _metrics(usage),
            )
            yield {"source": "system", "message": summary, "extra": extra}
        case Undone():
            yield {"source": "system", "message": "The user took back the last instruction.", "extra": {"undo": True}}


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

"""Why a run ends. The rules are decisions only: they read the record and return a value."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from loopbox.base.text import count, one_line

from . import prompts
from .messages import Call, Reply, ToolResult, Usage
from .transcript import Transcript

Reason = Literal[
    "done",
    "answered",
    "already_passing",
    "max_turns",
    "budget",
    "max_seconds",
    "repeated_call",
    "tool_error",
    "stalled",
    "gave_up",
    "max_iters",
    "model_error",
    "sandbox_error",
    "setup_failed",
    "interrupted",
]
FINISHED: tuple[Reason, ...] = ("done", "answered", "already_passing")
INFRASTRUCTURE: tuple[Reason, ...] = ("model_error", "sandbox_error", "setup_failed")

LONGEST_CYCLE = 4
MAX_NUDGES = 3
COLONS = (":", "\uff1a")
"""A text that ends in one announces something, in any language."""
_MORE_ROOM = "Raise --max-output-tokens, lower --effort, or try another model."
_UNUSABLE = {
    "complete": (prompts.EMPTY, "empty, or only reasoning or commentary", _MORE_ROOM),
    "cut_off": (prompts.CUT_OFF, "cut off", _MORE_ROOM),
    "garbled": (prompts.GARBLED, "calls that could not be read", "Try --tool-format text, or another model."),
}
"""By a reply's ending: what the model is told, and what the user is."""


@dataclass(frozen=True)
class Stop:
    reason: Reason
    text: str
    """The answer if the run finished. Otherwise the refusal: what happened, and what to try."""
    lasting: bool = False
    """Any other run would end the same way until a person acts: a wrong key, a spent quota, a full disk."""


@dataclass(frozen=True)
class Limits:
    max_turns: int = 100
    max_tool_calls: int | None = None
    token_budget: int | None = None
    max_cost: float | None = None
    max_repeats: int = 3
    """With 0, a call equal to the one before it does not run at all."""
    max_tool_errors: int = 5


def repeats(steps: Sequence[object]) -> int:
    """How many times running the last step, or the last short cycle of steps, occurs at the end of `steps`."""
    most = min(1, len(steps))
    for length in range(1, LONGEST_CYCLE + 1):
        same = length
        while same < len(steps) and steps[-1 - same] == steps[-1 - same + length]:
            same += 1
        most = max(most, min(same, len(steps)) // length)
    return most


class Rules:
    """Applies the limits. Streaks start anew with each instance, so a resumed run gets a fair chance."""

    def __init__(self, limits: Limits, transcript: Transcript) -> None:
        self._limits, self._transcript = limits, transcript
        self._steps: deque[int] = deque(maxlen=LONGEST_CYCLE * (limits.max_repeats + 2))
        self._last: tuple[Call, ToolResult] | None = None
        self._signature = ""
        self._errors = self._nudges = 0
        self._warned = False
        self._doubted = ""
        """The text of a reply without a call, for which the model was nudged."""
        self._turn: list[bool] = []
        """Whether each call of this turn could run."""

    def before_turn(self) -> Stop | None:
        if self._transcript.turns >= self._limits.max_turns:
            used = count(self._transcript.turns, "turn")
            return Stop("max_turns", f"The model used its {used}. Resume the run, or raise --max-turns.")
        return self._overspent()

    def leaves_room(self, under_way: Sequence[Usage]) -> bool:
        """Whether one more turn could begin, even if those `under_way` were to use all that they may."""
        limits, transcript = self._limits, self._transcript
        tokens = sum(one.input_tokens + one.output_tokens for one in (transcript.usage, *under_way))
        cost = transcript.priced_cost + sum(one.cost_usd or 0 for one in under_way)
        return (
            transcript.turns + len(under_way) < limits.max_turns
            and (limits.token_budget is None or tokens < limits.token_budget)
            and (limits.max_cost is None or cost < limits.max_cost)
        )

    def before_call(self, call: Call) -> Stop | None:
        most = self._limits.max_tool_calls
        if most is not None and self._transcript.calls >= most:
            spent = f"The budget of {count(most, 'tool call')} is spent, so {one_line(call.tool)} did not run."
            return Stop("budget", f"{spent} Raise it (--max-tool-calls) to go on.")
        previous, self._signature = self._signature, _signature(call)  # Taken now: a tool may change its arguments.
        if self._limits.max_repeats == 0 and previous == self._signature:
            return Stop("repeated_call", f"{_named(call)} repeats the call before it, so it did not run. Remove it.")
        return self._overspent()

    def after_call(self, call: Call, result: ToolResult) -> None:
        self._last, self._nudges, self._doubted = (call, result), 0, ""
        self._turn.append(result.ok)
        self._steps.append(hash((self._signature, result.text)))

    def after_turn(self) -> Stop | str | None:
        """A stop, or a warning for the model. A streak of nothing but errors is left to `max_tool_errors`."""
        most, turn, self._turn = self._limits.max_repeats, self._turn, []
        if not turn or not self._last:
            return None
        self._errors = 0 if any(turn) else self._errors + 1
        if self._errors >= self._limits.max_tool_errors:
            return self._tool_error(*self._last)
        if not most or self._errors > 1 or repeats(self._steps) < max(2, most):
            self._warned = False
            return None
        if not self._warned:
            self._warned = True
            return prompts.REPEATING
        return Stop(
            "repeated_call",
            f"The model kept repeating {_named(self._last[0])} with the same result, after a warning. "
            "Resume with a hint, try a stronger model, or raise --max-repeats.",
        )

    def doubt(self, text: str) -> str | None:
        """A nudge for a plain reply that may only announce a step. The next one, with no call between, is an answer."""
        doubted, self._doubted = self._doubted, self._doubted or text
        return None if doubted or self._transcript.turns >= self._limits.max_turns else prompts.NO_CALL

    def with_answer(self, stop: Stop) -> Stop:
        """Put a doubted reply in front of a shorter answer: it was probably the real one, and "Done." followed."""
        said = self._doubted.strip()
        if stop.reason in FINISHED and len(said) > len(stop.text) and not said.endswith(COLONS):
            return replace(stop, text=f"{said}\n\n{stop.text}".strip())
        return stop

    def on_unusable(self, reply: Reply) -> Stop | str:
        """A stop, or a nudge, for a reply that is neither a call nor an answer."""
        if reply.ending == "refused":
            words = f" ({one_line(reply.text, 300)})" if reply.text.strip() else ""
            return Stop("model_error", f"The model refused{words}. Reword the task, or try another model.")
        self._nudges += 1
        nudge, fault, remedy = _UNUSABLE[reply.ending]
        if self._nudges <= MAX_NUDGES:
            return nudge
        return Stop("model_error", f"The model's replies were {fault}, after {MAX_NUDGES} nudges. {remedy}")

    def turns_low(self) -> str | None:
        left = self._limits.max_turns - self._transcript.turns
        return prompts.turns_low(left) if self._transcript.turns and left in (1, 3) else None

    def _tool_error(self, call: Call, result: ToolResult) -> Stop:
        failure = f"{one_line(call.tool)} could not run: {one_line(result.text, 300)}"
        if self._errors == 1:
            return Stop("tool_error", f"{failure} (correct the call or the tool)")
        remedy = "If the model is at fault, try a stronger one, or raise --max-tool-errors."
        last = f"At the end, {failure.rstrip('.')}."
        return Stop("tool_error", f"No call could run in {self._errors} turns in a row. {last} {remedy}")

    def _overspent(self) -> Stop | None:
        limits, usage = self._limits, self._transcript.usage
        tokens = usage.input_tokens + usage.output_tokens
        if limits.token_budget is not None and tokens >= limits.token_budget:
            used = f"{tokens:,} tokens of {limits.token_budget:,} are used."
            return Stop("budget", f"{used} Resume with a higher --token-budget.")
        if limits.max_cost is not None and self._transcript.priced_cost >= limits.max_cost:
            used = f"${self._transcript.priced_cost:.4f} of ${limits.max_cost:g} is spent."
            return Stop("budget", f"{used} Resume with a higher --max-cost.")
        return None


def _signature(call: Call) -> str:
    """The same for equal calls, in whatever order their keys were written."""
    try:
        return json.dumps([call.tool, call.args], sort_keys=True, default=repr)
    except (TypeError, ValueError):  # `run_loop` takes any Python value.
        return repr([call.tool, call.args])


def _named(call: Call) -> str:
    return one_line(f"{call.tool}({', '.join(f'{key}={value!r}' for key, value in call.args.items())})")

"""Why a run ends. The rules are decisions only: they read the record and return a value."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loopbox.base.text import count, one_line

from . import prompts
from .messages import Call, Reply, ToolResult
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


@dataclass(frozen=True)
class Stop:
    reason: Reason
    text: str
    """The answer if the run finished. Otherwise the refusal: what happened, and what to try."""
    lasting: bool = False
    """Any other run would end the same way until a person acts: a wrong key, a spent quota, a full disk."""


@dataclass(frozen=True)
class Limits:
    max_turns: int = 25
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
        self._spelling = ""
        self._errors = self._nudges = 0
        self._warned = self._acted = False

    def before_turn(self) -> Stop | None:
        if self._transcript.turns >= self._limits.max_turns:
            used = count(self._transcript.turns, "turn")
            return Stop("max_turns", f"The model used its {used}. Resume the run, or raise --max-turns.")
        return self._overspent()

    def before_call(self, call: Call) -> Stop | None:
        most = self._limits.max_tool_calls
        if most is not None and self._transcript.calls >= most:
            spent = f"The budget of {count(most, 'tool call')} is spent, so {one_line(call.tool)} did not run."
            return Stop("budget", f"{spent} Raise it (--max-tool-calls) to go on.")
        previous, self._spelling = self._spelling, _spelling(call)  # Taken now: a tool may change its arguments.
        if self._limits.max_repeats == 0 and previous == self._spelling:
            return Stop("repeated_call", f"{_named(call)} repeats the call before it, so it did not run. Remove it.")
        return self._overspent()

    def after_call(self, call: Call, result: ToolResult) -> Stop | None:
        self._last, self._nudges, self._acted = (call, result), 0, True
        self._errors = 0 if result.ok else self._errors + 1
        self._steps.append(hash((self._spelling, result.text)))
        if self._errors < self._limits.max_tool_errors:
            return None
        failure = f"{one_line(call.tool)} could not run: {one_line(result.text, 300)}"
        if self._errors == 1:
            return Stop("tool_error", f"{failure} (correct the call or the tool)")
        remedy = "Try a stronger model, or raise --max-tool-errors."
        return Stop("tool_error", f"{self._errors} calls in a row failed. {remedy} The last one, {failure}")

    def after_turn(self) -> Stop | str | None:
        """A stop, or a warning for the model. A streak of nothing but errors is left to `max_tool_errors`."""
        most, acted, self._acted = self._limits.max_repeats, self._acted, False
        if not acted:
            return None
        if not most or not self._last or self._errors > 1 or repeats(self._steps) < max(2, most):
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

    def on_unusable(self, reply: Reply) -> Stop | str:
        """A stop, or a nudge, for a reply that is neither a call nor an answer."""
        if reply.ending == "refused":
            words = f" ({one_line(reply.text, 300)})" if reply.text.strip() else ""
            return Stop("model_error", f"The model refused{words}. Reword the task, or try another model.")
        self._nudges += 1
        if self._nudges <= MAX_NUDGES:
            return prompts.CUT_OFF if reply.ending == "cut_off" else prompts.EMPTY
        fault = "cut off" if reply.ending == "cut_off" else "empty or only reasoning"
        remedy = "Raise --max-output-tokens, lower --effort, or try another model."
        return Stop("model_error", f"The model's replies were {fault}, after {MAX_NUDGES} nudges. {remedy}")

    def turns_low(self) -> str | None:
        left = self._limits.max_turns - self._transcript.turns
        return prompts.turns_low(left) if self._transcript.turns and left in (1, 3) else None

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


def _spelling(call: Call) -> str:
    """The same for equal calls, in whatever order their keys were written."""
    try:
        return json.dumps([call.tool, call.args], sort_keys=True, default=repr)
    except (TypeError, ValueError):  # `run_loop` takes any Python value.
        return repr([call.tool, call.args])


def _named(call: Call) -> str:
    return one_line(f"{call.tool}({', '.join(f'{key}={value!r}' for key, value in call.args.items())})")

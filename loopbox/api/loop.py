"""`loopbox.run_loop`: the loop at its strictest, over plain functions, with no box and nothing on disk."""

import sys
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from loopbox import __version__
from loopbox.agent.context import Budget, Context
from loopbox.agent.events import Opened
from loopbox.agent.loop import Loop
from loopbox.agent.messages import ToolResult, ToolSpec
from loopbox.agent.plan import Plan, parse_plan
from loopbox.agent.stops import Limits, Rules, Stop
from loopbox.agent.tools.tool import Tool
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.record.events import Connected, Entry, Event, Inputs, Started, Stopped
from loopbox.record.ledger import Ledger
from loopbox.record.receipt import Receipt


def run_loop(plan: Sequence[Mapping[str, Any]], tools: Mapping[str, Callable[..., object]], budget: int = 5) -> Receipt:
    """Make the calls of `plan`, each `{"tool": name, "args": {...}}`, in order.

    At most `budget` calls run. A call equal to the one before it does not run, and a tool that raises ends the run.
    A plan that ends is `answered`, with its last result as text.
    """
    if not isinstance(budget, int) or budget < 0:
        raise InputError(f"budget should be a whole number of calls, 0 or more, but is {budget!r}.")
    if not isinstance(tools, Mapping):
        raise InputError('tools should map names to functions, as in {"add": add}.')
    calls, ledger = parse_plan(plan), Ledger()
    model, transcript = Plan(calls), ledger.transcript

    def emit(event: Event) -> None:
        ledger.apply(Entry(time.time(), event))

    toolbox = Toolbox(
        (Tool(ToolSpec(name, "", {}), tools[name]) for name in tools), Deadline(), limit=lambda: sys.maxsize
    )
    limits = Limits(max_turns=len(calls) + 1, max_tool_calls=budget, max_repeats=0, max_tool_errors=1)
    emit(Started(uuid.uuid4().hex[:12], "run", {}, Inputs(), __version__))
    emit(Connected(model.name, sys.maxsize, scripted=True))
    emit(Opened("", toolbox.specs, ""))
    context = Context(Budget(sys.maxsize, model), transcript, emit, Deadline())
    stop = Loop(transcript, context, toolbox, Rules(limits, transcript), emit).run()
    if stop.reason == "answered":
        results = [message.text for message in transcript.messages if isinstance(message, ToolResult)]
        stop = Stop("answered", results[-1] if results else "")
    emit(Stopped(stop))
    return ledger.receipt(None)

"""Running calls. Whatever is wrong with a call becomes a result for the model to read."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal

from loopbox.agent.excerpts import shortened
from loopbox.agent.messages import Call, Reply, ToolResult, ToolSpec
from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.text import cut, encodable

from .dialects import translated
from .tool import CannotRun, Outcome, Tool

Guard = Callable[[Tool, Call], str | None]
"""Returns why a call may not run."""


class Toolbox:
    def __init__(
        self,
        tools: Iterable[Tool],
        deadline: Deadline,
        *,
        limit: Callable[[], int],
        guards: Sequence[Guard] = (),
        after: Callable[[Tool, Call, ToolResult], str | None] = lambda tool, call, result: None,
        mask: Callable[[str], str] = str,
    ) -> None:
        """`limit` gives the characters in a result. What `after` returns is added to the result."""
        self._tools, self._deadline = {tool.spec.name: tool for tool in tools}, deadline
        self._limit, self._guards, self._after, self._mask = limit, guards, after, mask

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self._tools.values() if tool.offered)

    def changes(self, call: Call) -> bool:
        return call.tool in self._tools and self._tools[call.tool].changes

    def ends(self, call: Call) -> Literal["done", "gave_up"] | None:
        return self._tools[call.tool].ends if call.tool in self._tools else None

    def understood(self, call: Call) -> Call:
        """The call in the tools' own terms, which is how guards, the trace and a replay see it."""
        if call.tool not in self._tools or self._tools[call.tool].built_in:
            call = translated(call, [name for name, tool in self._tools.items() if tool.built_in])
        tool = self._tools.get(call.tool)
        return replace(call, args=tool.in_own_names(call.args)) if tool else call

    def done_last(self, reply: Reply) -> Reply:
        return replace(reply, calls=tuple(sorted(reply.calls, key=lambda call: bool(self.ends(call)))))

    def run(self, call: Call) -> ToolResult:
        try:
            tool = self._tool_for(call)
            call = replace(call, args=tool.parse(call.args))
            for guard in self._guards:
                if reason := guard(tool, call):
                    return ToolResult(call.id, self._shown(f"BLOCKED: {reason}"), "blocked")
            value = tool(self._deadline, **call.args) if tool.takes_deadline else tool(**call.args)
        except SandboxError:
            raise
        except (Exception, SystemExit) as error:  # A user's own tool may raise anything.
            text = str(error) if isinstance(error, CannotRun) else f"{type(error).__name__}: {error}"
            return ToolResult(call.id, self._shown(text), "error")
        outcome = value if isinstance(value, Outcome) else Outcome(_as_text(value))
        text = encodable(self._mask(outcome.text)) if tool.ends else self._shown(outcome.text)
        result = replace(outcome, text=text).as_result(call.id)
        if remark := self._after(tool, call, result):
            remark = cut(remark, self._limit() // 4)
            return replace(result, text=self._shown(f"{shortened(text, self._limit() - len(remark) - 2)}\n\n{remark}"))
        return result

    def _tool_for(self, call: Call) -> Tool:
        if call.problem:
            raise CannotRun(call.problem)
        if call.tool not in self._tools:
            offered = ", ".join(spec.name for spec in self.specs)
            raise CannotRun(f"There is no tool named {call.tool!r}. The tools are: {offered}")
        return self._tools[call.tool]

    def _shown(self, text: str) -> str:
        return cut(encodable(self._mask(text)), self._limit())


def _as_text(value: object) -> str:
    if isinstance(value, dict | list):
        try:
            return json.dumps(value, ensure_ascii=False, default=str)
        except (TypeError, ValueError):
            return str(value)
    return str(value)

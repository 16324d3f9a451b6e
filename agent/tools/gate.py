"""Holds commands that would destroy the work until a person says yes.

It is a courtesy against slips, and is easy to get around on purpose. The box is the boundary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from loopbox.agent.messages import Call
from loopbox.base.deadline import Deadline

from .danger import danger
from .tool import Tool

Mode = Literal["ask", "all", "off"]
Confirm = Callable[[Call, str, Deadline], bool]
"""Asks a person whether the call may run, given why it was held."""


@dataclass(frozen=True)
class Gate:
    mode: Mode
    workdir: str
    confirm: Confirm | None
    deadline: Deadline

    def __call__(self, tool: Tool, call: Call) -> str | None:
        if self.mode == "off" or not tool.changes:
            return None
        why = danger(call.args["cmd"], self.workdir) if call.tool == "run_command" else None
        if why is None and self.mode == "all":
            why = "every command and change needs approval"
        if why is None or (self.confirm and self.confirm(call, why, self.deadline)):
            return None
        answer = "The user did not approve it" if self.confirm else "Nobody is here to approve it"
        return f"{why}. {answer}, so it did not run. Find a narrower way."

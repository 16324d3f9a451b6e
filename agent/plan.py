"""A scripted stand-in for a model: one given call a turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError

from .messages import Call, Page, Reply, Usage
from .model import Listener

NAME = "plan"
_FREE = Usage(cost_usd=0)
_SHAPE = '{"tool": "run_command", "args": {"cmd": "ls"}}'


@dataclass(frozen=True)
class Planned:
    tool: str
    args: dict[str, Any] = field(default_factory=dict)


def parse_plan(data: object, where: str = "The plan") -> tuple[Planned, ...]:
    if not isinstance(data, list | tuple):
        raise InputError(f"{where} must be a list of calls, such as [{_SHAPE}].")
    plan = []
    for number, step in enumerate(data, 1):
        if not isinstance(step, Mapping) or not isinstance(step.get("tool"), str):
            raise InputError(f'{where}, call {number}: "tool" is missing. Write each call like {_SHAPE}.')
        if unknown := set(step) - {"tool", "args"}:
            raise InputError(f"{where}, call {number}: unknown key {min(map(repr, unknown))}. Write it like {_SHAPE}.")
        args = {} if step.get("args") is None else step["args"]
        if not isinstance(args, Mapping) or not all(isinstance(name, str) for name in args):
            raise InputError(f'{where}, call {number}: "args" must be an object, as in {_SHAPE}.')
        plan.append(Planned(step["tool"], dict(args)))
    return tuple(plan)


class Plan:
    name = NAME
    room = size = None

    def __init__(self, calls: Sequence[Planned], played: int = 0) -> None:
        self._calls, self._played = calls, played

    def ask(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        self._played += 1
        if self._played > len(self._calls):
            return Reply("The plan has ended.", usage=_FREE)
        step = self._calls[self._played - 1]
        return Reply(calls=(Call(f"call_{self._played}", step.tool, step.args),), usage=_FREE)

    def close(self) -> None:
        """A plan holds nothing open."""

"""Where tools come from. The box's, the user's functions and any others all arrive as a `ToolSource`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from loopbox.base.deadline import Deadline, in_background
from loopbox.base.errors import InputError

from .tool import Tool, tool

ToolSource = AbstractContextManager[Sequence[Tool]]
"""Entered once the box is open, and left when the work ends. A tool that waits must take the deadline."""


def functions(given: Iterable[Callable[..., object]]) -> ToolSource:
    """A user's own functions, which run on the host."""
    tools = [function if isinstance(function, Tool) else tool(function) for function in given]
    return nullcontext([replace(one, function=partial(_bounded, one), takes_deadline=True) for one in tools])


def _bounded(function: Tool, deadline: Deadline, /, **args: object) -> object:
    """The function knows nothing of deadlines, so it runs in a thread that can be left behind."""
    return deadline.result(in_background(lambda: function(**args)))


@contextmanager
def open_tools(sources: Iterable[ToolSource]) -> Iterator[list[Tool]]:
    with ExitStack() as stack:
        tools = [one for source in sources for one in stack.enter_context(source)]
        # A run can do without these, so a tool of the user's may take the name.
        spare = [one for one in tools if not one.offered or one.ends == "gave_up"]
        taken = {one.spec.name for one in tools if one not in spare}
        tools = [one for one in tools if not (one in spare and one.spec.name in taken)]
        names = [one.spec.name for one in tools]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"There are two tools named {twice[0]}. Rename yours.")
        yield tools

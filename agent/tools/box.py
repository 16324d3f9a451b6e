"""loopbox's own tools, put together: those for files, the one for commands, and the two that end a run."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Annotated

from loopbox.agent.messages import Call
from loopbox.sandbox.box import Box

from .commands import CommandTools
from .files import FileTools
from .sources import ToolSource
from .tool import tool


@dataclass(frozen=True)
class BoxTools:
    box: Callable[[], Box]
    """The box may be replaced between calls."""
    command_timeout: float
    limit: Callable[[], int]
    """Characters in one result."""
    mask: Callable[[str], str] = str

    @property
    def commands(self) -> CommandTools:
        return CommandTools(self.box, self.command_timeout, self.limit, self.mask)

    def source(self, *, read_only: bool = False) -> ToolSource:
        files = FileTools(self.box, self.limit, self.mask)
        reader = replace(tool(files.read_file), changes=False)
        foreign = [replace(tool(one), offered=False) for one in (files.apply_patch, files.insert_lines)]
        writers = [] if read_only else [tool(files.write_file), tool(files.edit_file), *foreign]
        tools = (reader, *writers, tool(self.commands.run_command), DONE, GIVE_UP)
        return nullcontext([replace(one, built_in=True) for one in tools])


def done(summary: Annotated[str, "What you changed and how you know it works"] = "") -> str:
    """Finish the task. The checks then run, and you are told if they fail."""
    return summary


def give_up(reason: str) -> str:
    """Stop, because the task cannot be done honestly. Better than a fix that only fools the tests."""
    return reason.strip() or "The model gave no reason."


DONE = replace(tool(done), changes=False, ends="done")
GIVE_UP = replace(tool(give_up), changes=False, ends="gave_up")


def subject(call: Call) -> str:
    """What a call is about, for a view that has one line for it."""
    for key in ("cmd", "command", "path", "file_path", "summary", "reason"):
        if key in call.args:
            return str(call.args[key])
    return str(call.args or "")

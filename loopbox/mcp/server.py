"""The tools, and the server on stdio. No tool has an argument for a setting, or for a file of the host's."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

from loopbox import __version__
from loopbox.base.deadline import POLL, Cancelled, Deadline, in_background
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import encodable
from loopbox.report.history import read_history
from loopbox.runner.lifecycle import run_job
from loopbox.runner.verify import verify_patch

from . import answers
from .answers import Answer
from .operations import Operation, Operations
from .scope import Scope

_LONGEST_WAIT = 45
_PAGE = 50_000
_LONGEST_COMMAND = 100_000
Command = Annotated[str, Field(max_length=_LONGEST_COMMAND, pattern=r"^[^\x00]+$")]
Repo = Annotated[str | None, Field(description="A folder in the server's. By default, the first of those.")]
Checks = Annotated[
    list[Command] | None, Field(description="Commands that must pass, beside the server's own.", max_length=20)
]
Wait = Annotated[float, Field(description=f"Seconds to wait for the end, at most {_LONGEST_WAIT}.", ge=0)]


class Tools:
    def __init__(self, scope: Scope, operations: Operations, deadline: Deadline) -> None:
        self._scope, self._operations, self._deadline = scope, operations, deadline

    def run_command(self, command: Command, repo: Repo = None, wait_seconds: Wait = _LONGEST_WAIT) -> Answer:
        """Run a shell command in a fresh container, on a copy of the repository. Changes are thrown away."""
        job = self._scope.job(repo)
        return self._awaited(
            self._operations.begin(lambda caller: answers.of_command(job, command, caller)), wait_seconds
        )

    def verify_patch(
        self, patch: str, repo: Repo = None, checks: Checks = None, wait_seconds: Wait = _LONGEST_WAIT
    ) -> Answer:
        """Judge a unified diff: the checks run without it and with it, in fresh containers. Nothing is applied."""
        job, data = self._scope.job(repo, checks=checks or ()), encodable(patch).encode()
        return self._awaited(self._operations.begin(lambda caller: verify_patch(job, data, None, caller)), wait_seconds)

    def start_run(self, task: str, repo: Repo = None, checks: Checks = None, wait_seconds: Wait = 1) -> Answer:
        """Have a coding agent work on a copy of the repository, in a container. Then use poll_run and read_diff."""
        job = self._scope.job(repo, task, checks or ())
        return self._awaited(self._operations.begin(lambda caller: run_job(job, caller)), wait_seconds)

    def poll_run(self, id: str, wait_seconds: Wait = _LONGEST_WAIT) -> Answer:
        """Wait for anything whose `state` is `running`, and get its result."""
        found = self._operations.find(id)
        return self._awaited(found, wait_seconds) if found else answers.of_run(self._scope.run(id))

    def stop_run(self, id: str) -> Answer:
        """Stop what this server has started. A run keeps its patch so far."""
        if not (found := self._operations.find(id)):
            raise InputError("This server has started nothing with that id.")
        found.deadline.interrupt()
        return self._awaited(found, _LONGEST_WAIT)

    def read_diff(self, id: str, offset: Annotated[int, Field(ge=0)] = 0) -> Answer:
        """Read the patch of a run that has ended. If there is a `next_offset`, ask again from there."""
        (folder := self._scope.run(id)).require_ended()
        history = read_history(folder)
        if history.patch is None or history.mask is None:
            raise InputError(
                "The patch was altered after the run, or holds a secret. The user can read it with `loopbox diff`."
            )
        text = encodable(history.mask(history.patch.decode(errors="surrogateescape")))
        more = {"next_offset": offset + _PAGE} if len(text) > offset + _PAGE else {}
        return {"id": id, "verdict": history.receipt.verdict, "diff": text[offset : offset + _PAGE], **more}

    def _awaited(self, begun: Operation, seconds: float) -> Answer:
        patience = Deadline(min(seconds, _LONGEST_WAIT), self._deadline)
        while not wait([begun.future], POLL).done:
            if patience.over:
                return {"id": begun.id, "state": "running", "turns": begun.turns, "doing": begun.doing}
        if isinstance(result := begun.future.result(), dict):
            return {"id": begun.id, **result}
        return answers.of_run(self._scope.run(begun.id))


def serve(scope: Scope, deadline: Deadline) -> None:
    """Until stdin closes, or `deadline` is interrupted."""
    folders = ", ".join(map(str, scope.folders))
    about = f"Runs commands, patches and coding agents in throwaway containers, on copies of what is in {folders}."
    server = MCPServer("loopbox", instructions=about, version=__version__, log_level="WARNING")
    with closing(operations := Operations(stopping := Deadline(parent=deadline))):
        tools = Tools(scope, operations, stopping)
        for one in (tools.run_command, tools.verify_patch, tools.start_run, tools.stop_run):
            server.add_tool(_explaining(one), annotations=ToolAnnotations(destructive_hint=False))
        for other in (tools.poll_run, tools.read_diff):
            server.add_tool(_explaining(other), annotations=ToolAnnotations(read_only_hint=True))
        serving = in_background(server.run)
        while not (wait([serving], POLL).done or deadline.over):
            pass
    if not serving.done():  # The SDK's reader of stdin cannot be woken, and would keep the process alive.
        os._exit(130)
    serving.result()


def _explaining(tool: Callable[..., Answer]) -> Callable[..., Answer]:
    @functools.wraps(tool)
    def explained(**args: Any) -> Answer:
        try:
            return tool(**args)
        except (LoopboxError, OSError) as error:
            raise ToolError(encodable(str(error))) from None
        except Cancelled as error:
            raise ToolError(f"It was stopped ({error.cause}).") from None

    return explained

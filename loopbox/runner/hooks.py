"""The user's own programs, run on the host: hooks and `--on-green`. All of them end with the run's limits."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from loopbox.agent.messages import Call, ToolResult
from loopbox.agent.model import Remark
from loopbox.base.deadline import POLL, Deadline
from loopbox.base.text import cut, one_line, readable
from loopbox.record.events import Listen, OnGreenStarted
from loopbox.record.ledger import PATCH_FILE, Ledger
from loopbox.settings.values import Hooks, HostCommand

MOST_OUTPUT = 64 << 20
"""Bytes on each stream. A program that writes more is killed."""
_LONGEST_REASON = 4000
_BROKEN = "a hook failed, so the call did not run."


@dataclass(frozen=True)
class _Ending:
    status: int | None
    """None if it ran out of time, or `flooded`."""
    stdout: str = ""
    stderr: str = ""
    flooded: bool = False

    @property
    def fault(self) -> str:
        if self.flooded:
            return f"wrote over {MOST_OUTPUT >> 20} MB"
        return "timed out" if self.status is None else f"exited with {self.status}: {self.stderr}"


class HookRunner:
    def __init__(self, hooks: Hooks | None, ledger: Ledger, emit: Listen, mask: Callable[[str], str]) -> None:
        self._hooks, self._ledger, self._emit, self._mask = hooks or Hooks(), ledger, emit, mask
        self._has_blocked_stop = False
        self.stop_hook_broke = False
        """The last time that they were asked."""

    @property
    def watches_calls(self) -> bool:
        return bool(self._hooks.before_tool or self._hooks.after_tool)

    def before_tool(self, call: Call, deadline: Deadline) -> str | None:
        """A hook that breaks blocks: it may have been the one that would have said no."""
        about = {"tool": call.tool, "args": call.args}
        for command in self._hooks.before_tool:
            if reason := self._vote(command, "before_tool", about, deadline, broken=_BROKEN):
                return reason
        return None

    def after_tool(self, call: Call, result: ToolResult, deadline: Deadline) -> str | None:
        about = {"tool": call.tool, "args": call.args, "result": result.text, "exit_code": result.exit_code}
        return self._votes(self._hooks.after_tool, "after_tool", about, deadline)

    def stop(self, files_changed: list[str], verdict: str, deadline: Deadline) -> str | None:
        about = {"stop_hook_active": self._has_blocked_stop, "files_changed": files_changed, "verdict": verdict}
        self.stop_hook_broke = False
        reasons = self._votes(self._hooks.stop, "stop", about, deadline)
        if reasons:
            self._has_blocked_stop = True
            self._emit(Remark(f"A stop hook says not yet: {one_line(reasons, 300)}"))
        return reasons

    def _votes(
        self, commands: tuple[HostCommand, ...], event: str, about: dict[str, Any], deadline: Deadline
    ) -> str | None:
        return "\n".join(filter(None, [self._vote(command, event, about, deadline) for command in commands])) or None

    def _vote(
        self, command: HostCommand, event: str, about: dict[str, Any], deadline: Deadline, broken: str | None = None
    ) -> str | None:
        started, turn = self._ledger.started, self._ledger.transcript.total_turns
        message = {"event": event, "run_id": started.id, "task": started.job.get("task"), "turn": turn, **about}
        ending = _run(command, json.dumps(message, default=str).encode(), {}, self._hooks.timeout, deadline)
        try:
            reason = _reason(ending)
        except ValueError as error:
            self._emit(Remark(f"The {event} hook `{one_line(command.cmd)}` {one_line(self._mask(str(error)), 350)}"))
            self.stop_hook_broke |= event == "stop"
            return broken
        return None if reason is None else cut(self._mask(reason.strip()), _LONGEST_REASON) or "A hook said no."


def _reason(ending: _Ending) -> str | None:
    """Why the hook blocks, or None if it does not. ValueError if it broke."""
    if ending.status == 2:
        return ending.stderr
    if ending.status != 0:
        raise ValueError(ending.fault)
    text, end = ending.stdout.lstrip("\ufeff"), 0
    for start in re.finditer(r"^[ \t]*(?=\{)", text, re.MULTILINE):  # A hook may log before it answers.
        if start.end() < end:
            continue
        try:
            answer, end = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError):
            raise ValueError("printed JSON that cannot be read.") from None
        decision = str(answer.get("decision") or "allow").lower()
        if decision == "block":
            return str(answer.get("reason") or "")
        if decision not in ("allow", "approve"):
            raise ValueError(f'gave the decision {one_line(decision)!r}. Write "block" or "allow".')
    return None


def on_green(
    command: HostCommand,
    folder: Path,
    ledger: Ledger,
    emit: Listen,
    timeout: float,
    deadline: Deadline,
    mask: Callable[[str], str],
) -> None:
    """Once for a patch that passed. The receipt is on disk by now."""
    if not ledger.saved or ledger.verdict != "passed" or ledger.on_green_patch == ledger.saved.patch:
        return
    emit(OnGreenStarted(ledger.saved.patch))
    variables = {
        "LOOPBOX_RUN_ID": ledger.started.id,
        "LOOPBOX_RUN_DIR": str(folder),
        "LOOPBOX_RECEIPT": str(folder / "receipt.json"),
        "LOOPBOX_PATCH": str(folder / PATCH_FILE),
        "LOOPBOX_SOURCE": ledger.origin.location if ledger.origin else "",
    }
    ending = _run(command, b"", variables, timeout, deadline)
    outcome = "ran" if ending.status == 0 else f"FAILED: it {one_line(mask(ending.fault), 350)}"
    output = cut(mask(ending.stdout + (ending.stderr if ending.status == 0 else "")), _LONGEST_REASON).strip()
    emit(Remark(f"--on-green {outcome}\n{output}".strip()))


def _run(
    command: HostCommand, stdin: bytes, variables: Mapping[str, str], timeout: float, deadline: Deadline
) -> _Ending:
    """Through files, not pipes: neither a program that reads nothing nor a child that lingers can stall it."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        streams: dict[str, Any] = {"stdin": given, "stdout": out, "stderr": err}
        env = {**os.environ, **variables}
        try:
            process = subprocess.Popen(command.cmd, shell=True, cwd=command.cwd, env=env, process_group=0, **streams)
        except OSError as error:
            return _Ending(127, "", str(error))
        status, limit = None, Deadline(timeout, deadline)
        while status is None and not limit.over and max(_size(out), _size(err)) <= MOST_OUTPUT:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(POLL)
        if status is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            deadline.check()
        if max(_size(out), _size(err)) > MOST_OUTPUT:
            return _Ending(None, flooded=True)
        stdout, stderr = (readable(os.pread(file.fileno(), _size(file), 0)) for file in (out, err))
        return _Ending(status, stdout, stderr)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size

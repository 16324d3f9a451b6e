"""The host's side of the command channel: one shell in a box, running supervisor.sh.

Nothing here knows the engine. Settings and secrets travel as shell code on stdin, never in an argument or in
the engine's records. No wait is longer than `POLL`, so every caller can look at its deadline.
"""

import re
import secrets
import shlex
import time
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Protocol

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.text import encodable, one_line
from loopbox.sandbox.box import Piece, Sink

from .capture import Capture

STATE = "/dev/loopbox"
"""The supervisor's own tmpfs. It is apart from /tmp, which commands empty and fill, and no image has it."""
PATIENCE = 60
"""Seconds that an engine may take to do what normally takes a fraction of one."""

SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash --norc -s; exec sh -s"]

ATTACHED = ["sh", f"{STATE}/attached"]
"""A script that is stored first, since no setting may be an argument."""
_LONG = 2048


class Stream(Protocol):
    """The three standard streams of a `SHELL` in a box."""

    @property
    def ended(self) -> bool:
        """Its output is over, and all of it has been returned."""

    def send(self, data: bytes) -> None:
        """Never blocks: what does not fit now goes out during `receive`."""

    def receive(self, seconds: float) -> list[Piece]: ...

    def exit_code(self, deadline: Deadline) -> int:
        """The engine's word, once `ended`."""

    def close(self) -> None: ...


class Broken(SandboxError):
    """A shell in the box died or stopped answering. The box may still be sound."""


class ShellCall:
    """The output of one command."""

    def __init__(self, keep: int = 0, sink: Sink | None = None, token: str | None = None) -> None:
        self.token = token or secrets.token_hex(12)
        self.stdout = Capture(self.token, keep, partial(sink, "stdout") if sink else None)
        self.stderr = Capture(self.token, keep, partial(sink, "stderr") if sink else None)

    def begun(self) -> bool:
        return self.stdout.begin is not None

    def finished(self) -> bool:
        return self.stdout.end is not None and self.stderr.end is not None


class Channel:
    def __init__(self, stream: Stream, settings: str) -> None:
        self.stream = stream
        self.send(f"{_supervisor()}\n{settings}")

    def send(self, code: str) -> None:
        self.stream.send(_line(code))

    def send_last(self, code: str, deadline: Deadline) -> None:
        """For code that answers before more is sent. A shell reads byte by byte, so `head` reads long code for it."""
        if len(data := _line(code)) > _LONG:
            ready = ShellCall()
            self.send(f'lb_reply {ready.token} 0; eval "$(head -c {len(data)})"')
            self._answer(ready, deadline, PATIENCE)
        self.stream.send(data)

    def follow(self, call: ShellCall, until: Callable[[], bool], limit: Deadline) -> bool:
        """Feed `call` until the condition holds. False if the shell or `limit` ends first."""
        while not until():
            if self.stream.ended or limit.over:
                return False
            for name, data in self.stream.receive(min(POLL, limit.remaining)):
                (call.stdout if name == "stdout" else call.stderr).feed(data)
        return True

    def ask(self, code: str, deadline: Deadline, seconds: float = PATIENCE) -> int:
        """Run `code` in the supervisor itself, and return its status."""
        call = ShellCall()
        self.send(f"{code}\nlb_reply {call.token} $?")
        return self._answer(call, deadline, seconds)

    def store(self, path: str, data: bytes, deadline: Deadline) -> None:
        ready = ShellCall()
        self.send(f"lb_receive {ready.token} {len(data)} {shlex.quote(path)}")
        self._answer(ready, deadline, PATIENCE)
        # Podman holds back a last lone Ctrl-P, in case it begins the keys that detach. The shell skips the newline.
        self.stream.send(data + b"\n")
        self._answer(ShellCall(token=ready.token), deadline, PATIENCE + len(data) / 100_000)

    def close(self) -> None:
        self.stream.close()

    def _answer(self, call: ShellCall, deadline: Deadline, seconds: float) -> int:
        started = time.monotonic()
        if self.follow(call, call.finished, Deadline(seconds, deadline)) and call.stdout.end:
            return call.stdout.end.number
        deadline.check()
        if not self.stream.ended:
            raise Broken(f"The box did not answer in {time.monotonic() - started:.0f} s. Is the engine overloaded?")
        said = one_line((call.stdout.stray + call.stderr.stray).decode(errors="replace"), 300)
        raise Broken(f"The shell in the box ended early{': ' + said if said else '.'}")


def _line(code: str) -> bytes:
    try:
        return code.encode(errors="surrogateescape") + b"\n"
    except UnicodeEncodeError:
        return encodable(code).encode() + b"\n"


@cache
def _supervisor() -> str:
    return re.sub(r"(?m)^ *(#.*\n)?", "", files(__package__).joinpath("supervisor.sh").read_text())

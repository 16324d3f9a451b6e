"""Talking to the engine: calls that honour a deadline, and the raw streams of an exec or an attach."""

import selectors
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import docker
from docker.errors import DockerException

from loopbox.base.deadline import Deadline, in_background
from loopbox.base.errors import SandboxError
from loopbox.sandbox.box import Piece, Terminal
from loopbox.sandbox.shell.channel import ATTACHED, PATIENCE, SHELL

from .errors import engine_errors

T = TypeVar("T")
_HEADER = struct.Struct(">BxxxL")
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_CHUNK = 256 * 1024
_NO_KEYS = "ctrl-^,ctrl-],ctrl-^,ctrl-],ctrl-^"
"""Some keys must detach from a terminal. The usual ones begin with Ctrl-P, which a shell needs."""


def ask(doing: str, request: Callable[[], T], deadline: Deadline) -> T:
    """For requests that leave nothing behind if they are abandoned."""
    with engine_errors(doing):
        return deadline.result(in_background(request))


def endpoint(api: docker.APIClient, path: str) -> str:
    return f"{api.base_url}/v{api.api_version}{path}"


class Hijacked:
    """A connection that the engine has turned into a process's streams."""

    def __init__(self, api: docker.APIClient, path: str, body: dict[str, Any] | None = None) -> None:
        self.ended = False
        upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
        self._response = api.post(endpoint(api, path), json=body, headers=upgrade, stream=True, timeout=PATIENCE)
        self._response.raise_for_status()
        raw: Any = self._response.raw
        reader = raw._fp.fp
        self._socket: socket.socket = reader.raw._sock
        self._socket.setblocking(False)
        self._incoming = bytearray()
        # The HTTP layer may have read past the headers.
        with suppress(*_NOT_NOW):
            self._incoming += reader.read1() or b""
        self._outgoing = bytearray()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    @property
    def backlog(self) -> int:
        return len(self._outgoing)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, data: bytes) -> None:
        self._outgoing += data
        self._flush()

    def receive(self, seconds: float) -> list[Piece]:
        if self.ended:
            return []
        if pieces := self._frames():
            return pieces
        self._selector.modify(self._socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if self._outgoing else 0))
        self._selector.select(seconds)
        self._flush()
        try:
            data = self._socket.recv(_CHUNK)
        except _NOT_NOW:
            return []
        except OSError:
            data = b""
        self.ended = not data
        self._incoming += data
        return self._frames()

    def close(self) -> None:
        self.ended = True
        self._selector.close()
        self._response.close()
        self._socket.close()

    def _flush(self) -> None:
        try:
            while self._outgoing:
                del self._outgoing[: self._socket.send(self._outgoing[:_CHUNK])]
        except _NOT_NOW:
            pass
        except OSError:
            self._outgoing.clear()  # the other side is gone, as reading will show

    def _frames(self) -> list[Piece]:
        pieces: list[Piece] = []
        while len(self._incoming) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._incoming)
            end = _HEADER.size + size
            if len(self._incoming) < end:
                break
            pieces.append(("stdout" if kind == 1 else "stderr", bytes(self._incoming[_HEADER.size : end])))
            del self._incoming[:end]
        return pieces


class Exec(Hijacked):
    """A `SHELL` in a container. Abandoned, it ends by itself when its stdin closes."""

    def __init__(
        self, api: docker.APIClient, container: str, user: str, argv: list[str] = SHELL, *, tty: bool = False
    ) -> None:
        self._api, self._tty = api, tty
        keys = _NO_KEYS if tty else None
        self._id = api.exec_create(container, argv, stdin=True, user=user, tty=tty, detach_keys=keys)["Id"]
        super().__init__(api, f"/exec/{self._id}/start", {"Detach": False, "Tty": tty})

    def exit_code(self, deadline: Deadline) -> int:
        patience = Deadline(PATIENCE)
        while not patience.over:
            state = ask("read a command's exit code", lambda: self._api.exec_inspect(self._id), deadline)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            deadline.sleep(0.005)
        raise SandboxError("The engine closed a command's output but gives no exit code. Check the engine's log.")


class AttachedExec(Exec):
    def __init__(self, api: docker.APIClient, container: str, user: str, terminal: Terminal | None) -> None:
        super().__init__(api, container, user, ATTACHED, tty=bool(terminal))
        if terminal:
            self.resize(terminal)

    def end_input(self) -> None:
        with suppress(OSError):  # Not the socket's own method, which for TLS would also end the decrypting.
            socket.socket.shutdown(self._socket, socket.SHUT_WR)

    def resize(self, terminal: Terminal) -> None:
        with suppress(DockerException, OSError):  # It may have ended.
            self._api.exec_resize(self._id, terminal.rows, terminal.columns)

    def _frames(self) -> list[Piece]:
        """A terminal has one stream, without frames."""
        if not self._tty:
            return super()._frames()
        data, self._incoming = bytes(self._incoming), bytearray()
        return [("stdout", data)] if data else []

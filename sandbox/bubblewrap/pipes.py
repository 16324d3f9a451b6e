"""The streams of a shell that the launcher starts in a bubblewrap box."""

import os
import selectors
import socket
from contextlib import suppress

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.shell.channel import Piece

_CHUNK = 256 * 1024


class Pipes:
    """Socket pairs in fact: unlike pipes, they cannot be opened again through /proc."""

    def __init__(self, launcher: socket.socket) -> None:
        self.ended = False
        self._outgoing = bytearray()
        self._status: bytes | None = None
        self._selector = selectors.DefaultSelector()
        self._ours, theirs = zip(*(socket.socketpair() for _ in range(4)), strict=True)
        self._stdin, self._stdout, self._stderr, self._exit = self._ours
        for end in self._ours:
            end.setblocking(False)
        for end in (self._stdout, self._stderr, self._exit):
            self._selector.register(end, selectors.EVENT_READ)
        try:
            socket.send_fds(launcher, [b"+"], [end.fileno() for end in theirs])
        except OSError as error:
            self.close()
            raise SandboxError(f"The box is gone: {os.strerror(error.errno or 0)}.") from error
        finally:
            for end in theirs:
                end.close()

    def send(self, data: bytes) -> None:
        waiting = bool(self._outgoing)
        self._outgoing += data
        try:
            while self._outgoing:
                del self._outgoing[: self._stdin.send(self._outgoing[:_CHUNK])]
        except BlockingIOError:
            pass
        except OSError:
            self._outgoing.clear()
        if waiting and not self._outgoing:
            self._selector.unregister(self._stdin)
        elif self._outgoing and not waiting:
            self._selector.register(self._stdin, selectors.EVENT_WRITE)

    def receive(self, seconds: float) -> list[Piece]:
        if self.ended:
            return []
        exited = self._status is not None
        self._selector.select(0 if exited else seconds)
        self.send(b"")
        found: list[Piece] = [("stdout", _read(self._stdout) or b""), ("stderr", _read(self._stderr) or b"")]
        pieces = [piece for piece in found if piece[1]]
        if not exited:
            self._status = _read(self._exit)
        # A job that outlives the shell may hold the streams open, so their end is not waited for.
        self.ended = exited and not pieces
        return pieces

    def exit_code(self, deadline: Deadline) -> int:
        while self._status is None:
            deadline.check()
            self.receive(POLL)
        if not self._status:
            raise SandboxError("The box died under a running command.")
        return self._status[0]

    def close(self) -> None:
        self.ended = True
        self._outgoing.clear()
        self._selector.close()
        for end in self._ours:
            end.close()


def _read(end: socket.socket) -> bytes | None:
    """None while there is nothing to read."""
    with suppress(BlockingIOError):
        try:
            return end.recv(_CHUNK)
        except ConnectionResetError:
            return b""
    return None

"""The streams of a shell that the launcher starts in a bubblewrap box."""

import os
import selectors
import socket
import termios
from contextlib import suppress
from typing import Literal

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.box import Piece, Terminal

_CHUNK = 256 * 1024


class Pipes:
    """Socket pairs in fact: unlike pipes, they cannot be opened again through /proc.

    A `terminal` is a new one, and never the user's, into which a program could type.
    """

    def __init__(self, launcher: socket.socket, *, attached: bool = False, terminal: Terminal | None = None) -> None:
        self.ended = False
        self._outgoing = bytearray()
        self._status: bytes | None = None
        self._selector = selectors.DefaultSelector()
        pairs = [[end.detach() for end in socket.socketpair()] for _ in range(1 if terminal else 4)]
        if terminal:
            pairs[:0] = [first := list(os.openpty()), *([os.dup(end) for end in first] for _ in range(2))]
        self._ours, theirs = zip(*pairs, strict=True)
        self._stdin, self._stdout, self._stderr, self._exit = self._ours
        self._outputs: list[tuple[Literal["stdout", "stderr"], int]] = [("stdout", self._stdout)]
        self._outputs += [] if terminal else [("stderr", self._stderr)]
        for end in self._ours:
            os.set_blocking(end, False)
        for end in (*(end for _, end in self._outputs), self._exit):
            self._selector.register(end, selectors.EVENT_READ)
        try:
            if terminal:
                self.resize(terminal)
            socket.send_fds(launcher, [bytes([attached])], theirs)
        except OSError as error:
            self.close()
            raise SandboxError(f"The box is gone: {os.strerror(error.errno or 0)}.") from error
        finally:
            for end in theirs:
                os.close(end)

    @property
    def backlog(self) -> int:
        return len(self._outgoing)

    def fileno(self) -> int:
        assert isinstance(self._selector, selectors.EpollSelector)
        return self._selector.fileno()

    def send(self, data: bytes) -> None:
        if not self._ours:
            return
        waiting = bool(self._outgoing)
        self._outgoing += data
        try:
            while self._outgoing:
                del self._outgoing[: os.write(self._stdin, self._outgoing[:_CHUNK])]
        except BlockingIOError:
            pass
        except OSError:
            self._outgoing.clear()
        if waiting and not self._outgoing:
            self._selector.unregister(self._stdin)
        elif self._outgoing and not waiting:
            self._selector.register(self._stdin, selectors.EVENT_WRITE)

    def end_input(self) -> None:
        with suppress(OSError), socket.socket(fileno=os.dup(self._stdin)) as end:
            end.shutdown(socket.SHUT_WR)

    def resize(self, terminal: Terminal) -> None:
        termios.tcsetwinsize(self._stdin, (terminal.rows, terminal.columns))

    def receive(self, seconds: float) -> list[Piece]:
        if self.ended:
            return []
        exited = self._status is not None
        self._selector.select(0 if exited else seconds)
        self.send(b"")
        pieces: list[Piece] = [(name, data) for name, end in self._outputs if (data := _read(end))]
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
        ours, self._ours = self._ours, ()
        for end in ours:
            os.close(end)


def _read(end: int) -> bytes | None:
    """None while there is nothing to read."""
    try:
        return os.read(end, _CHUNK)
    except BlockingIOError:
        return None
    except OSError:  # A socket was reset, or nobody has the terminal open any more.
        return b""

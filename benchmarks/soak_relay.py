"""A relay in front of the engine, so that one run's connections can be cut and nobody else's."""

import re
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Self

from loopbox.sandbox.docker.host import find_engine

Pair = tuple[socket.socket, socket.socket]
_REQUEST = re.compile(rb"[A-Z]+ /\S* HTTP")


def engine_socket() -> str | None:
    """None if the engine is reached in another way."""
    with closing(find_engine()) as api:
        path: str | None = getattr(vars(api).get("_custom_adapter"), "socket_path", None)
    return path if path and Path(path).is_socket() else None


class Relay:
    """With `hidden`, the engine cannot see that folder, as a remote one could not: workspaces go in volumes."""

    def __init__(self, path: Path, engine: str, hidden: Path | None = None) -> None:
        self.url = f"unix://{path}"
        self._path, self._engine, self._hidden = path, engine, hidden and bytes(hidden)
        self.awaited: tuple[bytes, float] | None = None
        self._open: dict[Pair, bytes] = {}
        self._down_until = 0.0
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        self._listener = socket.create_server(str(self._path), family=socket.AF_UNIX)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self._thread.join()
        self._listener.close()
        self.cut()

    def cut(self, seconds: float = 0, *, only: bytes = b"") -> bool:
        """The connections whose last request has the words `only`, and any new one for `seconds`."""
        self._down_until = time.monotonic() + seconds
        chosen = [pair for pair, request in self._open.copy().items() if only in request]
        for pair in chosen:
            _hang_up(*pair)
        return bool(chosen or seconds)

    def cut_at(self, words: bytes, seconds: float) -> None:
        """Cut once the engine has answered the next request with these words, and before that answer arrives."""
        self.awaited = (words, seconds)

    def wait_until_up(self) -> None:
        time.sleep(max(0.0, self._down_until - time.monotonic()))

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            while not self._closing.is_set():
                if selector.select(0.05):
                    threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as engine:
            if time.monotonic() < self._down_until:
                return
            engine.connect(self._engine)
            pair = (client, engine)
            self._open[pair] = b""
            answers = threading.Thread(target=_pass_on, args=(engine, client, partial(self._answer, pair)), daemon=True)
            answers.start()
            _pass_on(client, engine, partial(self._request, pair))
            answers.join()
            del self._open[pair]

    def _request(self, pair: Pair, data: bytes) -> bytes:
        if request := _REQUEST.match(data):
            self._open[pair] = request[0]
        # A path of the same length that leads nowhere, so that the request's length still holds.
        return data.replace(self._hidden, self._hidden[:-1] + b"~") if self._hidden else data

    def _answer(self, pair: Pair, data: bytes) -> bytes:
        if (awaited := self.awaited) and awaited[0] in self._open[pair] and data.startswith(b"HTTP/"):
            self.awaited = None
            self.cut(awaited[1])
        return data


def _pass_on(source: socket.socket, target: socket.socket, look: Callable[[bytes], bytes]) -> None:
    try:
        while data := source.recv(256 * 1024):
            target.sendall(look(data))
        target.shutdown(socket.SHUT_WR)
    except OSError:
        _hang_up(source, target)


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

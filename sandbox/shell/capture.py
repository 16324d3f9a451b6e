"""Pick one call's bytes out of a stream, in bounded memory, however the stream is split into pieces."""

from collections.abc import Callable
from dataclasses import dataclass

from loopbox.sandbox.box import Output

_LONGEST_FIELDS = 100


@dataclass(frozen=True)
class Mark:
    """What the supervisor says at each end of a call. Code in the box could forge it."""

    number: int
    """At the beginning the command's pid, at the end its exit code."""
    memory_kills: int
    refused_forks: int
    processes: int


class Capture:
    """Keeps the two ends of what lies between the marks of `token`. `sink` sees all of it."""

    def __init__(self, token: str, keep: int, sink: Callable[[bytes], None] | None = None) -> None:
        self.begin: Mark | None = None
        self.end: Mark | None = None
        self.stray = b""
        """The last bytes before the call began: the engine's complaint, if it never does."""
        self._prefix = b"\x01" + token.encode()
        self._keep = keep
        self._sink = sink
        self._held = b""
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def feed(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        while data and self.end is None:
            wanted = self._prefix + (b">" if self.begin else b"<")
            before, found, after = data.partition(wanted)
            if not found:
                cut = data.rfind(b"\x01", -len(wanted))
                if cut >= 0 and wanted.startswith(data[cut:]):
                    data, self._held = data[:cut], data[cut:]
                self._add(data)
                return
            self._add(before)
            fields, newline, data = after.partition(b"\n")
            if not newline and len(fields) <= _LONGEST_FIELDS:
                self._held = found + fields
            elif (mark := _parse(fields)) is None:
                self._add(found)
                data = after
            elif self.begin is None:
                self.begin = mark
            else:
                self.end = mark

    def output(self) -> Output:
        if self._size <= self._keep:
            return Output(bytes(self._head), b"", self._size)
        half = self._keep // 2
        tail = (self._head[half:] + self._tail)[-(self._keep - half) :] if self._keep else b""
        return Output(bytes(self._head[:half]), bytes(tail), self._size)

    def note(self, text: str) -> None:
        """Add a line of loopbox's own."""
        self._store(f"\n[loopbox: {text}]\n".encode())

    def _add(self, data: bytes) -> None:
        if self.begin is None:
            self.stray = (self.stray + data)[-1000:]
        elif data:
            self._store(data)

    def _store(self, data: bytes) -> None:
        self._size += len(data)
        room = self._keep - len(self._head)
        self._head += data[:room]
        if self._keep and len(data) > room:
            self._tail += data[max(room, len(data) - self._keep) :]
            del self._tail[: -self._keep]
        if self._sink:
            self._sink(data)


def _parse(fields: bytes) -> Mark | None:
    numbers = fields.split(b" ")
    if len(fields) > _LONGEST_FIELDS or len(numbers) != 4 or not all(number.isdigit() for number in numbers):
        return None
    return Mark(*map(int, numbers))

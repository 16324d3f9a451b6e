"""Many connections over one pair of pipes. Run as a program, this is the sidecar, so it uses the standard library only.

A tunnel may have WINDOW pieces unread at the other end. So a slow reader holds up no other tunnel, and memory is
bounded on both sides.
"""

import asyncio
import itertools
import os
import struct
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Protocol

PIECE = 64 * 1024
WINDOW = 8
CONNECTIONS = 128
LINGER = 300
"""Seconds for which a connection may stay half closed."""

READY, OPEN, DATA, READ, CLOSE = range(5)
_HEADER = struct.Struct(">BLL")


class Duplex(Protocol):
    """Empty bytes end one direction. Both methods raise OSError once the other side is gone."""

    async def read(self) -> bytes: ...

    async def write(self, data: bytes) -> None: ...


class Socket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self._writer = reader, writer
        writer.transport.set_write_buffer_limits(0)

    async def read(self) -> bytes:
        return await self.reader.read(PIECE)

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        if data:
            self._writer.write(data)
            await self._writer.drain()
        elif self._writer.can_write_eof():
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.transport.abort()


class Tunnel:
    def __init__(self, multiplexer: "Multiplexer", number: int) -> None:
        self._multiplexer, self._number = multiplexer, number
        self._pieces: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._room = asyncio.Semaphore(WINDOW)
        self._gone = False
        multiplexer.tunnels[number] = self

    async def read(self) -> bytes:
        piece = await self._pieces.get()
        if piece is None:
            self._pieces.put_nowait(None)
            raise ConnectionResetError
        self._multiplexer.send(READ, self._number)
        return piece

    async def write(self, data: bytes) -> None:
        if not self._gone:
            await self._room.acquire()
        if self._gone:
            raise ConnectionResetError
        self._multiplexer.send(DATA, self._number, data)

    def close(self) -> None:
        del self._multiplexer.tunnels[self._number]
        self._multiplexer.send(CLOSE, self._number)

    def take(self, kind: int, data: bytes) -> None:
        if kind == DATA:
            self._pieces.put_nowait(data)
            return
        if kind == CLOSE:
            self._gone = True
            self._pieces.put_nowait(None)
        self._room.release()


class Multiplexer:
    """One end of the pipes."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.tunnels: dict[int, Tunnel] = {}
        self._write = write
        self._incoming = bytearray()

    def send(self, kind: int, number: int, data: bytes = b"") -> None:
        self._write(_HEADER.pack(kind, number, len(data)) + data)

    def feed(self, data: bytes) -> list[tuple[Tunnel, int] | None]:
        """Returns each tunnel that the other end opened, with the port it came in at, and None for READY."""
        news: list[tuple[Tunnel, int] | None] = []
        self._incoming += data
        while len(self._incoming) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(self._incoming)
            end = _HEADER.size + size
            if len(self._incoming) < end:
                break
            body = bytes(self._incoming[_HEADER.size : end])
            del self._incoming[:end]
            if kind in (READY, OPEN):
                news.append((Tunnel(self, number), int(body)) if kind == OPEN else None)
            elif tunnel := self.tunnels.get(number):
                tunnel.take(kind, body)
        return news


async def copy(source: Duplex, target: Duplex) -> None:
    while data := await source.read():
        await target.write(data)
    await target.write(b"")


async def splice(near: Duplex, far: Duplex) -> None:
    """What `far` has said is delivered even if it no longer listens: an early error reply, say."""
    outward, inward = asyncio.create_task(copy(near, far)), asyncio.create_task(copy(far, near))
    try:
        await asyncio.wait([outward, inward], return_when=asyncio.FIRST_COMPLETED)
        if not (inward.done() and inward.exception()):
            await asyncio.wait([outward, inward], timeout=LINGER)
    finally:
        outward.cancel()
        inward.cancel()
        await asyncio.gather(outward, inward, return_exceptions=True)


async def _serve(ports: list[int]) -> None:
    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def read() -> None:
        multiplexer.feed(os.read(0, 4 * PIECE) or os._exit(0))

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(Socket(reader, writer)) as client, suppress(OSError):
            async with slots:
                with closing(Tunnel(multiplexer, number := next(numbers))) as tunnel:
                    multiplexer.send(OPEN, number, b"%d" % writer.get_extra_info("sockname")[1])
                    await splice(client, tunnel)

    multiplexer, numbers, slots = Multiplexer(write), itertools.count(1), asyncio.Semaphore(CONNECTIONS)
    servers = [await asyncio.start_server(carry, "127.0.0.1", port, backlog=512) for port in ports]
    asyncio.get_running_loop().add_reader(0, read)
    multiplexer.send(READY, 0)
    await servers[0].serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve([int(port) for port in sys.argv[1:]]))

"""The ways to a server. The SDK's own would keep a line or a body of any size in memory."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from loopbox.agent.models.inflating import inflate

from . import McpServer

MOST_BYTES = 8 << 20
_PER_LINE = 1024
"""What a line counts as at least, since many short ones cost time."""
_GRACE = 2
"""Seconds that a program gets to end by itself, once its stdin is closed."""


class Traffic:
    """What a server has sent since the last call began."""

    def __init__(self, on_flood: Callable[[], object]) -> None:
        self.size, self.stderr, self._on_flood = 0, b"", on_flood

    @property
    def flooded(self) -> bool:
        return self.size > MOST_BYTES

    def take(self, size: int) -> bool:
        self.size += size
        if self.flooded:
            self._on_flood()
        return not self.flooded


@asynccontextmanager
async def transport(server: McpServer, traffic: Traffic) -> AsyncIterator[Any]:
    async def count(response: httpx2.Response) -> None:
        inflate(response)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Counted(response.stream, traffic)

    def client(*_: Any, **__: Any) -> httpx2.AsyncClient:
        headers = {"Accept-Encoding": "identity", **server.headers}
        return httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [count]})

    if server.kind == "http":
        async with client() as http, streamable_http_client(server.url, http_client=http) as streams:
            yield streams
    else:
        opening = (
            _stdio(server, traffic) if server.kind == "stdio" else sse_client(server.url, httpx_client_factory=client)
        )
        async with opening as streams:
            yield streams


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, traffic: Traffic) -> None:
        self._stream, self._traffic = stream, traffic

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._stream:
            if not self._traffic.take(len(piece)):
                return
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def _stdio(server: McpServer, traffic: Traffic) -> AsyncIterator[Any]:
    """The server gets few of the host's variables, and so no key of a model's."""
    env = {**get_default_environment(), **server.env}
    process = await anyio.open_process(list(server.argv), cwd=server.folder, env=env, start_new_session=True)
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        assert process.stdout
        pending = bytearray()
        with received:
            async for piece in process.stdout:
                if not traffic.take(len(piece) + _PER_LINE * piece.count(b"\n")):
                    return
                pending += piece
                while b"\n" in piece and (end := pending.find(b"\n") + 1):
                    line, pending[:end] = pending[:end], b""
                    with suppress(ValueError):  # Many servers also log there.
                        await received.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))

    async def write() -> None:
        assert process.stdin
        async for item in to_send:
            await process.stdin.send(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def keep_stderr() -> None:
        assert process.stderr
        async for piece in process.stderr:
            traffic.stderr = (traffic.stderr + piece)[-4000:]

    tasks = [asyncio.create_task(work()) for work in (read, write, keep_stderr)]
    try:
        with received, incoming, outgoing, to_send:
            yield incoming, outgoing
    finally:
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(_GRACE * (not traffic.flooded)), suppress(OSError, anyio.BrokenResourceError):
                assert process.stdin
                await process.stdin.aclose()
                await process.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await process.aclose()

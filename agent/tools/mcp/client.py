"""The tools of MCP servers. One that hangs, dies or floods fails that call, and is started anew for the next."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import anyio
import mcp_types
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError

from loopbox.agent.messages import ToolSpec
from loopbox.agent.tools.tool import CannotRun, Tool
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.secrets import Masker
from loopbox.base.text import cut, one_line, readable

from . import McpServer
from .transports import MOST_BYTES, Traffic, transport

T = TypeVar("T")
MOST_TOOLS = 120
"""Providers take 128, and the box has some."""
_START_SECONDS = 60
_LONGEST_DESCRIPTION = 4000

for _name in ("mcp", "client"):  # What goes wrong is in the call's result, and does not belong on the terminal.
    logging.getLogger(_name).addHandler(logging.NullHandler())


@contextmanager
def server_tools(
    servers: Sequence[McpServer], timeout: float, deadline: Deadline, *, read_only: bool
) -> Iterator[list[Tool]]:
    """With `read_only`, only those that say that they change nothing."""
    with start_blocking_portal() as portal, ExitStack() as stack:
        connections = [_Connection(server, portal) for server in servers]
        for connection in connections:
            stack.callback(portal.call, connection.close)
        listings = [portal.start_task_soon(connection.ask, _listing, _START_SECONDS) for connection in connections]
        tools = []
        for connection, listing in zip(connections, listings, strict=True):
            try:
                tools += [_as_tool(connection, one, timeout) for one in _result(listing, deadline)]
            except CannotRun as error:
                raise InputError(f"{error} Correct it in the file of --mcp-config.", setting="mcp_config") from None
        if len(tools) > MOST_TOOLS:
            raise InputError(f"The MCP servers offer over {MOST_TOOLS} tools. Leave some servers out of --mcp-config.")
        yield [tool for tool in tools if not (read_only and tool.changes)]


class _Connection:
    def __init__(self, server: McpServer, portal: BlockingPortal) -> None:
        self.server, self.portal, self.mask = server, portal, Masker(server.secrets)
        self._session: asyncio.Task[None] | None = None

    async def ask(self, work: Callable[[Client], Awaitable[T]], seconds: float) -> T:
        """Starts the server if it is not running, and stops it if it misbehaves. Raises CannotRun."""
        if not self._session or self._session.done():
            self._scope, self._client = anyio.CancelScope(), asyncio.Future[Client]()
            self._traffic = Traffic(self._scope.cancel)
            self._session = asyncio.create_task(self._stay_connected())

        async def when_ready() -> T:
            return await work(await asyncio.shield(self._client))

        self._traffic.size, session, asking = 0, self._session, asyncio.create_task(when_ready())
        try:
            done, _ = await asyncio.wait([asking, session], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if asking in done and not asking.exception():
            return asking.result()
        error = next((task.exception() for task in done), None)
        refused = isinstance(error, MCPError) and error.code != mcp_types.CONNECTION_CLOSED
        if asking in done and refused and not self._traffic.flooded:  # The server is well, and may stay.
            raise CannotRun(self.mask(str(error)))
        await self.close()
        raise CannotRun(f"The MCP server {one_line(self.server.name)} {self._fault(error, None if done else seconds)}.")

    async def close(self) -> None:
        if self._session:
            self._scope.cancel()
            await asyncio.gather(self._session, return_exceptions=True)

    async def _stay_connected(self) -> None:
        with self._scope:
            async with Client(transport(self.server, self._traffic)) as client:
                self._client.set_result(client)
                await anyio.sleep_forever()

    def _fault(self, error: BaseException | None, waited: float | None) -> str:
        if self._traffic.flooded:
            return f"sent more than {MOST_BYTES >> 20} MB, and was stopped"
        if waited:
            return f"did not answer in {waited:g} s, and was stopped"
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = self.mask(readable(self._traffic.stderr)).strip()[-300:]
        return f"failed ({one_line(said or self.mask(str(error)) or 'it ended', 300)})"


async def _listing(client: Client) -> list[mcp_types.Tool]:
    tools: list[mcp_types.Tool] = []
    cursor = None
    while len(tools) <= MOST_TOOLS:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _result(future: Future[T], deadline: Deadline) -> T:
    try:
        return deadline.result(future)
    finally:
        future.cancel()


def _as_tool(connection: _Connection, tool: mcp_types.Tool, timeout: float) -> Tool:
    name = f"mcp__{connection.server.name}__{tool.name}"
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
        name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:57] + f"_{digest}"
    # Providers refuse a schema that is anything but an object at its top.
    schema = {key: value for key, value in tool.input_schema.items() if key not in ("oneOf", "anyOf", "allOf")}
    description = cut(connection.mask(tool.description or tool.name), _LONGEST_DESCRIPTION)
    spec = ToolSpec(name, description, {"properties": {}, **schema, "type": "object"})
    changes = not (tool.annotations and tool.annotations.read_only_hint)
    return Tool(spec, partial(_call, connection, tool.name, timeout), changes=changes, takes_deadline=True)


def _call(connection: _Connection, name: str, timeout: float, deadline: Deadline, /, **args: Any) -> str:
    asked = connection.portal.start_task_soon(connection.ask, lambda client: client.call_tool(name, args), timeout)
    result = _result(asked, deadline)
    parts = [getattr(getattr(part, "resource", part), "text", f"({part.type}, not shown)") for part in result.content]
    text = connection.mask(
        "\n".join(parts) or json.dumps(result.structured_content or "(no output)", ensure_ascii=False)
    )
    if result.is_error:
        raise CannotRun(text)
    return text

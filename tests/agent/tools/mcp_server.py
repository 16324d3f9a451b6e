"""A real MCP server, some of whose tools misbehave. With arguments, it serves HTTP and prints its port."""

import os
import socket
import sys
import time

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from starlette.middleware.gzip import GZipMiddleware

server, out = MCPServer("test", log_level="ERROR"), os.dup(1)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> str:
    return f"{a + b} from {os.getpid()}"


@server.tool(name="show.env")
def env() -> str:
    return " ".join(f"{name}={value}" for name, value in os.environ.items())


@server.tool()
def misbehave(how: str) -> str:
    if how == "die":
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(1)
    if how == "refuse":
        raise ToolError("no such ticket")
    while how in ("flood", "chatter"):
        os.write(out, b"x" * 65536 if how == "flood" else b"log\n" * 1000)
    time.sleep(600 * (how == "hang"))
    return "x" * 9_000_000


for number in range(int(os.environ.get("MORE_TOOLS", 0))):
    server.add_tool(add, name=f"add_{number}")

if sys.argv[1:]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app(json_response=True)
    app = GZipMiddleware(app) if sys.argv[1] == "gzip" else app
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
else:
    server.run()

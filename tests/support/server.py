"""A scripted model on loopback. It speaks every wire, and refuses what the real APIs refuse.

    with Server([say("Looking.") + use("run_command", cmd="ls"), fail(529), use("done", summary="ok")]) as server:
        loopbox("run", "task", *server.flags("anthropic"))
    assert not server.refused and "a.py" in server.requests[-1].last

A script is a list of turns, or a function from a `Request` to a turn. A list may hold such functions too, and past
its end the model says "Finished.". A request that is refused, or does not fit, takes no turn.
"""

import json
import select
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support import server_agents, server_anthropic, server_chat, server_poses, server_responses
from tests.support.server_script import Refusal, Request, Turn, fail, require, say, stall, think, use, use_raw

__all__ = ["WIRES", "Request", "Server", "Turn", "fail", "say", "stall", "think", "use", "use_raw"]

WIRES = ("anthropic", "chat", "responses")
PREFIXES = {"anthropic": "anthropic/", "chat": "openai/", "responses": "openai-responses/"}
PATHS = {
    "/v1/messages": ("anthropic", server_anthropic),
    "/v1/chat/completions": ("chat", server_chat),
    "/v1/responses": ("responses", server_responses),
}


class Server:
    """`pose` is "anthropic", "llama.cpp", "ollama", "vllm" or "lmstudio". Without one, the window is not told."""

    def __init__(
        self,
        script=(),
        window=None,
        *,
        pose=None,
        tools=True,
        key=None,
        models=("scripted",),
        pages=None,
        tls=None,
        parameters=None,
        any_client=False,
        wires=WIRES,
    ):
        self.any_client, self.wires = any_client, wires
        self.parameters = parameters
        """The size of the model, for the poses that tell it."""
        self.window, self.pose, self.tools, self.key, self.models = window, pose, tools, key, models
        self.pages = pages or {}
        """Turns that answer other paths than the wires'. "*" stands for any."""
        self.requests = []
        """Those that took a turn of the script."""
        self.refused = []
        """Why each invalid request was invalid."""
        self.overflows = []
        """Requests that did not fit, whether refused or truncated."""
        self.visits = []
        """(method, path, headers) of everything that came in."""
        self.connections = self.hung_up = 0
        self.loaded = False
        self.closing = threading.Event()
        self.lock = threading.Lock()
        self._script = script if callable(script) else list(script)
        self._ids = 0
        self._tls = tls

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        if self._tls:
            self._http.socket = self._tls.wrap_socket(self._http.socket, server_side=True)
        self._http.owner, self._http.open_sockets = self, set()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        for connection in list(self._http.open_sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._http.server_close()

    def model(self, wire="chat"):
        return PREFIXES[wire] + (self.models[0] if self.models else "scripted")

    def flags(self, wire="chat"):
        return ["--model", self.model(wire), "--base-url", self.url]

    def take_turn(self, request):
        with self.lock:
            self.requests.append(request)
            self.loaded = True
            turn = self._script if callable(self._script) else self._script.pop(0) if self._script else "Finished."
        turn = turn(request) if callable(turn) else turn
        turn = say(turn) if isinstance(turn, str) else turn
        return turn.but(calls=tuple(map(self._spelled_out, turn.calls)))

    def _spelled_out(self, call):
        name, arguments, call_id = call
        with self.lock:
            self._ids += 1
            call_id = f"call_{self._ids}" if call_id is None else call_id
        return name, arguments if isinstance(arguments, str) else json.dumps(arguments), call_id

    def usage(self, turn, request):
        if turn.usage is None:
            return None
        written = turn.text + (turn.thinking or "") + "".join(call[1] for call in turn.calls)
        size = min(request.tokens, self.window or sys.maxsize)
        counted = {"input": size, "cached": 0, "written": 0, "output": len(written) // 4 + 1}
        return counted if turn.usage == "counted" else counted | turn.usage


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        """Without the base class's reverse look-up of the host's name, which can take seconds."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            self.owner.refused.append(f"the script or the server failed: {sys.exception()!r}")
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.owner = self.server.owner
        with self.owner.lock:
            self.owner.connections += 1
        self.server.open_sockets.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.open_sockets.discard(self.connection)

    def do_POST(self):
        server, path = self.owner, urlsplit(self.path).path  # A proxy is sent a whole URL.
        size = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.visits.append((self.command, self.path, headers))
        if server.key and headers.get("authorization") != f"Bearer {server.key}":
            self.play(fail(401, f"Incorrect API key: {headers.get('authorization')}", type="authentication_error"))
        elif self.command == "POST" and path in PATHS and PATHS[path][0] in server.wires:
            self.reply(path, data, headers)
        elif page := server.pages.get(path) or server.pages.get("*"):
            self.play(page(self.path) if callable(page) else page)
        else:
            answer = server_poses.describe(server, path, json.loads(data or "{}"))
            self.play(fail(404, "Not found") if answer is None else Turn(body=answer))

    do_GET = do_POST

    def reply(self, path, data, headers):
        server, (name, wire) = self.owner, PATHS[path]
        try:
            body = json.loads(data.decode(), parse_constant=int)
            json.dumps(body, ensure_ascii=False).encode()  # Lone surrogates are refused.
            if server.any_client and "model" not in body:  # It only asks whether this wire is spoken.
                return self.play(fail(400, "model: Field required"))
            plain = server_agents.in_plain_terms(name, body) if server.any_client else body
            require(plain.get("model") and plain.get("stream"), "A model and a stream are expected")
            require(name != "anthropic" or "anthropic-version" in headers, "anthropic-version: header is required")
            system, messages, tools, cap = wire.view(plain)
            request = Request(name, system, tuple(messages), tuple(tools), cap, body, headers, self.path)
            server_poses.check_tools(server, request)
        except (Refusal, ValueError, LookupError, TypeError, AttributeError) as error:
            refusal = error if isinstance(error, Refusal) else Refusal(f"Malformed request: {error!r}")
            server.refused.append(str(refusal))
            return self.play(Turn(status=refusal.status, body=refusal.body))
        refusal = server_poses.overflow(server, request)
        if refusal or (server.window and request.tokens > server.window):
            server.overflows.append(request)
            if refusal:
                return self.play(Turn(status=refusal.status, body=refusal.body))
            return self.play(say(), wire, wire.events(say(), server.usage(say(), request), body))
        turn = server.take_turn(request)
        if not body.get("stream") and turn.body is None:
            turn = turn.but(body=server_agents.whole_reply(name, turn, server.usage(turn, request), body))
        return self.play(turn, wire, wire.events(turn, server.usage(turn, request), body))

    def play(self, turn, wire=None, events=()):
        if turn.fault == "silent":
            return self.wait_for_hang_up()
        self.owner.closing.wait(turn.delay)
        if turn.body is None:
            return self.stream(turn, wire, list(events))
        data = turn.body if isinstance(turn.body, bytes) else json.dumps(turn.body).encode()
        self.begin(turn, {"Content-Type": "application/json", "Content-Length": len(data)})
        return self.wfile.write(data)

    def begin(self, turn, headers):
        self.send_response(turn.status)
        for name, value in ({name.lower(): value for name, value in (headers | turn.headers).items()}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def stream(self, turn, wire, events):
        if turn.fault:
            ending = {"error": [wire.ERROR], "garbage": ['{"type": "mess']}.get(turn.fault, [])
            events = (events[:-4] or events[:1]) + ending
        frames = []
        for event in events:
            kind = event.get("type") if isinstance(event, dict) else None if event == "[DONE]" else "message_delta"
            label = f"event: {kind}\n" if kind and wire is not server_chat else ""
            frame = f"{label}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            frames.append(b"%x\r\n%s\r\n" % (len(frame), frame))
        if turn.fault not in ("drop", "stall"):
            frames.append(b"0\r\n\r\n")
        self.begin(turn, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for frame in frames if turn.drip else [b"".join(frames)]:
            self.wfile.write(frame)
            self.owner.closing.wait(turn.drip)
        if turn.fault == "stall":
            self.wait_for_hang_up()
        self.close_connection |= turn.fault == "drop"

    def wait_for_hang_up(self):
        self.close_connection = True
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        poll.poll()
        with self.owner.lock:
            self.owner.hung_up += not self.owner.closing.is_set()

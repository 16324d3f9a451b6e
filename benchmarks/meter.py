"""A relay in front of a model's server, so that every runner's tokens are counted in the same way."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

_TOTAL = re.compile(rb'"total_tokens":(\d+)')


class Meter(ThreadingHTTPServer):
    """It counts whole replies, as the server reports them. One that the time limit cuts off is not counted."""

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.url, self.tokens = upstream, f"http://127.0.0.1:{self.server_port}", 0


class _Relay(BaseHTTPRequestHandler):
    server: Meter

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.endswith("/chat/completions") and (request := json.loads(body)).get("stream"):
            body = json.dumps(request | {"stream_options": {"include_usage": True}}).encode()
        url, said = self.server.upstream + self.path, b""
        asking = httpx2.stream(self.command, url, content=body, timeout=None, trust_env=False)
        with suppress(OSError, httpx2.TransportError), asking as answer:
            self.send_response(answer.status_code)
            self.send_header("content-type", answer.headers.get("content-type", "text/plain"))
            self.end_headers()
            for piece in answer.iter_bytes():
                said += piece
                self.wfile.write(piece)
        self.server.tokens += sum(map(int, _TOTAL.findall(said)[-1:]))

    do_GET = do_POST

    def log_message(self, *args: object) -> None:
        """Quiet."""


@contextmanager
def metered(upstream: str) -> Iterator[Meter]:
    with Meter(upstream) as meter:
        threading.Thread(target=meter.serve_forever, daemon=True).start()
        try:
            yield meter
        finally:
            meter.shutdown()

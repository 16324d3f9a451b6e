"""A web server on loopback that remembers what it was asked. It also plays an upstream proxy."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = sent or self.server.pages.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
        if self.path.endswith(".whl"):
            self.send_header("Cache-Control", "max-age=365000000, immutable")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body if body and self.command != "HEAD" else b"")

    do_POST = do_HEAD = do_GET

    def do_CONNECT(self):
        """Answers the tunnel's request itself, and connects nowhere."""
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve(pages, tls=None):
    """The server has `.pages`, `.port`, `.place` (host:port) and `.requests` (method, target, headers)."""
    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.pages, server.requests, server.port = pages, [], server.server_port
        server.place = f"127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

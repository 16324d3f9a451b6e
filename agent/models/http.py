"""The connection to one server.

Requests run in a thread of their own while the caller watches the deadline. When the caller gives up, the sockets
are shut, so the server stops generating too. No key is in any RequestFailure that leaves here.
"""

import logging
import queue
import re
import socket
import ssl
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import quote_plus, unquote_plus

import httpx2

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import FailureKind, InputError
from loopbox.base.secrets import Masker
from loopbox.base.text import one_line

from .endpoint import Route, private_parameters
from .errors import RequestFailure, classify
from .inflating import inflate
from .loose_json import Json, mapping

T = TypeVar("T")

CONNECT_SECONDS = 4.0
SILENCE_SECONDS = 600.0
"""Between two bytes of a reply. A CPU can take minutes to read a long prompt."""
LONGEST_STREAM = 200_000_000
LONGEST_ERROR = 200_000
STREAM_DONE = "[DONE]"
"""The type of the event that stands for the line with which a chat stream ends."""

_SHORTEST_SECRET = 6
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_TLS_REFUSED = re.compile(r"certificate|wrong.version|record.layer", re.I)
_END = object()
_LOGGERS = ("httpx2", "anthropic._base_client")
"""These log each request's address, with its query, in any program that has turned logging on."""


class Connection:
    def __init__(self, route: Route, extra_headers: Mapping[str, str]) -> None:
        self.route = route
        self.api = route.api
        self.wire_headers: dict[str, str] = {}
        """What the wire needs on every request, look-ups included."""
        self._extra = {name: value.strip() for name, value in extra_headers.items()}
        self._mask = Masker(private_values(route, {**route.headers, **self._extra}))
        self._sockets: list[socket.socket] = []
        self._worker = threading.local()
        try:
            self.http = httpx2.Client(
                **client_options(route), event_hooks={"request": [self._prepare], "response": [inflate, _cap]}
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise InputError(
                f"The proxy or certificate settings cannot be used ({type(error).__name__}). Check HTTPS_PROXY, "
                "ALL_PROXY, NO_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the package socksio."
            ) from None
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self._mask_record)

    def look_up(self, url: str, deadline: Deadline, seconds: float, body: Json | None = None) -> Any:
        """The JSON at `url`, asked for once. Raises RequestFailure."""

        def work() -> Iterator[Any]:
            response = self.http.request("POST" if body else "GET", url, json=body)
            yield _accepted(response).json()

        with self._masking():
            (answer,) = self._watch(work, deadline, Deadline(seconds))
        return answer

    def post(self, path: str, body: Json) -> httpx2.Response:
        """For a `send` that is handed to `stream`. The response is open, and not read yet."""
        return self.http.send(self.http.build_request("POST", self.api + path, json=body), stream=True)

    def stream(self, send: Callable[[], httpx2.Response], read: Callable[[Iterator[Json]], T], deadline: Deadline) -> T:
        """What `read` makes of the events of one request. Raises RequestFailure."""

        def work() -> Iterator[object]:
            with closing(send()) as response:
                yield from _events(_accepted(response))

        with self._masking(), closing(self._watch(work, deadline, Deadline())) as events:
            return read(events)

    def close(self) -> None:
        self._hang_up()
        self.http.close()
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(self._mask_record)

    def _mask_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._mask(record.getMessage()), None
        return True

    @contextmanager
    def _masking(self) -> Iterator[None]:
        """Some servers quote the key that they refuse."""
        try:
            yield
        except RequestFailure as failure:
            failure.text = one_line(self._mask(failure.text), 500)
            raise

    def _watch(
        self, work: Callable[[], Iterable[Any]], deadline: Deadline, patience: Deadline
    ) -> Generator[Any, None, None]:
        items: queue.SimpleQueue[Any] = queue.SimpleQueue()
        abandoned = threading.Event()

        def main() -> None:
            self._worker.abandoned = abandoned
            try:
                for item in work():
                    items.put(item)
                items.put(_END)
            except BaseException as error:
                items.put(error)

        deadline.check()
        threading.Thread(target=main, daemon=True).start()
        item = None
        try:
            while not patience.over:
                deadline.check()
                try:
                    item = items.get(timeout=POLL)
                except queue.Empty:
                    continue
                if item is _END:
                    return
                if isinstance(item, BaseException):
                    raise as_failure(item) from None
                yield item
            raise RequestFailure("silent", "timed out")
        finally:
            if item is not _END and not isinstance(item, BaseException):
                abandoned.set()
                self._hang_up()

    def _prepare(self, request: httpx2.Request) -> None:
        """Writes every header anew: the SDK adds those in Anthropic's variables, whichever server it talks to."""
        request.headers = self._headers(request)
        if self.route.url.query:
            request.url = request.url.copy_merge_params(self.route.url.query)
        request.extensions["trace"] = self._trace

    def _headers(self, request: httpx2.Request) -> httpx2.Headers:
        headers = signed(self.route, self.wire_headers, self._extra)
        headers.setdefault("Host", request.url.netloc.decode())
        if request.content:
            headers["Content-Length"] = str(len(request.content))
            headers.setdefault("Content-Type", "application/json")
        return headers

    def _trace(self, event: str, info: Json) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            opened = info["return_value"].get_extra_info("socket")
            self._sockets = [*(other for other in self._sockets if other.fileno() >= 0), opened]
            if self._worker.abandoned.is_set():
                _shut(opened)

    def _hang_up(self) -> None:
        for opened in self._sockets:
            _shut(opened)


def client_options(route: Route) -> dict[str, Any]:
    return {
        "trust_env": not route.loopback,
        "verify": httpx2.create_ssl_context() if route.url.scheme == "https" else _unused_tls(route),
        "timeout": httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        "limits": httpx2.Limits(max_connections=None, keepalive_expiry=60),
    }


def signed(route: Route, of_wire: Mapping[str, str], extra: Mapping[str, str]) -> httpx2.Headers:
    """The headers of a request, with the key."""
    headers = httpx2.Headers({"Accept": "application/json", "User-Agent": "loopbox"})
    if route.key:
        headers["Authorization"] = f"Bearer {route.key}"
        if route.wire == "anthropic" and not route.ambient and not route.vendor:
            headers["X-Api-Key"] = route.key
    for layer in (of_wire, route.headers, extra):
        for name, value in layer.items():
            headers[name] = value.strip()
    return headers


class _Capped(httpx2.SyncByteStream):
    """Of an error only the start is read. Any other answer fails once it is too long."""

    def __init__(self, stream: httpx2.SyncByteStream, *, is_error: bool) -> None:
        self._stream, self._is_error = stream, is_error

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for piece in self._stream:
            if (size := size + len(piece)) > LONGEST_STREAM:
                raise RequestFailure("rejected", "the reply does not end; set --max-output-tokens")
            yield piece
            if self._is_error and size > LONGEST_ERROR:
                return

    def close(self) -> None:
        self._stream.close()


def _cap(response: httpx2.Response) -> None:
    """Here, because the SDK reads the body of an error by itself."""
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Capped(response.stream, is_error=not response.is_success)


def private_values(route: Route, headers: Mapping[str, str]) -> list[str]:
    """What a server could quote of the key, of these headers and of the address."""
    values = [route.key, *headers.values()]
    for parameter in private_parameters(route.url.query):
        # A server may quote a parameter or only its value: as it was written, as it was sent, or decoded.
        for part in (parameter, parameter.partition("=")[2]):
            values += [part, quote_plus(unquote_plus(part)), unquote_plus(part)]
    return [part for value in values for part in (value, *value.split()) if len(part) >= _SHORTEST_SECRET]


def as_failure(error: BaseException) -> BaseException:
    if isinstance(error.__cause__, httpx2.RequestError | OSError):
        error = error.__cause__  # The SDK has wrapped it.
    match error:
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
            kind: FailureKind = "tls" if _TLS_REFUSED.search(str(error)) else "unreachable"
            return RequestFailure(kind, f"cannot connect: {error}")
        case httpx2.InvalidURL() | UnicodeEncodeError():
            return RequestFailure("rejected", "the address or a header cannot be sent")
        case httpx2.TimeoutException():
            return RequestFailure("silent", "the server fell silent")
        case httpx2.RequestError() | OSError():
            return RequestFailure("transient", f"the connection broke: {error}")
        case ValueError() | RecursionError():
            return RequestFailure("transient", "the answer is not valid JSON")
    return error


def _shut(opened: socket.socket) -> None:
    """Unlike close, this wakes a thread that is reading. The base method leaves that thread's TLS state alone."""
    with suppress(OSError):
        socket.socket.shutdown(opened, socket.SHUT_RDWR)


def _unused_tls(route: Route) -> ssl.SSLContext | bool:
    """Loading the trusted certificates takes time, and plain HTTP to this machine needs none."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if route.loopback else True


def _accepted(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    try:
        body = response.json()
    except (ValueError, RecursionError):
        body = response.text.strip()
    raise classify(response.status_code, body or "", response.headers)


def _events(response: httpx2.Response) -> Iterator[object]:
    """Says _END as soon as the reply is over, and then reads on, so that the connection can be used again."""
    label = response.headers.get("content-type", "")
    if "html" in label:
        raise RequestFailure("transient", "the answer is a web page, not an API's")
    if "event-stream" not in label and response.read().lstrip().startswith(b"{"):
        yield _checked(response.json(), "message")  # The server cannot stream.
        return
    response.headers["content-type"] = "text/event-stream; charset=utf-8"
    for sent in httpx2.EventSource(response, max_event_size=LONGEST_STREAM):
        if sent.data.startswith(STREAM_DONE):
            yield {"type": STREAM_DONE}
            yield _END
        elif sent.data.strip() and sent.event != "ping":
            event = _checked(sent.json(), sent.event)
            yield event
            if event["type"] in _LAST_EVENTS:
                yield _END


def _checked(data: object, name: str) -> Json:
    event = {"type": name, **mapping(data)}
    if event["type"] == "error" or (event.get("error") and "output" not in event):
        raise classify(200, data)
    return event

"""The connection to one server.

Requests run in a thread of their own while the caller watches the deadline. When the caller gives up, the sockets
are shut, so the server stops generating too. No key is in any Fault that leaves here.
"""

import gc
import importlib
import json
import queue
import re
import socket
import ssl
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from types import ModuleType
from typing import Any

import httpx2

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line

from .endpoint import Route
from .errors import Fault, classify
from .loose import Json, mapping

CONNECT_SECONDS = 4.0
SILENCE_SECONDS = 600.0
"""Between two bytes of a reply. A CPU can take minutes to read a long prompt."""
LONGEST_STREAM = 200_000_000

_PLAIN_HEADERS = {"anthropic-version", "content-length", "content-type", "host"}
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_TLS_REFUSED = re.compile(r"certificate|wrong.version|record.layer", re.I)
_END = object()
_IMPORTING = threading.Lock()


class Link:
    def __init__(self, route: Route, extra_headers: Mapping[str, str]) -> None:
        self.route = route
        self.api = route.api
        self._extra = {name: value.strip() for name, value in extra_headers.items()}
        self._sockets: list[socket.socket] = []
        self._worker = threading.local()
        self._sdk: Any = None
        self._client: Any = None
        try:
            self._http = httpx2.Client(
                trust_env=not route.loopback,
                verify=httpx2.create_ssl_context() if route.url.scheme == "https" else _unused_tls(route),
                timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=60),
                event_hooks={"request": [self._prepare]},
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise InputError(
                f"The proxy or certificate settings cannot be used ({type(error).__name__}). Check HTTPS_PROXY, "
                "ALL_PROXY, NO_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the package socksio."
            ) from None

    def load_sdk(self) -> None:
        """Slow, and so left until the wire is certain."""
        route = self.route
        shared: Json = {"base_url": route.root, "http_client": self._http, "max_retries": 0}
        shared |= {"api_key": route.key or "none", "timeout": self._http.timeout}
        if route.wire == "anthropic":
            self._sdk = _import_sdk("anthropic")
            self._client = self._sdk.Anthropic(**shared, open_telemetry=False)
        else:
            self._sdk = _import_sdk("openai")
            self._client = self._sdk.OpenAI(**shared)

    def look_up(self, url: str, deadline: Deadline, seconds: float, body: Json | None = None) -> Any:
        """The JSON at `url`, asked for once. Raises Fault."""

        def work() -> Iterator[Any]:
            headers = self._client.default_headers if self._client else {}
            headers = {name: value for name, value in headers.items() if isinstance(value, str)}
            response = self._http.request("POST" if body else "GET", url, json=body, headers=headers)
            if not response.is_success:
                raise _refusal(response)
            yield response.json()

        (answer,) = self._watch(work, deadline, Deadline(seconds))
        return answer

    def stream(self, path: str, body: Json, deadline: Deadline) -> Generator[Json, None, None]:
        """The events of one request. Close the generator to end it early. Raises Fault."""
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        try:
            content = text.encode()
        except UnicodeEncodeError:
            content = encodable(text).encode()

        def work() -> Iterator[object]:
            # The events are read as plain JSON: the SDKs' models are slow to build, and the openai one's reader
            # drops the connection after each reply.
            sent = self._client.post(
                self.api + path, cast_to=object, content=content, stream=True, stream_cls=self._sdk.Stream[object]
            )
            with closing(sent):
                yield from _events(sent.response)

        return self._watch(work, deadline, Deadline())

    def close(self) -> None:
        self._hang_up()
        self._http.close()

    def masked(self, text: str) -> str:
        """A server's words, fit to show. Some quote the key that they refuse."""
        values = (self.route.key, re.sub(r"(^|&)[^&=]*=", " ", self.route.url.query), *self._extra.values())
        for secret in sorted({part for value in values for part in (value, *value.split())}, key=len, reverse=True):
            if len(secret) >= 6:
                text = text.replace(secret, "***")
        return one_line(text, 500)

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
                    raise self._fault(item) from None
                yield item
            raise Fault("unreachable", "timed out")
        finally:
            if item is not _END and not isinstance(item, BaseException):
                abandoned.set()
                self._hang_up()

    def _fault(self, error: BaseException) -> BaseException:
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error
        if isinstance(error, Fault):
            fault = error
        elif isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            fault = Fault("tls" if _TLS_REFUSED.search(str(cause)) else "unreachable", f"cannot connect: {cause}")
        elif isinstance(error, httpx2.InvalidURL | UnicodeEncodeError):
            fault = Fault("rejected", "the address or a header cannot be sent")
        elif isinstance(cause, httpx2.TimeoutException):
            fault = Fault("transient", "the server fell silent")
        elif isinstance(cause, httpx2.RequestError):
            fault = Fault("transient", f"the connection broke: {cause}")
        elif self._sdk and isinstance(error, self._sdk.APIStatusError):
            fault = classify(error.status_code, error.body or "", error.response.headers)
        elif isinstance(error, ValueError | RecursionError):
            fault = Fault("transient", "the answer is not valid JSON")
        else:
            return error
        fault.text = self.masked(fault.text)
        fault.args = (fault.text,)
        return fault

    def _prepare(self, request: httpx2.Request) -> None:
        """Has the last word on headers, whatever the SDK has picked up from the environment."""
        route, headers = self.route, request.headers
        if not route.ambient:
            for name in set(headers) - _PLAIN_HEADERS:
                del headers[name]
            headers.update({"Accept": "application/json", "User-Agent": "loopbox"})
            if route.key and route.wire == "anthropic" and not route.vendor:
                headers["X-Api-Key"] = route.key
        if route.key:
            headers.setdefault("Authorization", f"Bearer {route.key}")
        headers.update(self._extra)
        if route.url.query:
            request.url = request.url.copy_merge_params(route.url.query)
        request.extensions["trace"] = self._trace

    def _trace(self, event: str, info: Json) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            opened = info["return_value"].get_extra_info("socket")
            self._sockets = [*(other for other in self._sockets if other.fileno() >= 0), opened]
            if self._worker.abandoned.is_set():
                _shut(opened)

    def _hang_up(self) -> None:
        for opened in self._sockets:
            _shut(opened)


def _import_sdk(name: str) -> ModuleType:
    """An SDK makes thousands of classes and no garbage, and collecting meanwhile takes a quarter of the time."""
    with _IMPORTING:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return importlib.import_module(name)
        finally:
            if collecting:
                gc.enable()


def _shut(opened: socket.socket) -> None:
    """Unlike close, this wakes a thread that is reading. The base method leaves that thread's TLS state alone."""
    with suppress(OSError):
        socket.socket.shutdown(opened, socket.SHUT_RDWR)


def _unused_tls(route: Route) -> ssl.SSLContext | bool:
    """Loading the trusted certificates takes time, and plain HTTP to this machine needs none."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if route.loopback else True


def _refusal(response: httpx2.Response) -> Fault:
    try:
        body = response.json()
    except ValueError:
        body = response.text
    return classify(response.status_code, body, response.headers)


def _events(response: httpx2.Response) -> Iterator[object]:
    """Says _END as soon as the reply is over, and then reads on, so that the connection can be used again."""
    label = response.headers.get("content-type", "")
    if "html" in label:
        raise Fault("transient", "the answer is a web page, not an API's")
    if "event-stream" not in label and response.read().lstrip().startswith(b"{"):
        yield _checked(response.json(), "message")  # The server cannot stream.
        return
    response.headers["content-type"] = "text/event-stream; charset=utf-8"
    for sent in httpx2.EventSource(response, max_event_size=LONGEST_STREAM):
        if response.num_bytes_downloaded > LONGEST_STREAM:
            raise Fault("rejected", "the reply does not end; set --max-output-tokens")
        if sent.data.startswith("[DONE]"):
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

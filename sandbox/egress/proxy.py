"""The filtering proxy: CONNECT and plain HTTP, with one decision for each connection.

A decision is recorded before it is acted on. TLS is never opened. Of plain HTTP exactly one request is passed on,
so a second cannot ride on the decision for the first.
"""

import asyncio
import base64
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from loopbox.base.deadline import in_background
from loopbox.sandbox.policy import Decision

from .host import HostSettings
from .relay import Duplex, Socket, splice
from .rules import Address, EgressRules, Rule, Ruling, as_address, split_authority

_PATIENCE = 30
_HOP_BY_HOP = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade", b"te")


class Refusal(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


@dataclass(frozen=True)
class Proxy:
    rules: EgressRules
    host: HostSettings
    record: Callable[[Decision], None]

    async def serve(self, client: Duplex) -> None:
        """One connection to the proxy's port."""
        with suppress(OSError, h11.ProtocolError):
            try:
                await self._serve(client)
            except Refusal as refusal:
                await client.write(_reply(refusal))
                await client.write(b"")
                await _drain(client)

    async def forward(self, client: Duplex, host: str, port: int) -> None:
        """One connection to a port that stands for the host's own."""
        with suppress(OSError, Refusal), closing(await self._connect(host, port, None)) as server:
            await splice(client, server)

    async def _serve(self, client: Duplex) -> None:
        parser = h11.Connection(h11.SERVER)
        try:
            request = await asyncio.wait_for(_next_event(parser, client), _PATIENCE)
            if not isinstance(request, h11.Request):
                return
            host, port, path = _destination(request)
        except (h11.ProtocolError, ValueError) as error:
            raise Refusal(400, "this is a proxy: send CONNECT HOST:PORT, or a request for an http:// URL") from error
        url = self.host.upstream("http" if path else "https", host, port)
        upstream = _parse_upstream(url) if url else None
        with closing(await self._connect(host, port, upstream)) as server:
            authority = str(Rule(host, None if path and port == 80 else port))
            if path:
                target = f"http://{authority}{path}" if upstream else path
                await splice(_OneRequest(parser, client, _onward(request, target, authority, upstream)), server)
                return
            if upstream:
                await _tunnel(server, authority, upstream)
            await client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            if early := parser.trailing_data[0]:
                await server.write(early)
            await splice(client, server)

    async def _connect(self, host: str, port: int, upstream: SplitResult | None) -> Socket:
        ruling = self.rules.judge_name(host, port)
        if ruling.allowed:
            ruling = self.rules.judge(host, port, await _resolve(host), upstream=upstream is not None)
        self.record(Decision(host, port, ruling.allowed, ruling.why))
        place = Rule(host, port)
        if not ruling.allowed:
            raise Refusal(403, f"{place} is refused: {ruling.why}; the user can allow it with --allow-host")
        try:
            return await (_open_upstream(upstream) if upstream else _open_judged(ruling, port))
        except OSError as error:
            whom = "the host's proxy" if upstream else place
            raise Refusal(502, f"{whom} does not answer ({type(error).__name__})") from error


def _destination(request: h11.Request) -> tuple[str, int, str]:
    """Host, port, and the path unless it asks for a tunnel. Raises ValueError."""
    target = request.target.decode("ascii")
    if request.method == b"CONNECT":
        host, port = split_authority(target)
        return host, port or 443, ""
    url = urlsplit(target, allow_fragments=False)
    framings = {name for name, _ in request.headers} & {b"content-length", b"transfer-encoding"}
    if url.scheme != "http" or len(framings) > 1:
        raise ValueError(target)
    host, port = split_authority(url.netloc.rpartition("@")[2])
    return host, port or 80, (url.path or "/") + (f"?{url.query}" if url.query else "")


async def _resolve(host: str) -> list[Address]:
    if address := as_address(host):
        return [address]

    def look_up() -> list[Address]:
        with suppress(OSError, ValueError):
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
        return []

    # Not the loop's own look-up, whose thread would keep the process alive while a resolver hangs.
    return await asyncio.shield(asyncio.wrap_future(in_background(look_up)))


async def _open_judged(ruling: Ruling, port: int) -> Socket:
    *first, last = ruling.addresses
    for address in first[:3]:
        with suppress(OSError):
            return await _open(str(address), port, _PATIENCE / 6)
    return await _open(str(last), port, _PATIENCE)


async def _open_upstream(url: SplitResult) -> Socket:
    secure = url.scheme == "https"
    return await _open(url.hostname or "", url.port or (443 if secure else 80), _PATIENCE, secure)


async def _open(host: str, port: int, seconds: float, secure: bool = False) -> Socket:
    async with asyncio.timeout(seconds):
        return Socket(*await asyncio.open_connection(host, port, ssl=secure or None))


def _parse_upstream(text: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise Refusal(502, "the host's proxy setting is not an http:// or https:// URL")


def _login(upstream: SplitResult | None) -> list[tuple[bytes, bytes]]:
    if not (upstream and upstream.username):
        return []
    login = unquote(f"{upstream.username}:{upstream.password or ''}")
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]


async def _tunnel(server: Socket, authority: str, upstream: SplitResult) -> None:
    request = h11.Request(
        method="CONNECT", target=authority, headers=[(b"Host", authority.encode()), *_login(upstream)]
    )
    await server.write(h11.Connection(h11.CLIENT).send(request))
    try:
        head = await asyncio.wait_for(server.reader.readuntil(b"\r\n\r\n"), _PATIENCE)
        status = int(head[9:12])
    except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
        raise Refusal(502, "the host's proxy gave no reply to CONNECT") from error
    if status // 100 != 2:
        raise Refusal(502, f"the host's proxy answered {status} for {authority}")


def _onward(request: h11.Request, target: str, authority: str, upstream: SplitResult | None) -> h11.Request:
    headers = [item for item in request.headers.raw_items() if item[0].lower() not in _HOP_BY_HOP]
    # TRACE would echo the upstream's credentials into the box.
    login = [] if request.method.upper() == b"TRACE" else _login(upstream)
    ours = [(b"Host", authority.encode()), (b"Connection", b"close"), *login]
    return h11.Request(method=request.method, target=target, headers=ours + headers)


class _OneRequest:
    """A client whose first request is read out as `request` and its body, and whose later ones are dropped."""

    def __init__(self, parser: h11.Connection, client: Duplex, request: h11.Request) -> None:
        self._parser, self._client, self._request = parser, client, request
        self._writer = h11.Connection(h11.CLIENT)

    async def write(self, data: bytes) -> None:
        await self._client.write(data)

    async def read(self) -> bytes:
        if self._writer.our_state is h11.IDLE:
            return self._writer.send(self._request)
        while self._writer.our_state is h11.SEND_BODY:
            if data := self._writer.send(await _next_event(self._parser, self._client)):
                return data
        await _drain(self._client)
        return b""


async def _next_event(parser: h11.Connection, client: Duplex) -> h11.Event:
    while not isinstance(event := parser.next_event(), h11.Event):
        parser.receive_data(await client.read())
    return event


async def _drain(client: Duplex) -> None:
    """Closing on unread bytes would reset the connection, and the client could lose the reply."""
    while await client.read():
        pass


def _reply(refusal: Refusal) -> bytes:
    # Most clients show only the status line of a failed CONNECT, so the reason is there too.
    why = f"loopbox: {refusal}"
    head = f"HTTP/1.1 {refusal.status} {why}\r\nContent-Type: text/plain\r\nContent-Length: {len(why) + 1}\r\n"
    return f"{head}Connection: close\r\n\r\n{why}\n".encode()

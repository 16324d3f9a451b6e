"""The routes that an agent in the box can reach."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial

import h11
import httpx2

from loopbox.agent import tokens
from loopbox.agent.models.http import client_options
from loopbox.base.text import one_line
from loopbox.sandbox.egress.relay import Duplex
from loopbox.sandbox.policy import Serve

from .http import Client, Refusal
from .masking import Secrets
from .meter import Meter
from .pages import page_of
from .relay import Relay
from .requests import Sanitizer, parsed
from .upstream import PATHS, Upstream

AT_ONCE = 12
_WIRES = {path: wire for wire, path in PATHS.items()}


class Gateway:
    def __init__(self, upstream: Upstream, meter: Meter, allowed: Collection[str], secrets: Iterable[str]) -> None:
        self._upstream, self._meter, self._secrets = upstream, meter, Secrets(secrets)
        self._sanitized = Sanitizer(frozenset(allowed), self._secrets, meter)

    @asynccontextmanager
    async def handler(self) -> AsyncIterator[Serve]:
        async with httpx2.AsyncClient(**client_options(self._upstream.route)) as http:
            yield partial(self._serve, Relay(self._upstream, self._meter, http), asyncio.Semaphore(AT_ONCE))

    async def _serve(self, relay: Relay, slots: asyncio.Semaphore, duplex: Duplex) -> None:
        client = Client(duplex)
        with suppress(OSError, h11.ProtocolError):
            try:
                while request := await client.request():
                    async with slots:
                        await self._route(relay, client, request)
            except Refusal as refusal:
                if refusal.status not in (403, 502):  # A limit or a failed request is in the record already.
                    self._meter.remark(f"The gateway refused a request: {self._secrets.mask(str(refusal))}.")
                await client.answer(refusal.status, refusal.body, [("connection", "close")])
                await client.close()

    async def _route(self, relay: Relay, client: Client, request: h11.Request) -> None:
        method, target = request.method.decode(), request.target.decode(errors="replace").partition("?")[0]
        path, data = target.removeprefix("/v1"), await client.body(request)
        if method == "POST" and path in _WIRES:
            await relay.ask(client, self._sanitized(_WIRES[path], request, data))
        elif method == "POST" and path == "/messages/count_tokens":
            page = page_of("anthropic", parsed(request, data))
            await client.answer(200, {"input_tokens": tokens.of_page(page)})
        elif method == "GET" and path == "/models":
            await client.answer(200, {"object": "list", "data": [{"id": self._upstream.route.name, "object": "model"}]})
        elif method == "HEAD":  # Agents ask whether anybody is there.
            await client.answer(200, b"")
        else:
            served = ", ".join(f"/v1{path}" for path in _WIRES)
            raise Refusal(404, f"{one_line(method, 10)} {one_line(target, 80)} is not served. POST to {served}")

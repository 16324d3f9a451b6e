"""One request of another agent's, from the box to the model and back."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection, Coroutine, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import h11
import httpx2

from loopbox.agent import tokens
from loopbox.agent.messages import Page, Usage
from loopbox.agent.models.endpoint import WireName
from loopbox.agent.models.errors import Hint, RequestFailure, classify, explain
from loopbox.agent.models.http import LONGEST_ERROR, as_failure, client_options
from loopbox.agent.models.loose_json import Json, at
from loopbox.agent.models.wires.base import TokenCounts, merged
from loopbox.base.deadline import POLL
from loopbox.base.secrets import SHORTEST_KEY, Masker
from loopbox.base.text import encodable, one_line
from loopbox.sandbox.egress.relay import Duplex
from loopbox.sandbox.policy import Serve

from .http import Client, Refusal
from .meter import Closed, Meter
from .pages import page_of
from .replies import Tap
from .screen import Screen, masked, masked_in_texts
from .shapes import SHAPES, STORED
from .upstream import PATHS, Upstream

_AT_ONCE = 12
_DEEPEST = 100
_SAMPLING = ("temperature", "top_p", "top_k")
"""Agents send these to any model, and the newest refuse them."""
_WIRES = {path: wire for wire, path in PATHS.items()}
_ASKED_WITH = (b"anthropic-version", b"anthropic-beta")
_ANSWERED_WITH = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


@dataclass(frozen=True)
class _Asked:
    """A request as it may go out."""

    wire: WireName
    body: Json
    headers: dict[str, str]


class Gateway:
    def __init__(self, upstream: Upstream, meter: Meter, allowed: Collection[str], secrets: Iterable[str]) -> None:
        self._upstream, self._meter, self._allowed = upstream, meter, frozenset(allowed)
        # The arguments of a call are JSON inside JSON.
        self._secrets = [form for value in secrets for form in (value, json.dumps(value)[1:-1])]
        self._mask, self._mask_keys = Masker(self._secrets), Masker(upstream.private)
        self._mask_long = Masker(value for value in self._secrets if len(value) >= SHORTEST_KEY)
        self._without: set[Hint] = set()
        """What the server has refused, and a request can do without."""

    @asynccontextmanager
    async def handler(self) -> AsyncIterator[Serve]:
        async with httpx2.AsyncClient(**client_options(self._upstream.route)) as http:
            yield partial(self._serve, http, asyncio.Semaphore(_AT_ONCE))

    async def _serve(self, http: httpx2.AsyncClient, slots: asyncio.Semaphore, duplex: Duplex) -> None:
        client = Client(duplex)
        with suppress(OSError, h11.ProtocolError):
            try:
                while request := await client.request():
                    async with slots:
                        await self._route(http, client, request)
            except Refusal as refusal:
                if refusal.status not in (403, 502):  # Those have words of their own in the record.
                    self._meter.remark(f"The gateway refused a request: {self._mask(str(refusal))}.")
                await client.answer(refusal.status, refusal.body, [("connection", "close")])
                await client.close()

    async def _route(self, http: httpx2.AsyncClient, client: Client, request: h11.Request) -> None:
        method, target = request.method.decode(), request.target.decode(errors="replace").partition("?")[0]
        path, data = target.removeprefix("/v1"), await client.body(request)
        if method == "POST" and path in _WIRES:
            await self._ask(http, client, self._screened(_WIRES[path], request, data))
        elif method == "POST" and path == "/messages/count_tokens":
            page = page_of("anthropic", _parsed(request, data))
            await client.answer(200, {"input_tokens": tokens.of_page(page)})
        elif method == "GET" and path == "/models":
            await client.answer(200, {"object": "list", "data": [{"id": self._upstream.route.name, "object": "model"}]})
        elif method == "HEAD":  # Agents ask whether anybody is there.
            await client.answer(200, b"")
        else:
            served = ", ".join(f"/v1{path}" for path in _WIRES)
            raise Refusal(404, f"{one_line(method, 10)} {one_line(target, 80)} is not served. POST to {served}")

    def _screened(self, wire: WireName, request: h11.Request, data: bytes) -> _Asked:
        screen, given = Screen(self._allowed), _parsed(request, data)
        if stored := [name for name in STORED if given.get(name) and name not in self._allowed]:
            self._meter.note_dropped(stored)
            raise Refusal(400, f"`{stored[0]}` names what is stored at the provider. Send the whole conversation")
        body = screen.request(given, SHAPES[wire])
        self._meter.note_dropped(map(self._mask, screen.dropped))
        if not body.get(needed := "input" if wire == "responses" else "messages"):
            raise Refusal(400, f"the request has no `{needed}` that could be sent")
        if body.get("tools") == []:
            body = merged(body, dict.fromkeys(("tools", "tool_choice", "parallel_tool_calls")))
        if self._secrets:
            body = masked(masked_in_texts(body, self._mask), self._mask_long)
        body = self._upstream.forced(wire, body)
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers if name in _ASKED_WITH}
        return _Asked(wire, body, {name: self._mask_long(text) for name, text in headers.items() if text.isascii()})

    async def _ask(self, http: httpx2.AsyncClient, client: Client, asked: _Asked) -> None:
        wire, body, meter, pricing = asked.wire, asked.body, self._meter, self._upstream.pricing
        if "sampling" in self._without:
            body = merged(body, dict.fromkeys(_SAMPLING))
        unasked = wire == "chat" and body.get("stream") and not at(body, "stream_options", "include_usage")
        hide_usage = bool(unasked and "stream_options" not in self._without)
        spare: dict[Hint, bool] = {"stream_options": hide_usage, "sampling": any(name in body for name in _SAMPLING)}
        data = _encoded(merged(body, {"stream_options": {"include_usage": True}}) if hide_usage else body)
        # No token is shorter than a byte.
        most = TokenCounts(len(data), 0, len(data), self._upstream.most_output(wire, body))
        page = page_of(wire, body)
        meter.note_results(page)
        try:
            async with meter.turn(Usage(most.input, 0, most.output, pricing.cost(most) if pricing else None)):
                await self._while_wanted(client, self._relay(http, client, asked, data, page, spare))
        except Closed as closed:
            raise Refusal(403, str(closed)) from None  # Clients would try again after a 429.
        except _CanDoWithout:
            await self._ask(http, client, asked)

    async def _while_wanted(self, client: Client, work: Coroutine[None, None, None]) -> None:
        """Cut off, the request is hung up on, so that the server stops generating too."""
        working, left = asyncio.create_task(work), asyncio.create_task(client.hang_up())
        try:
            while not (await asyncio.wait([working, left], timeout=POLL, return_when=asyncio.FIRST_COMPLETED))[0]:
                if not self._meter.is_open:
                    break
        finally:
            working.cancel()
            left.cancel()
            await asyncio.wait([working, left])
        if working.cancelled():
            raise ConnectionResetError
        working.result()

    async def _relay(
        self,
        http: httpx2.AsyncClient,
        client: Client,
        asked: _Asked,
        data: bytes,
        page: Page,
        spare: Mapping[Hint, bool],
    ) -> None:
        upstream, tap = self._upstream, Tap(asked.wire, self._upstream.keys, hide_usage=spare["stream_options"])
        billed, failure, response = True, None, None
        try:
            # Not built by the client, which would add the cookies of earlier replies.
            request = httpx2.Request(
                "POST",
                upstream.url(asked.wire),
                headers=upstream.headers(asked.wire, asked.headers),
                content=data,
                extensions={"timeout": http.timeout.as_dict()},
            )
            async with aclosing(response := await http.send(request, stream=True)):
                given = ((name, response.headers.get(name, "")) for name in _ANSWERED_WITH)
                headers = [(name, self._mask_keys(value)) for name, value in given if value and value.isascii()]
                if not (billed := response.is_success):
                    failure = await self._pass_error(client, response, headers, spare)
                    return
                await client.begin(200, headers)
                async for piece in response.aiter_bytes():
                    await client.write(tap.feed(piece))
                await client.write(tap.feed(b""), last=True)
        except httpx2.RequestError as error:
            broke = as_failure(error)
            assert isinstance(broke, RequestFailure)
            failure, billed = broke, billed and broke.kind not in ("unreachable", "tls")
            if response:
                raise ConnectionResetError from None
            raise Refusal(502, f"the model's server failed: {self._mask_keys(broke.text)}") from None
        finally:
            self._record(page, tap if billed else None, failure)

    async def _pass_error(
        self, client: Client, response: httpx2.Response, headers: list[tuple[str, str]], spare: Mapping[Hint, bool]
    ) -> RequestFailure:
        said = b""
        async for piece in response.aiter_bytes():
            if len(said := said + piece) > LONGEST_ERROR:
                said = b""  # Cut, it could end in half a key.
                break
        text = body = self._mask_keys(said.decode(errors="replace"))
        with suppress(ValueError, RecursionError):  # JSON has many spellings of a key.
            text = json.dumps(body := masked(json.loads(text), self._mask_keys))
        failure = classify(response.status_code, body, response.headers)
        if failure.kind == "rejected" and (parts := [part for part in failure.hints if spare.get(part)]):
            self._without.update(parts)
            self._meter.remark(f"The server does not take `{parts[0]}`; asking without it.")
            raise _CanDoWithout
        await client.answer(response.status_code if response.is_error else 502, text.encode(), headers)
        return failure

    def _record(self, page: Page, tap: Tap | None, failure: RequestFailure | None) -> None:
        meter, upstream = self._meter, self._upstream
        try:
            if tap:
                meter.note_turn(page, tap.reply(tokens.of_page(page), upstream.pricing))
            if failure := failure or (tap.failure if tap else None):
                failure.text = one_line(self._mask_keys(failure.text), 500)
                meter.remark(f"The request failed ({failure.text}).")
            meter.note_failure(explain(failure, upstream.route, upstream.server.kind) if failure else None)
        except Exception as error:  # What is not in the record would not count against the limits.
            meter.end(error)


class _CanDoWithout(Exception):
    """The request is to be sent again, without a part that the server has refused."""


def _parsed(request: h11.Request, data: bytes) -> Json:
    if dict(request.headers).get(b"content-encoding", b"identity") != b"identity":
        raise Refusal(415, "the request is compressed. Send plain JSON")
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(data, parse_constant=int), dict) and _is_shallow(body):
            return body
    raise Refusal(400, f"the request is not one JSON object, at most {_DEEPEST} levels deep")


def _is_shallow(body: Json) -> bool:
    level: list[object] = [body]
    for _ in range(_DEEPEST):
        inner = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := [item for items in inner for item in items]):
            return True
    return False


def _encoded(body: Json) -> bytes:
    try:
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise Refusal(400, "the request has a number that is too large") from None
    try:
        return text.encode()
    except UnicodeEncodeError:
        return encodable(text).encode()

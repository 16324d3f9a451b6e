"""One request on its way to the model's server, and the answer on its way back. Each is put on the meter."""

import asyncio
import json
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass

import httpx2

from loopbox.agent import tokens
from loopbox.agent.messages import Page, Usage
from loopbox.agent.models.errors import Hint, RequestFailure, classify, explain
from loopbox.agent.models.http import LONGEST_ERROR, as_failure
from loopbox.agent.models.loose_json import at
from loopbox.agent.models.wires.base import TokenCounts, merged
from loopbox.base.deadline import POLL
from loopbox.base.secrets import Masker
from loopbox.base.text import one_line

from .http import Client, Refusal
from .masking import masked
from .meter import Closed, Meter
from .pages import page_of
from .replies import ReplyTap
from .requests import Request, encoded
from .upstream import Upstream

_SAMPLING = ("temperature", "top_p", "top_k")
"""Agents send these to any model, and the newest refuse them."""
_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


@dataclass(frozen=True)
class _Attempt:
    request: Request
    data: bytes
    page: Page
    optional: frozenset[Hint]
    """Its parts that can be left out, should the server refuse them."""
    at_most: Usage


class _OptionalPartRefused(Exception):
    pass


class Relay:
    def __init__(self, upstream: Upstream, meter: Meter, http: httpx2.AsyncClient) -> None:
        self._upstream, self._meter, self._http = upstream, meter, http
        self._mask_keys = Masker(upstream.private)
        self._refused: set[Hint] = set()

    async def ask(self, client: Client, request: Request) -> None:
        while True:
            attempt = self._attempt(request)
            self._meter.note_results(attempt.page)
            try:
                async with self._meter.turn(attempt.at_most):
                    return await self._while_wanted(client, self._send(client, attempt))
            except Closed as closed:
                raise Refusal(403, str(closed)) from None  # Clients would try again after a 429.
            except _OptionalPartRefused:
                continue

    def _attempt(self, request: Request) -> _Attempt:
        wire, pricing, optional = request.wire, self._upstream.pricing, set[Hint]()
        body = self._upstream.forced(wire, request.body)
        if "sampling" in self._refused:
            body = merged(body, dict.fromkeys(_SAMPLING))
        elif any(name in body for name in _SAMPLING):
            optional.add("sampling")
        uncounted = wire == "chat" and body.get("stream") and not at(body, "stream_options", "include_usage")
        if uncounted and "stream_options" not in self._refused:
            body = merged(body, {"stream_options": {"include_usage": True}})
            optional.add("stream_options")
        data = encoded(body)
        # No token is shorter than a byte, and writing to the cache is the dearest kind of input.
        most = TokenCounts(input=len(data), written=len(data), output=self._upstream.most_output(wire, body))
        at_most = Usage(most.input, 0, most.output, pricing.cost(most) if pricing else None)
        return _Attempt(request, data, page_of(wire, body), frozenset(optional), at_most)

    async def _while_wanted(self, client: Client, work: Coroutine[None, None, None]) -> None:
        """Once the agent hangs up or its time is over, the request is closed, so that the server stops generating."""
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

    async def _send(self, client: Client, attempt: _Attempt) -> None:
        upstream, wire = self._upstream, attempt.request.wire
        tap = ReplyTap(wire, upstream.keys, hide_usage="stream_options" in attempt.optional)
        billed, failure, response = True, None, None
        try:
            # Not built by the client, which would add the cookies of earlier replies.
            request = httpx2.Request(
                "POST",
                upstream.url(wire),
                headers=upstream.headers(wire, attempt.request.headers),
                content=attempt.data,
                extensions={"timeout": self._http.timeout.as_dict()},
            )
            async with aclosing(response := await self._http.send(request, stream=True)):
                if not (billed := response.is_success):
                    failure = await self._pass_error(client, response, attempt)
                    return
                await client.begin(200, self._headers(response))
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
            self._record(attempt.page, tap if billed else None, failure)

    def _headers(self, response: httpx2.Response) -> list[tuple[str, str]]:
        given = ((name, response.headers.get(name, "")) for name in _HEADERS)
        return [(name, self._mask_keys(value)) for name, value in given if value and value.isascii()]

    async def _pass_error(self, client: Client, response: httpx2.Response, attempt: _Attempt) -> RequestFailure:
        said = b""
        async for piece in response.aiter_bytes():
            if len(said := said + piece) > LONGEST_ERROR:
                said = b""  # Cut, it could end in half a key.
                break
        text = body = self._mask_keys(said.decode(errors="replace"))
        with suppress(ValueError, RecursionError):  # JSON has many spellings of a key.
            text = json.dumps(body := masked(json.loads(text), self._mask_keys))
        failure = classify(response.status_code, body, response.headers)
        if failure.kind == "rejected" and (parts := sorted(failure.hints & attempt.optional)):
            self._refused.update(parts)
            self._meter.remark(f"The server does not take `{parts[0]}`; asking without it.")
            raise _OptionalPartRefused
        await client.answer(response.status_code if response.is_error else 502, text.encode(), self._headers(response))
        return failure

    def _record(self, page: Page, tap: ReplyTap | None, failure: RequestFailure | None) -> None:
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

"""The gateway's side of one connection from the box."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress

import h11

from loopbox.agent.models.loose_json import Json
from loopbox.sandbox.egress.relay import PIECE, Duplex

LARGEST_REQUEST = 32 << 20
_PATIENCE = 60
_ERRORS = {400: "invalid_request_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


class Refusal(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status

    @property
    def body(self) -> Json:
        """The clients of all three wires read this form."""
        return {
            "type": "error",
            "error": {"type": _ERRORS.get(self.status, "api_error"), "message": f"loopbox: {self}"},
        }


class Client:
    """Its methods raise OSError once the box has hung up."""

    def __init__(self, duplex: Duplex) -> None:
        self._duplex, self._http = duplex, h11.Connection(h11.SERVER)
        self._is_head = False

    async def request(self) -> h11.Request | None:
        """None if there will be no more."""
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE or not isinstance(event := await self._next(), h11.Request):
            return None
        self._is_head = event.method == b"HEAD"
        return event

    async def body(self, request: h11.Request) -> bytes:
        too_large = Refusal(413, f"the request is over {LARGEST_REQUEST >> 20} MB. Send less")
        if int(dict(request.headers).get(b"content-length", 0)) > LARGEST_REQUEST:
            raise too_large
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        async with asyncio.timeout(_PATIENCE):
            while isinstance(event := await self._next(), h11.Data):
                body += event.data
                if len(body) > LARGEST_REQUEST:
                    raise too_large
        return bytes(body)

    async def hang_up(self) -> None:
        """Returns when the box does that. Whatever it sends meanwhile is kept for its next request."""
        with suppress(OSError):
            while len(self._http.trailing_data[0]) < PIECE:
                if not (data := await self._duplex.read()):
                    return
                self._http.receive_data(data)
            await asyncio.Future()

    async def answer(self, status: int, body: Json | bytes, headers: Iterable[tuple[str, str]] = ()) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        given = {"content-type": "application/json", **dict(headers), "content-length": str(len(data))}
        given |= {} if self._http.their_state is h11.DONE else {"connection": "close"}
        head = h11.Response(status_code=status, headers=list(given.items()))
        await self._send(head, *([] if self._is_head else [h11.Data(data)]), h11.EndOfMessage())

    async def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        await self._send(h11.Response(status_code=status, headers=list(headers)))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send(h11.Data(data), *([h11.EndOfMessage()] if last else []))

    async def close(self) -> None:
        """Closing on unread bytes would reset the connection, and the box could lose the answer."""
        await self._duplex.write(b"")
        async with asyncio.timeout(_PATIENCE):
            while await self._duplex.read():
                pass

    async def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._duplex.read())
        except h11.RemoteProtocolError:
            raise Refusal(400, "that is no whole HTTP/1.1 request") from None
        return event

    async def _send(self, *events: h11.Event) -> None:
        data = b"".join(self._http.send(event) or b"" for event in events if getattr(event, "data", True))
        for start in range(0, len(data), PIECE):
            await self._duplex.write(data[start : start + PIECE])

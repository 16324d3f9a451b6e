"""A gateway on a port of this host, with no box."""

import asyncio
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import httpx2
import pytest

from loopbox.agent.events import Opened
from loopbox.agent.gateway.meter import Meter
from loopbox.agent.gateway.server import Gateway
from loopbox.agent.gateway.upstream import reach
from loopbox.agent.models.endpoint import Endpoint
from loopbox.agent.stops import Limits, Rules
from loopbox.agent.transcript import Transcript
from loopbox.base.deadline import Deadline, in_background
from loopbox.sandbox.egress.relay import Socket
from tests.support.cli import wait_until
from tests.support.server import Server


@contextmanager
def listening(handler):
    state = SimpleNamespace(port=None, over=False)

    async def main():
        async def connected(reader, writer):
            with closing(Socket(reader, writer)) as client:
                await serve(client)

        async with handler() as serve, await asyncio.start_server(connected, "127.0.0.1", 0) as server:
            state.port = server.sockets[0].getsockname()[1]
            while not state.over:
                await asyncio.sleep(0.01)

    running = in_background(lambda: asyncio.run(main()))
    try:
        yield wait_until(lambda: state.port)
    finally:
        state.over = True
        running.result()


@pytest.fixture
def gateway(monkeypatch):
    def start(script=(), *, limits=None, allowed=(), secrets=(), key=None, **endpoint):
        monkeypatch.setenv("LOOPBOX_API_KEY", key or "")
        server = stack.enter_context(Server(script, key=key, any_client=True))
        transcript, events = Transcript(), []

        def emit(event):
            transcript.apply(event)
            events.append(event)

        emit(Opened("", (), "task", agent="test"))
        upstream = reach(Endpoint(server.model(), server.url, **endpoint), "test", (), Deadline(), emit)
        meter = Meter(transcript, emit)
        port = stack.enter_context(listening(Gateway(upstream, meter, allowed, secrets).handler))
        stack.enter_context(meter.serving(Rules(limits or Limits(), transcript), Deadline()))
        http = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60))

        def of(kind, at_least=0):
            wait_until(lambda: sum(isinstance(event, kind) for event in events) >= at_least)
            return [event for event in events if isinstance(event, kind)]

        return SimpleNamespace(
            server=server, http=http, port=port, meter=meter, transcript=transcript, events=events, of=of
        )

    with ExitStack() as stack:
        yield start

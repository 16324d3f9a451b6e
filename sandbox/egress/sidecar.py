"""The container that runs `relay` beside a box, and the thread that serves it with the proxy and other handlers.

The sidecar shares only the box's network namespace, so nothing in the box can see or signal it. Its stdin is its
lifeline.
"""

import asyncio
import threading
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import docker

from loopbox.base.deadline import POLL, Deadline, in_background
from loopbox.base.errors import SandboxError
from loopbox.base.text import one_line
from loopbox.sandbox.docker.container import Config, Container, bare_config
from loopbox.sandbox.docker.stream import Hijacked, ask
from loopbox.sandbox.policy import Egress, Handler, Policy, Serve
from loopbox.sandbox.shell.channel import PATIENCE

from . import relay
from .host import index_rules, read_host
from .proxy import Proxy
from .rules import PROXY_PORT, EgressRules

_MEMORY = 256 * 1024**2


@contextmanager
def attach(api: docker.APIClient, container_id: str, policy: Policy, deadline: Deadline) -> Iterator[None]:
    handlers, image = dict(policy.handlers), policy.relay_image
    if isinstance(policy.network, Egress):
        handlers, image = _of_proxy(policy.network) | handlers, policy.network.relay_image or image
    box = ask("describe the box", lambda: api.inspect_container(container_id), deadline)
    with Container(api, _config(box, policy.run_id, image, list(handlers))) as sidecar:
        pipes = sidecar.start(deadline, "the proxy's sidecar")
        with _Server(handlers, pipes).running() as server:
            patience = Deadline(PATIENCE)
            while not server.ready.wait(POLL):
                deadline.check()
                if pipes.ended or patience.over:
                    said = one_line(server.complaint.decode(errors="replace")[-300:], 300) or "it gave no reason"
                    remedy = "Check the engine." if policy.handlers else "--network open needs none."
                    raise SandboxError(f"The proxy's sidecar did not start: {said}. {remedy}")
            yield


def _of_proxy(egress: Egress) -> dict[int, Handler]:
    """A package index of the host's counts as named outright, wherever the rules would let its name through."""
    rules, host = EgressRules.of(egress), read_host(egress.host_settings)
    indexes = [rule for rule in index_rules(host.indexes) if rules.judge_name(rule.host, rule.port or 0).allowed]
    proxy = Proxy(replace(rules, allow=(*rules.allow, *indexes)), host, egress.record)
    forwards = {port: partial(proxy.forward, host=name, port=port) for port, name in proxy.rules.forwarded.items()}
    serving: dict[int, Serve] = {PROXY_PORT: proxy.serve, **forwards}
    return {port: _stateless(serve) for port, serve in serving.items()}


def _stateless(serve: Serve) -> Handler:
    return lambda: nullcontext(serve)


def _config(box: Config, run_id: str, image: str, ports: list[int]) -> Config:
    labels = {name: value for name, value in (box["Config"].get("Labels") or {}).items() if name.startswith("loopbox.")}
    config = bare_config(image or box["Image"], {**labels, "loopbox.run": run_id})
    config["Entrypoint"] = ["python3", "-I", "-S", "-c", Path(relay.__file__).read_text(), *map(str, ports)]
    config["HostConfig"] |= {"NetworkMode": f"container:{box['Id']}", "Memory": _MEMORY, "MemorySwap": _MEMORY}
    return config


class _Server:
    def __init__(self, handlers: Mapping[int, Handler], pipes: Hijacked) -> None:
        self.ready = threading.Event()
        self.complaint = b""
        self._handlers, self._pipes = handlers, pipes
        self._serving: dict[int, Serve] = {}
        self._multiplexer = relay.Multiplexer(self._send)
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    @contextmanager
    def running(self) -> Iterator["_Server"]:
        with closing(self._loop):
            served = in_background(lambda: self._loop.run_until_complete(self._main()))
            try:
                yield self
            finally:
                self._loop.call_soon_threadsafe(self._stop.set)
                served.result()

    async def _main(self) -> None:
        async with AsyncExitStack() as stack:
            for port, handler in self._handlers.items():
                self._serving[port] = await stack.enter_async_context(handler())
            self._loop.add_reader(self._pipes, self._receive)
            await self._stop.wait()
            self._loop.remove_reader(self._pipes)
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def _send(self, data: bytes = b"") -> None:
        self._pipes.send(data)
        if self._pipes.backlog:
            self._loop.add_writer(self._pipes, self._send)
        else:
            self._loop.remove_writer(self._pipes)

    def _receive(self) -> None:
        for name, data in self._pipes.receive(0):
            if name == "stderr":
                self.complaint = (self.complaint + data)[-2000:]
                continue
            for opened in self._multiplexer.feed(data):
                if opened is None:
                    self.ready.set()
                else:
                    self._tasks.add(task := self._loop.create_task(self._serve(*opened)))
                    task.add_done_callback(self._tasks.discard)
        if self._pipes.ended:
            self._loop.remove_reader(self._pipes)

    async def _serve(self, tunnel: relay.Tunnel, port: int) -> None:
        # If a decision cannot be recorded, the connection is dropped. The run meets the same full disk by itself.
        with closing(tunnel), suppress(SandboxError):
            await self._serving[port](tunnel)

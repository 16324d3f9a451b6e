"""The run's model as the gateway asks it: which wires its server speaks, and what is forced on each request."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import httpx2

from loopbox.agent.model import Listener
from loopbox.agent.models.cost import Pricing, pricing_for
from loopbox.agent.models.discovery import LOOK_SECONDS, NO_ANSWER, Discovery, ServerInfo
from loopbox.agent.models.endpoint import Endpoint, Route, WireName, check_endpoint, find_route
from loopbox.agent.models.errors import RequestFailure, explain
from loopbox.agent.models.http import Connection, private_values, signed
from loopbox.agent.models.loose_json import Json, mapping, number, string
from loopbox.agent.models.window import output_cap
from loopbox.agent.models.wires.base import merged
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.secrets import SHORTEST_KEY, names_a_key

PATHS: dict[WireName, str] = {"anthropic": "/messages", "chat": "/chat/completions", "responses": "/responses"}
_TITLES = {"anthropic": "Anthropic's Messages API", "chat": "chat completions", "responses": "the Responses API"}
_CAPS = {
    "anthropic": ("max_tokens",),
    "chat": ("max_tokens", "max_completion_tokens"),
    "responses": ("max_output_tokens",),
}
_VERSION = {"anthropic-version": "2023-06-01"}


@dataclass(frozen=True)
class Upstream:
    endpoint: Endpoint
    route: Route
    api: str
    server: ServerInfo
    pricing: Pricing | None

    @property
    def window(self) -> int | None:
        return min(filter(None, (self.endpoint.context_window, self.server.window)), default=None)

    @cached_property
    def private(self) -> list[str]:
        """All that an error must not quote."""
        return private_values(self.route, {**self.route.headers, **self.endpoint.extra_headers})

    @cached_property
    def keys(self) -> list[str]:
        """All that a reply must not quote. Masking a dummy key, or the name of a program, would garble code."""
        headers = {**self.route.headers, **self.endpoint.extra_headers}
        secret = {name: value for name, value in headers.items() if names_a_key(name)}
        return [value for value in private_values(self.route, secret) if len(value) >= SHORTEST_KEY]

    def url(self, wire: WireName) -> str:
        api = f"{self.route.root}/v1" if wire == "anthropic" else self.api
        return api + PATHS[wire] + (f"?{self.route.url.query}" if self.route.url.query else "")

    def headers(self, wire: WireName, agents: Mapping[str, str]) -> httpx2.Headers:
        own = {"Content-Type": "application/json", "Accept": "*/*", "Accept-Encoding": "identity"}
        own |= {**_VERSION, **agents} if wire == "anthropic" else {}
        return signed(replace(self.route, wire=wire), own, self.endpoint.extra_headers)

    def forced(self, wire: WireName, body: Json) -> Json:
        """With the run's model, and with what the user has set for it."""
        endpoint = self.endpoint
        ours: Json = {"model": self.route.name} | ({"store": False} if wire == "responses" else {})
        if effort := endpoint.effort:
            nested = "output_config" if wire == "anthropic" else "reasoning"
            ours |= {"reasoning_effort": effort} if wire == "chat" else {nested: {"effort": effort}}
        names = [name for name in _CAPS[wire] if body.get(name) is not None]
        if endpoint.max_output_tokens and not names:
            names = [_CAPS[wire][-1 if self.route.vendor else 0]]
        for name in names:
            wanted = endpoint.max_output_tokens or number(body, name)
            ours[name] = cap = output_cap(self.window, wanted, self.server.max_output) or 1024
            if number(body, "thinking", "budget_tokens") >= cap:  # It must be less, and at least 1,024.
                ours["thinking"] = {"budget_tokens": max(1024, cap // 2)} if cap > 1024 else None
        return merged(merged(body, ours), endpoint.extra_body)

    def most_output(self, wire: WireName, body: Json) -> int:
        return max(number(body, name) for name in _CAPS[wire]) or self.window or 1_000_000


def reach(endpoint: Endpoint, agent: str, wires: Sequence[WireName], deadline: Deadline, listen: Listener) -> Upstream:
    """Its route has a wire that both the agent and the server speak. No token is spent here."""
    check_endpoint(endpoint)
    with closing(Connection(find_route(endpoint.model, endpoint.base_url), endpoint.extra_headers)) as connection:
        discovery = Discovery(connection, deadline, listen)
        route = discovery.route()
        connection.wire_headers |= _VERSION if route.wire == "anthropic" else {}
        server = discovery.server()
        if discovery.failure and discovery.failure.kind in ("unreachable", "tls"):
            raise explain(discovery.failure, route, None)
        found = Upstream(endpoint, route, connection.api, server, pricing_for(endpoint, route, server.kind))
        for wire in sorted(wires, key=route.wire.__ne__):
            connection.route = replace(route, wire=wire)
            if wire == route.wire == "chat" or _speaks(found, connection, deadline):
                return replace(found, route=connection.route)
    if wires:
        raise InputError(
            f"The agent {agent} needs {' or '.join(_TITLES[wire] for wire in wires)}, which the server at {route.base} "
            "does not speak. Choose another --model or --base-url, or another --agent.",
            setting="agent",
        )
    return found


def _speaks(upstream: Upstream, connection: Connection, deadline: Deadline) -> bool:
    """A server that knows the route refuses a request without a model or messages for another reason."""
    route = connection.route
    if route.vendor:
        return (route.wire == "anthropic") == (route.url.hostname == "api.anthropic.com")
    try:
        answer = connection.look_up(
            upstream.url(route.wire).partition("?")[0], deadline, LOOK_SECONDS, {"stream": False}
        )
    except RequestFailure as failure:
        if failure.kind == "key":
            raise explain(failure, route, upstream.server.kind) from None
        return failure.kind in NO_ANSWER or failure.status not in (404, 405, 501)
    return "unexpected endpoint" not in string(mapping(answer), "error").lower()  # LM Studio

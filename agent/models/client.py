"""A model behind a server, on any wire.

A request is a function of the page and of what the server has refused so far. Each refusal is adjusted to at most
once, so between adjustments every request extends the last, and asking always ends.
"""

import json
from dataclasses import replace
from functools import partial
from typing import get_args

from loopbox.agent import tokens
from loopbox.agent.messages import Native, Page, Reply, ToolResult, Usage
from loopbox.agent.model import Delta, Listener, Remark, Size
from loopbox.agent.tools.dialects import FOREIGN_TOOLS
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError

from .calls import ANTHROPIC_IDS, PLAINEST_IDS, mended, to_calls, with_ids
from .cost import pricing_for
from .discovery import Discovery
from .endpoint import Endpoint, WireName, check_endpoint, find_route
from .errors import OptionalPart, RequestFailure, explain
from .http import Connection
from .retry import Pause, with_retries
from .text.finding import find_calls, holds_call_markup
from .text.format import as_text, thoughtless_as_text
from .text.thinking import split_thinking, without_thinking
from .window import LARGEST_CAP, TruncationWatch, output_cap, usual_window
from .wires import load_wire
from .wires.base import NO_REPLY, RawReply, RequestOptions, TokenCounts, merged, send_encodable

_SMALL, _LARGE = 4.5e9, 20e9
"""Parameters. Between the two, a model shows by its replies which it is."""
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def connect(endpoint: Endpoint, deadline: Deadline, listen: Listener, pause: Pause | None = None) -> "RemoteModel":
    """A model that is ready to ask. No token is spent here. Raises InputError, ModelError or Cancelled."""
    check_endpoint(endpoint)
    connection = Connection(find_route(endpoint.model, endpoint.base_url), endpoint.extra_headers)
    try:
        return RemoteModel(endpoint, connection, deadline, listen, pause or Pause())
    except BaseException:
        connection.close()
        raise


class RemoteModel:
    """Made by `connect`."""

    def __init__(
        self, endpoint: Endpoint, connection: Connection, deadline: Deadline, listen: Listener, pause: Pause
    ) -> None:
        self._endpoint, self._connection, self._pause = endpoint, connection, pause
        discovery = Discovery(connection, deadline, listen)
        route = discovery.route()
        self._use_wire(route.wire)
        self.server = server = discovery.server()
        self._pricing = pricing_for(endpoint, route, server.kind)
        if server.tools is False and endpoint.tool_format == "native":
            raise InputError(
                f"{server.kind} serves {route.name} without tool support. Use --tool-format auto or text.",
                setting="tool_format",
            )
        if route.vendor and self._pricing and not server.window:
            self.server = replace(server, window=self._pricing.window)
        self.in_text = endpoint.tool_format == "text" or server.tools is False
        was_down = discovery.failure is not None and discovery.failure.kind in ("unreachable", "tls")
        self._look_again = server.kind in ("Ollama", "LM Studio") or (was_down and not route.vendor)
        """The server could not tell its window yet, and may once it has answered."""
        self._without: frozenset[str] = frozenset()
        self._stale: list[Native] = []
        self._needs_thinking = self._plainest_ids = False
        self._truncation = TruncationWatch()
        self._announce(listen)

    @property
    def name(self) -> str:
        return self._connection.route.given or self._connection.route.name

    @property
    def window(self) -> int | None:
        return min(filter(None, (self._endpoint.context_window, self.server.window)), default=None)

    @property
    def cap(self) -> int | None:
        return output_cap(self.window, self._endpoint.max_output_tokens, self.server.max_output)

    @property
    def room(self) -> int | None:
        return self.window and self.window - (self.cap or 0)

    @property
    def size(self) -> Size | None:
        parameters = self.server.parameters
        if parameters and parameters < _SMALL:
            return "small"
        sold = self._connection.route.vendor or (self._pricing and not self._endpoint.prices)
        return "large" if sold or (parameters or 0) > _LARGE else None

    def ask(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        while True:
            try:
                return with_retries(lambda: self._attempt(page, deadline, listen), deadline, listen, self._pause)
            except RequestFailure as failure:
                if failure.kind == "bad_call":
                    listen(Remark(f"The server could not read the model's call ({failure.text})."))
                    return self._reply(RawReply("", "", [], "garbled", TokenCounts(), []), page, self._shown(page))
                change = self._adjust(failure, page)
                if change is None:
                    raise explain(failure, self._connection.route, self.server.kind) from None
                listen(Remark(change))

    def close(self) -> None:
        self._connection.close()

    def _use_wire(self, name: WireName) -> None:
        self.wire, self._wire = name, load_wire(name)
        self._send = self._wire.sender(self._connection)

    def _announce(self, listen: Listener) -> None:
        server, name = self.server, self._connection.route.name
        if server.kind and server.window:
            listen(Remark(f"{server.kind} serves {name} with a context window of {server.window:,} tokens."))
        if server.tools is False and self._endpoint.tool_format == "auto":
            listen(Remark("The model's template has no tool support; describing the tools in the prompt instead."))
        if self._endpoint.max_output_tokens and self.cap != self._endpoint.max_output_tokens:
            listen(Remark(f"--max-output-tokens is more than this model has room for; using {self.cap:,}."))

    def _attempt(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        shown = self._shown(page)
        body = self._wire.request(shown, self._options(page))
        say = without_thinking(lambda text: listen(Delta(mended(text))))
        send = partial(send_encodable, self._send, body, self._endpoint.extra_body)
        raw = self._connection.stream(send, partial(self._wire.read, say=say), deadline)
        if self._look_again:
            self._look_again = False
            discovery = Discovery(self._connection, deadline, listen)
            discovery.models()
            if (found := discovery.server()).window:
                self.server = found
        self._check_whole(shown, raw.counts.input)
        caps = [value for name, value in merged(body, self._endpoint.extra_body).items() if name in _CAPS]
        if raw.ending == "complete" and raw.counts.output and raw.counts.output in caps:
            raw = replace(raw, ending="cut_off")  # vLLM says `tool_calls` of any reply in which it found a call.
        return self._reply(raw, page, shown)

    def _shown(self, page: Page) -> Page:
        # Servers refuse calls in the history of a request that declares no tools.
        if self.in_text or (not page.tools and any(isinstance(message, ToolResult) for message in page.messages)):
            return as_text(page)
        if self._plainest_ids or self.wire == "anthropic":
            page = with_ids(page, PLAINEST_IDS if self._plainest_ids else ANTHROPIC_IDS)
        if self._stale:
            kept = (
                replace(m, native=None) if isinstance(m, Reply) and m.native in self._stale else m
                for m in page.messages
            )
            page = replace(page, messages=tuple(kept))
        return thoughtless_as_text(page) if self._needs_thinking else page

    def _options(self, page: Page) -> RequestOptions:
        route, cap = self._connection.route, self.cap
        if self.wire == "anthropic":
            cap = cap or (LARGEST_CAP if route.name.startswith("claude-") else 8192)
        elif route.vendor and not self._endpoint.max_output_tokens:
            cap = None
        # A page without tools is asked once, and writing it to the cache would only cost more.
        without = self._without if page.tools else self._without | {"cache_control"}
        sampling = None if "sampling" in without else page.sampling
        if sampling and sampling.cap:
            cap = min(sampling.cap, cap or sampling.cap)
        marks, thinks = "claude" in route.name.lower(), self.server.always_thinks
        return RequestOptions(route.name, cap, self._endpoint.effort, without, sampling, marks, thinks)

    def _check_whole(self, shown: Page, count: int) -> None:
        kind = self.server.kind
        if not count or self._connection.route.vendor or kind in ("llama.cpp", "vLLM"):
            return
        if self._truncation.lost_text(shown, count, self.server.window if kind else None):
            estimate = tokens.of_page(shown)
            failure = RequestFailure("overflow", f"silent truncation: about {estimate:,} tokens sent, {count:,} read")
            failure.window = self.server.window if kind and self.server.window else usual_window(count)
            failure.tokens = max(estimate, (failure.window or count) + 1)
            raise failure

    def _reply(self, raw: RawReply, page: Page, shown: Page) -> Reply:
        thought, text = split_thinking(mended(raw.text))
        raw_calls, blocks, ending = raw.calls, raw.blocks, raw.ending
        if page.tools and not raw_calls and raw.ending == "complete":
            text, raw_calls = find_calls(
                text, {*FOREIGN_TOOLS, *(tool.name for tool in page.tools)}, any_name=self.in_text
            )
            blocks = [] if raw_calls else blocks
            if holds_call_markup(text):  # The calls beside it may depend on it, so none runs.
                text, raw_calls, ending = split_thinking(mended(raw.text))[1], [], "garbled"
        counts = raw.counts
        written = raw.text + raw.reasoning + "".join(c.name + json.dumps(c.arguments) for c in raw.calls)
        total = counts.input or tokens.of_page(shown)
        cached = min(counts.cached, total)
        counts = TokenCounts(
            total, cached, min(counts.written, total - cached), counts.output or tokens.of_text(written)
        )
        cost = self._pricing.cost(counts) if self._pricing else None
        return Reply(
            text="" if text.strip() in ("", NO_REPLY) else text,
            calls=to_calls(raw_calls, raw.ending, page),
            reasoning="\n".join(filter(None, (mended(raw.reasoning), thought))),
            ending=ending,
            usage=Usage(counts.input, counts.cached, counts.output, cost, estimated=not raw.counts.input),
            native=Native(self.wire, tuple(blocks)) if blocks else None,
            phase=raw.phase,
        )

    def _adjust(self, failure: RequestFailure, page: Page) -> str | None:
        """Change what is sent so that the server may take it, and say how. None if nothing would help."""
        if failure.kind == "overflow":
            return self._learn_window(failure, page)
        if failure.kind == "no_tools" and self._endpoint.tool_format == "auto" and not self.in_text:
            self.in_text = True
            return f"The server cannot take tools ({failure.text}); describing them in the prompt instead."
        if failure.kind not in ("rejected", "not_found"):
            return None
        if self.wire == "chat" and "needs_responses" in failure.hints:
            self._use_wire("responses")
            return "This model takes tools only on the Responses API; switching to it."
        for part in get_args(OptionalPart):
            if part in failure.hints and part not in self._without:
                self._without |= {part}
                return f"The server does not take `{part}`; asking without it."
        if failure.max_output and failure.max_output < (self._options(page).cap or 0):
            self.server = replace(self.server, max_output=failure.max_output)
            return f"The model writes at most {failure.max_output:,} tokens a reply; asking for no more."
        return self._adjust_history(failure, page)

    def _adjust_history(self, failure: RequestFailure, page: Page) -> str | None:
        if not self._plainest_ids and "call_ids" in failure.hints:
            self._plainest_ids = True
            return "The server does not take the ids of earlier calls; making them anew."
        if not self._needs_thinking and "missing_thinking" in failure.hints:
            self._needs_thinking = True
            return "The server takes calls only with their thinking; showing those that have lost it as text."
        natives = [m.native for m in self._shown(page).messages if isinstance(m, Reply) and m.native]
        if natives and "stale_thinking" in failure.hints:
            self._stale += natives
            return "The server no longer accepts the model's earlier thinking; going on without it."
        return None

    def _learn_window(self, failure: RequestFailure, page: Page) -> str | None:
        asked = self._options(page).cap
        if failure.window:
            self.server = replace(self.server, window=failure.window)
        cap = self._options(page).cap
        # Where the cap counts against the window, a smaller one may be all that is needed.
        fits = failure.tokens and max(failure.tokens, tokens.of_page(self._shown(page))) <= (self.room or 0)
        if fits and asked and cap and cap < asked:
            return f"The context window is {self.window:,} tokens; asking for replies of at most {cap:,}."
        return None

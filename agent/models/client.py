"""A model behind a server, on any wire.

A request is a function of the page and of what the server has refused so far. Each refusal is adjusted to at most
once, so between adjustments every request extends the last, and asking always ends.
"""

import json
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from loopbox.agent import tokens
from loopbox.agent.messages import Native, Page, Reply, ToolResult, Usage
from loopbox.agent.model import Delta, Listener, Remark
from loopbox.base.deadline import Deadline

from .calls import mended, to_calls
from .cost import Pricing
from .discovery import Served, Survey
from .endpoint import Endpoint, WireName
from .errors import Fault
from .http import Link
from .loose import Json
from .remedies import explain
from .retry import Pause, with_retries
from .text.calls import find_calls
from .text.format import as_text, thoughtless_as_text
from .text.thinking import split_thinking, without_thinking
from .window import LARGEST_CAP, TruncationWatch, output_cap, usual_window
from .wires import anthropic, chat, responses
from .wires.base import NO_REPLY, Counts, Draft, RequestOptions, Wire

_WIRES: dict[WireName, Wire] = {"anthropic": anthropic, "chat": chat, "responses": responses}
_OPTIONAL = {
    "stream_options": r"stream_options|include_usage",
    "cache_control": r"cache_control",
    "max_tokens": r"max_tokens.{0,80}use .?max_completion_tokens",
    "include": r"encrypted content is not supported|parameter:? .?include\b",
    "system": r"system (role|messages?|prompts?) (is |are )?not supported",
}
_STALE_THINKING = re.compile(
    r"signature|thinking.{0,3} block|encrypted.content .{0,80}(verified|decrypted)"
    r"|reasoning(_content|_details|.? item)",
    re.I,
)
_MISSING_THINKING = re.compile(
    r"missing.{0,10}(reasoning_content|thought_signature)|reasoning_content.{0,40}(missing|must be passed back)"
    r"|must start with a thinking block",
    re.I,
)
_LARGEST_OUTPUT = re.compile(r"max_\w*tokens\b.{0,80}?(?:\d > |at most |less than or equal to .?|is \[1, )(\d{1,9})")


class RemoteModel:
    def __init__(self, endpoint: Endpoint, link: Link, served: Served, pricing: Pricing | None, pause: Pause) -> None:
        self._endpoint, self._link, self._pricing, self._pause = endpoint, link, pricing, pause
        self.served = served
        self.wire: WireName = link.route.wire
        self.in_text = endpoint.tool_format == "text" or (endpoint.tool_format == "auto" and served.tools is False)
        self.look_again = False
        """The server could not tell its window yet, and may once it has answered."""
        self._without: frozenset[str] = frozenset()
        self._stale: list[Native] = []
        self._needs_thinking = False
        self._truncation = TruncationWatch()

    @property
    def name(self) -> str:
        return self._link.route.given or self._link.route.name

    @property
    def window(self) -> int | None:
        return min(filter(None, (self._endpoint.context_window, self.served.window)), default=None)

    @property
    def cap(self) -> int | None:
        return output_cap(self.window, self._endpoint.max_output_tokens, self.served.max_output)

    @property
    def room(self) -> int | None:
        return self.window and self.window - (self.cap or 0)

    def ask(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        while True:
            try:
                return with_retries(lambda: self._attempt(page, deadline, listen), deadline, listen, self._pause)
            except Fault as fault:
                change = self._adjust(fault, page)
                if change is None:
                    raise explain(fault, self._link.route, self.served.kind) from None
                listen(Remark(change))

    def close(self) -> None:
        self._link.close()

    def _attempt(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        shown, wire = self._shown(page), _WIRES[self.wire]
        body = _merged(wire.request(shown, self._options(page)), self._endpoint.extra_body)
        try:
            with closing(self._link.stream(wire.PATH, body, deadline)) as events:
                draft = wire.read(events, without_thinking(lambda text: listen(Delta(mended(text)))))
        except Fault as fault:
            fault.text = self._link.masked(fault.text)
            raise
        if self.look_again:
            self.look_again = False
            survey = Survey(self._link, deadline, listen)
            survey.models()
            if (found := survey.served()).window:
                self.served = found
        self._check_whole(shown, draft.counts.input)
        return self._reply(draft, page, shown)

    def _shown(self, page: Page) -> Page:
        # Servers refuse calls in the history of a request that declares no tools.
        if self.in_text or (not page.tools and any(isinstance(message, ToolResult) for message in page.messages)):
            return as_text(page)
        if self._stale:
            kept = (
                replace(m, native=None) if isinstance(m, Reply) and m.native in self._stale else m
                for m in page.messages
            )
            page = replace(page, messages=tuple(kept))
        return thoughtless_as_text(page) if self._needs_thinking else page

    def _options(self, page: Page) -> RequestOptions:
        route, cap = self._link.route, self.cap
        if self.wire == "anthropic":
            cap = cap or (LARGEST_CAP if route.name.startswith("claude-") else 8192)
        elif route.vendor and not self._endpoint.max_output_tokens:
            cap = None
        # A page without tools is asked once, and writing it to the cache would only cost more.
        without = self._without if page.tools else self._without | {"cache_control"}
        return RequestOptions(route.name, cap, self._endpoint.effort, without)

    def _check_whole(self, shown: Page, count: int) -> None:
        kind = self.served.kind
        if not count or self._link.route.vendor or kind in ("llama.cpp", "vLLM"):
            return
        if self._truncation.lost_text(shown, count, self.served.window if kind else None):
            estimate = tokens.of_page(shown)
            fault = Fault("overflow", f"silent truncation: about {estimate:,} tokens sent, {count:,} read")
            fault.window = self.served.window if kind and self.served.window else usual_window(count)
            fault.tokens = max(estimate, (fault.window or count) + 1)
            raise fault

    def _reply(self, draft: Draft, page: Page, shown: Page) -> Reply:
        thought, text = split_thinking(mended(draft.text))
        raw_calls, blocks = draft.calls, draft.blocks
        if page.tools and not raw_calls and draft.ending == "complete":
            text, raw_calls = find_calls(text, {tool.name for tool in page.tools}, any_name=self.in_text)
            blocks = [] if raw_calls else blocks
        counts = draft.counts
        written = draft.text + draft.reasoning + "".join(c.name + json.dumps(c.arguments) for c in draft.calls)
        total = counts.input or tokens.of_page(shown)
        cached = min(counts.cached, total)
        counts = Counts(total, cached, min(counts.written, total - cached), counts.output or tokens.of_text(written))
        cost = self._pricing.cost(counts) if self._pricing else None
        return Reply(
            text="" if text.strip() in ("", NO_REPLY) else text,
            calls=to_calls(raw_calls, draft.ending, page),
            reasoning="\n".join(filter(None, (mended(draft.reasoning), thought))),
            ending=draft.ending,
            usage=Usage(counts.input, counts.cached, counts.output, cost, estimated=not draft.counts.input),
            native=Native(self.wire, tuple(blocks)) if blocks else None,
        )

    def _adjust(self, fault: Fault, page: Page) -> str | None:
        """Change what is sent so that the server may take it, and say how. None if nothing would help."""
        if fault.kind == "overflow":
            return self._learn_window(fault, page)
        if fault.kind == "no_tools" and self._endpoint.tool_format == "auto" and not self.in_text:
            self.in_text = True
            return f"The server cannot take tools ({fault.text}); describing them in the prompt instead."
        if fault.kind != "rejected":
            return None
        if self.wire == "chat" and re.search(r"tools with reasoning_effort|v1/responses", fault.text):
            self.wire = "responses"
            return "This model takes tools only on the Responses API; switching to it."
        for part, refusal in _OPTIONAL.items():
            if part not in self._without and re.search(refusal, fault.text, re.I):
                self._without |= {part}
                return f"The server does not take `{part}`; asking without it."
        if (match := _LARGEST_OUTPUT.search(fault.text)) and 0 < int(match[1]) < (self._options(page).cap or 0):
            self.served = replace(self.served, max_output=int(match[1]))
            return f"The model writes at most {int(match[1]):,} tokens a reply; asking for no more."
        return self._adjust_thinking(fault, page)

    def _adjust_thinking(self, fault: Fault, page: Page) -> str | None:
        if not self._needs_thinking and _MISSING_THINKING.search(fault.text):
            self._needs_thinking = True
            return "The server takes calls only with their thinking; showing those that have lost it as text."
        natives = [m.native for m in self._shown(page).messages if isinstance(m, Reply) and m.native]
        if natives and _STALE_THINKING.search(fault.text):
            self._stale += natives
            return "The server no longer accepts the model's earlier thinking; going on without it."
        return None

    def _learn_window(self, fault: Fault, page: Page) -> str | None:
        asked = self._options(page).cap
        if fault.window:
            self.served = replace(self.served, window=fault.window)
        cap = self._options(page).cap
        # Where the cap counts against the window, a smaller one may be all that is needed.
        fits = fault.tokens and max(fault.tokens, tokens.of_page(self._shown(page))) <= (self.room or 0)
        if fits and asked and cap and cap < asked:
            return f"The context window is {self.window:,} tokens; asking for replies of at most {cap:,}."
        return None


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """The user's fields win, at any depth, and a null removes one."""
    for key, value in extra.items():
        if value is None:
            body.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            body[key] = _merged(dict(body[key]), value)
        else:
            body[key] = value
    return body

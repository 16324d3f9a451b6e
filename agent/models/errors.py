"""What a failed request means, and what the user can do about it.

Few servers have codes for what matters, so their words are matched, here and nowhere else.
"""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from loopbox.agent.model import Overflow
from loopbox.base.errors import FailureKind, ModelError

from .endpoint import Route, ServerKind
from .loose_json import at, number, string

OptionalPart = Literal["stream_options", "cache_control", "max_tokens", "include", "system", "thinking", "sampling"]
Hint = Literal[OptionalPart, "needs_responses", "missing_thinking", "stale_thinking", "call_ids", "loading"]
"""What a server's words suggest doing differently. An optional part of a request is one that it refuses."""

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|input is too long|maximum context length"
    r"|exceeds? (the )?(model's |available |maximum )*context|context (size|length|window) (has been |is )?exceeded"
    r"|input tokens exceed|context the overflows|context overflows|greater than the context length"
    r"|cannot truncate prompt|longer than the (maximum model|model's context) length|maximum prompt length"
    r"|input token count .{0,30}exceeds|reduce the length of the messages|too large for model"
    r"|longer than the context length|no user query found in messages",
    re.I,
)
_WINDOW = re.compile(
    r"(?:tokens > |maximum context length is |maximum prompt length is |configured limit of |context size \("
    r"|n_ctx \(|n_ctx: |context length of only |context limit: \d+ \+ \d+ > |maximum model length of "
    r"|tokens allowed \(|context length \(|\bLimit )(\d+)"
)
_TOKENS = re.compile(
    r"(?:too long: |resulted in |request \(|n_keep \(|keep the first |context limit: |request has |Requested )(\d+)"
    r"|(\d+) (?:in the messages|input tokens)"
)
_TOO_LARGE = re.compile(r"request too large.{0,300}limit \d+, requested \d+", re.I)
"""Comes as a rate limit, but the request is more than a whole minute's allowance, so no wait would help."""
_AGAINST_POLICY = re.compile(
    r'"(code|type)": "(\w+_policy|\w*policy_violation|content_filter)"|requires moderation|"flagged_input"', re.I
)
_BAD_CALL = re.compile(r"tool_use_failed|failed to parse tool call arguments|error parsing tool call", re.I)
_QUOTA = re.compile(
    r"insufficient_quota|spend_limit_reached|billing_(hard_limit|error|not_active)|credit balance is too low"
    r"|reached your specified .{0,20}usage limits",
    re.I,
)
_NO_TOOLS = re.compile(
    r"does not support (tools|tool |function)|requires --jinja|enable-auto-tool-choice"
    r"|(tools|tool use|tool calling|function calling) (is |are )?not (supported|enabled)|that support tool use"
    r"|roles must alternate|unexpected role 'user' after role 'tool'",
    re.I,
)
_BUSY = re.compile(r"overloaded|rate_limit|loading model|slow_down", re.I)
_OUR_FAULT = re.compile(r"jinja|invalid_request|invalid_prompt|tool.call.ids? (was|should|must)", re.I)
_HINTS: dict[Hint, str] = {
    "stream_options": r"stream_options|include_usage",
    "cache_control": r"cache_control",
    "max_tokens": r"max_tokens.{0,80}use .?max_completion_tokens",
    "include": r"encrypted content is not supported|parameter:? .?include\b",
    "system": r"system (role|messages?|prompts?) (is |are )?not supported",
    "thinking": r"thinking\.(type|adaptive|display)|adaptive thinking|thinking: extra inputs",
    "sampling": r"temperature|parameter:? .?stop\b",
    "call_ids": r"tool.call.ids? (was|should|must)|(\.id|call_id)\W{1,4}string (too long|should|does not)",
    "needs_responses": r"tools with reasoning_effort|v1/responses",
    "missing_thinking": r"missing.{0,10}(reasoning_content|thought_signature)"
    r"|reasoning_content.{0,40}(missing|must be passed back)|must start with a thinking block",
    "stale_thinking": r"signature|thinking.{0,3} block|encrypted.content .{0,80}(verified|decrypted)"
    r"|reasoning(_content|_details|.? item)",
    "loading": r"loading model",
}
_LARGEST_OUTPUT = re.compile(r"max_\w*tokens\b.{0,80}?(?:\d > |at most |less than or equal to .?|is \[1, )(\d{1,9})")

_MORE_CONTEXT: dict[ServerKind | None, str] = {
    "llama.cpp": "Start llama-server with a larger -c, or fewer slots (-np).",
    "Ollama": "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or set num_ctx in the model's Modelfile.",
    "vLLM": "Start vLLM with a larger --max-model-len.",
    "LM Studio": "Load the model in LM Studio with a larger context length.",
    None: "Lower --context-budget, or give the server a larger context window (Ollama: OLLAMA_CONTEXT_LENGTH).",
}


class RequestFailure(Exception):
    """One attempt failed. Never leaves this package: it ends as a retry, an adjustment or a ModelError."""

    def __init__(self, kind: FailureKind, text: str, *, wait: float | None = None) -> None:
        super().__init__(kind)
        self.kind = kind
        self.text = text
        """For the user to read. Nothing is decided by it."""
        self.wait = wait
        self.status: int | None = None
        self.hints: frozenset[Hint] = frozenset()
        self.max_output: int | None = None
        self.window: int | None = None
        self.tokens: int | None = None


def ended_early() -> RequestFailure:
    return RequestFailure("transient", "the reply ended early")


def classify(status: int, body: Any, headers: Mapping[str, str] | None = None) -> RequestFailure:
    """`status` is 200 for an error inside a stream."""
    error = at(body, "error") or body
    whole, message = _words(error)
    if cause := at(error, "metadata", "raw"):  # A router quotes what its provider said.
        with suppress(ValueError, RecursionError):
            cause = json.loads(cause) if isinstance(cause, str) else cause
        said, inner = _words(at(cause, "error") or cause)
        whole, message = f"{said} {whole}", f"{message}: {inner}"
    if _AGAINST_POLICY.search(whole):
        details = at(error, "metadata", "reasons") or string(error, "code")
        message += f" [{', '.join(map(str, details)) if isinstance(details, list) else details}]" if details else ""
    if re.match(r"\s*<(!doctype|html)", message, re.I):
        message = "a web page, not an API's answer"
    if status == 200 and 400 <= number(error, "code") < 600:
        status = number(error, "code")
    headers = headers or {}
    if 300 <= status < 400:
        message = f"a redirect to {headers.get('location', 'another address').partition('?')[0]}"
    text = message if status == 200 else f"HTTP {status}" + (f": {message}" if error else "")
    failure = RequestFailure(_kind(status, whole, headers), text, wait=asked_wait(headers))
    failure.status = status
    # Further on, a server may quote the request, which has all the words that a hint is known by.
    opening = " ".join(message[:4000].split())[:500]
    failure.hints = frozenset(hint for hint, words in _HINTS.items() if re.search(words, opening, re.I))
    failure.max_output = _first(_LARGEST_OUTPUT, opening)
    if failure.kind == "overflow":
        failure.window = number(error, "n_ctx") or _first(_WINDOW, message)
        failure.tokens = number(error, "n_prompt_tokens") or _first(_TOKENS, message)
    return failure


def _words(error: Any) -> tuple[str, str]:
    """All of an error, and its message."""
    whole = (error if isinstance(error, str) else json.dumps(error))[:8000]
    return whole, string(error, "message") or string(error, "detail") or whole


def explain(failure: RequestFailure, route: Route, server: ServerKind | None) -> ModelError:
    """For a request that failed for good."""
    said = failure.text.rstrip(".")
    if failure.kind == "overflow":
        message = f"The conversation does not fit the model's context window ({said}). {_MORE_CONTEXT[server]}"
        return Overflow(message, window=failure.window, tokens=failure.tokens)
    what, remedy = _advice(failure.kind, route, server)
    return ModelError(
        f"The model's server at {route.base} {what} ({said}). {remedy}",
        kind=failure.kind,
        lasting=failure.kind in ("key", "quota", "no_tools", "tls"),
    )


def _advice(kind: FailureKind, route: Route, server: ServerKind | None) -> tuple[str, str]:
    match kind:
        case "against_policy":
            return "refused what it was asked, under its policy", "Reword the task, or try another model."
        case "key" if route.key:
            return "refused the key", f"Check {route.key_variable}."
        case "key":
            return "wants a key", f"Set {route.key_variable}."
        case "quota":
            return "says the quota is spent", "Add credit, then resume."
        case "no_tools":
            return "cannot take tools", "Use --tool-format text."
        case "unreachable" | "silent":
            return "does not answer", "Check that it is running, and the address."
        case "tls":
            remedy = "Use http:// if it has no TLS, or name its certificate authority's file in SSL_CERT_FILE."
            return "cannot be trusted", remedy
        case "transient" | "busy":
            return "kept failing", "Check the server, or resume later."
        case "not_found":
            pull = f"Run `ollama pull {route.name}`, or check" if server == "Ollama" else "Check"
            return "has no such model or path", f"{pull} the name {route.name!r} and the address."
    return "refused the request", "Check the address and the model's settings."


def _kind(status: int, text: str, headers: Mapping[str, str]) -> FailureKind:
    signs: list[tuple[object, FailureKind]] = [
        (_BAD_CALL.search(text), "bad_call"),  # First, since it quotes the model's own words.
        (_AGAINST_POLICY.search(text), "against_policy"),
        (status == 402 and "in_flight_budget" in text, "busy"),
        (status == 402 or _QUOTA.search(text), "quota"),
        (status in (401, 403) or (status == 200 and "authentication_error" in text), "key"),
        (status == 413 or _TOO_LARGE.search(text) or (status != 429 and _OVERFLOW.search(text)), "overflow"),
        (_NO_TOOLS.search(text), "no_tools"),
        (status == 404, "not_found"),
        (headers.get("x-should-retry") == "false", "rejected"),
    ]
    if kind := next((kind for sign, kind in signs if sign), None):
        return kind
    passing = status in (200, 408, 409, 425) or (status >= 500 and status != 501)
    if status in (429, 529) or (passing and _BUSY.search(text)):
        return "busy"
    if status in (200, 500) and _OUR_FAULT.search(text):
        return "rejected"
    return "transient" if passing or headers.get("x-should-retry") == "true" else "rejected"


def _first(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text[:8000])
    if not match:
        return None
    digits = next(filter(None, match.groups()))
    return int(digits[:12]) or None


def asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if math.isfinite(seconds):
            return max(0.0, seconds)
    return None

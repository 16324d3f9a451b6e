"""What a failed request means. Few servers have codes for what matters, so their words are matched too."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from .loose import at, number, string

Kind = Literal["transient", "busy", "unreachable", "tls", "overflow", "key", "quota", "no_tools", "rejected"]

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|input is too long|maximum context length"
    r"|exceeds? (the )?(model's |available |maximum )*context|context (size|length|window) (has been |is )?exceeded"
    r"|input tokens exceed|context the overflows|context overflows|greater than the context length"
    r"|cannot truncate prompt|longer than the (maximum model|model's context) length|maximum prompt length"
    r"|input token count .{0,30}exceeds|reduce the length of the messages|too large for model",
    re.I,
)
_WINDOW = re.compile(
    r"(?:tokens > |maximum context length is |maximum prompt length is |configured limit of |context size \("
    r"|n_ctx \(|n_ctx: |context length of only |context limit: \d+ \+ \d+ > |maximum model length of "
    r"|tokens allowed \(|context length \()(\d+)"
)
_TOKENS = re.compile(
    r"(?:too long: |resulted in |request \(|n_keep \(|keep the first |context limit: |request has )(\d+)"
    r"|(\d+) (?:in the messages|input tokens)"
)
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
_OUR_FAULT = re.compile(r"failed to parse tool call arguments|jinja|invalid_request|invalid_prompt", re.I)


class Fault(Exception):
    """One attempt failed. Never leaves this package: it ends as a retry, an adjustment or a ModelError."""

    def __init__(self, kind: Kind, text: str, *, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.text = text
        self.status = status
        self.wait = wait
        self.window: int | None = None
        self.tokens: int | None = None


def ended_early() -> Fault:
    return Fault("transient", "the reply ended early")


def classify(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Fault:
    """`status` is 200 for an error inside a stream."""
    error = at(body, "error") or body
    whole = (error if isinstance(error, str) else json.dumps(error))[:8000]
    message = string(error, "message") or string(error, "detail") or whole
    if re.match(r"\s*<(!doctype|html)", message, re.I):
        message = "a web page, not an API's answer"
    if status == 200 and 400 <= number(error, "code") < 600:
        status = number(error, "code")
    headers = headers or {}
    if 300 <= status < 400:
        message = f"a redirect to {headers.get('location', 'another address').partition('?')[0]}"
    text = message if status == 200 else f"HTTP {status}" + (f": {message}" if error else "")
    fault = Fault(_kind(status, whole, headers), text, status=status, wait=_wait(headers))
    if fault.kind == "overflow":
        fault.window = number(error, "n_ctx") or _first(_WINDOW, message)
        fault.tokens = number(error, "n_prompt_tokens") or _first(_TOKENS, message)
    return fault


def _kind(status: int, text: str, headers: Mapping[str, str]) -> Kind:
    if status == 402 or _QUOTA.search(text):
        return "quota"
    if status in (401, 403) or (status == 200 and "authentication_error" in text):
        return "key"
    if status == 413 or (status != 429 and _OVERFLOW.search(text)):
        return "overflow"
    if _NO_TOOLS.search(text):
        return "no_tools"
    if headers.get("x-should-retry") == "false":
        return "rejected"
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


def _wait(headers: Mapping[str, str]) -> float | None:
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

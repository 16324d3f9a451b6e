"""Which model to ask, where, and how. Light to import, and nothing here touches the network."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from typing import Any, Literal

from loopbox.base.errors import InputError

from .route import KEY_VARIABLES, find_route

ToolFormat = Literal["auto", "native", "text"]

_OWN_FIELDS = ("input", "instructions", "messages", "stream", "system", "tools")
_SHORTEST_KEY = 8


@dataclass(frozen=True)
class Rates:
    """USD per million tokens. A cache price that is not given is the input price."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True)
class Endpoint:
    model: str | None = None
    base_url: str | None = None
    tool_format: ToolFormat = "auto"
    effort: str | None = None
    max_output_tokens: int | None = None
    context_window: int | None = None
    prices: Rates | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    needs_price: bool = False


def check_endpoint(endpoint: Endpoint) -> None:
    """Raise InputError for whatever can be seen to be wrong without asking the server."""
    find_route(endpoint.model, endpoint.base_url)
    for name, value in endpoint.extra_headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise InputError("The name of an extra header may hold only letters, digits and hyphens.")
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"The value of the extra header {name} must be one line of plain ASCII.")
    for name in _OWN_FIELDS:
        if name in endpoint.extra_body:
            raise InputError(f"loopbox writes the request field {name!r} itself. Remove it from the extra fields.")
    try:
        json.dumps(dict(endpoint.extra_body), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The extra request fields must be plain JSON: {error}.") from None
    if endpoint.prices and not all(0 <= (price or 0) < float("inf") for price in astuple(endpoint.prices)):
        raise InputError("A price must be a number of US dollars per million tokens, zero or more.")


def key_values() -> tuple[str, ...]:
    """The model keys in the environment. Stand-ins such as "x" are left out: masking them would ruin any text."""
    values = (os.environ.get(name, "").strip() for name in KEY_VARIABLES)
    return tuple(dict.fromkeys(value for value in values if len(value) >= _SHORTEST_KEY))

"""What a reply costs: by the user's prices, or by the table that ships with genai-prices. Nothing is fetched."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from loopbox.base.errors import InputError

from .endpoint import Endpoint, Rates, Route, ServerKind
from .wires.base import TokenCounts

_NEWER_THAN_THE_TABLE = {"claude-sonnet-5-6": Rates(input=2, output=10, cached_input=0.1, cache_write=2.5)}
"""Used only while the installed table lacks the name. The cache prices are those of the model before it."""


@dataclass(frozen=True)
class Pricing:
    cost: Callable[[TokenCounts], float]
    window: int | None = None


def find_pricing(route: Route, prices: Rates | None, *, self_hosted: bool) -> Pricing | None:
    if prices:
        return _flat(prices)
    if self_hosted:
        return None
    # A closed model costs the same through a gateway. An open one has a price only at a host that the table knows.
    maker = _maker(route.name)
    pricing = None
    if route.url.scheme == "https" and not route.loopback:
        pricing = _from_table(route.name, None, route.api)
    if maker and not pricing:
        pricing = _from_table(route.name, maker, None)
    if not pricing and route.name in _NEWER_THAN_THE_TABLE:
        pricing = _flat(_NEWER_THAN_THE_TABLE[route.name])
    return pricing


def pricing_for(endpoint: Endpoint, route: Route, server: ServerKind | None) -> Pricing | None:
    pricing = find_pricing(route, endpoint.prices, self_hosted=server is not None)
    if endpoint.needs_price and pricing is None:
        raise no_price(route, "--max-cost")
    return pricing


def no_price(route: Route, flag: str) -> InputError:
    return InputError(
        f"{flag} needs the price of {route.given or route.name or 'the model'}, which is not known. Give `prices` in "
        "a config file (0 for a model that costs nothing), or limit the run with --token-budget instead.",
        setting="prices",
    )


def _maker(name: str) -> str | None:
    if name.startswith("claude-"):
        return "anthropic"
    return "openai" if re.match(r"gpt-\d|o\d(-|$)|codex-", name) else None


def _flat(prices: Rates) -> Pricing:
    read = prices.input if prices.cached_input is None else prices.cached_input
    write = prices.input if prices.cache_write is None else prices.cache_write

    def cost(counts: TokenCounts) -> float:
        fresh = counts.input - counts.cached - counts.written
        return (
            fresh * prices.input + counts.cached * read + counts.written * write + counts.output * prices.output
        ) / 1e6

    return Pricing(cost)


def _from_table(name: str, maker: str | None, url: str | None) -> Pricing | None:
    from genai_prices import Usage
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider, model = get_snapshot().find_provider_model(name, None, maker, url)
    except LookupError:
        return None

    def cost(counts: TokenCounts) -> float:
        usage = Usage(
            input_tokens=counts.input,
            cache_read_tokens=counts.cached,
            cache_write_tokens=counts.written,
            output_tokens=counts.output,
        )
        return float(model.calc_price(usage, provider).total_price)

    return Pricing(cost, model.context_window)

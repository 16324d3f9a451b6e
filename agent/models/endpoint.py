"""Which model to ask, where, and with which key. Light to import, and nothing here touches the network.

A vendor's key goes only to that vendor, or to the address in that vendor's own variable.
"""

import ipaddress
import json
import os
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

from loopbox.base.errors import InputError
from loopbox.base.secrets import MASK

from .headers import check_headers, vendor_headers

ToolFormat = Literal["auto", "native", "text"]
WireName = Literal["anthropic", "chat", "responses"]
ServerKind = Literal["llama.cpp", "Ollama", "vLLM", "LM Studio"]

DEFAULT_MODEL = "claude-sonnet-5-6"
KEY_VARIABLES = ("LOOPBOX_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY")

PREFIXES: dict[str, WireName] = {
    "anthropic": "anthropic",
    "openai": "chat",
    "openai-responses": "responses",
    "ollama": "chat",
}
_VENDORS = {
    "ANTHROPIC": ("https://api.anthropic.com", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")),
    "OPENAI": ("https://api.openai.com", ("OPENAI_API_KEY",)),
}
_OWN_FIELDS = ("input", "instructions", "messages", "stream", "system", "tools")
_SHORTEST_KEY = 8
_PUBLIC_PARAMETER = re.compile(r"(api[-_]?)?version=[\w.-]{0,24}", re.I)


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


@dataclass(frozen=True)
class Route:
    wire: WireName
    name: str
    """As the server knows it. Empty until the server has named its only model."""
    given: str
    """As the user wrote it."""
    url: SplitResult = field(repr=False)
    key: str = field(repr=False)
    key_variable: str
    headers: Mapping[str, str] = field(repr=False)
    """From the vendor's variables."""

    @property
    def ambient(self) -> bool:
        """The vendor's variables chose the address, and the user did not."""
        return self.key_variable != "LOOPBOX_API_KEY"

    @property
    def vendor(self) -> bool:
        return bool(re.fullmatch(r"api\.anthropic\.com|(\w+\.)?api\.openai\.com", self.url.hostname or ""))

    @property
    def loopback(self) -> bool:
        host = (self.url.hostname or "").rstrip(".")
        try:
            address = ipaddress.ip_address(host.removeprefix("::ffff:"))
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    @property
    def base(self) -> str:
        """Safe to show: it has no query."""
        path = re.sub(r"/(chat/completions|v1/messages|responses)$", "", self.url.path.rstrip("/"))
        return f"{self.url.scheme}://{self.url.netloc}{path}"

    @property
    def root(self) -> str:
        return self.base.removesuffix("/v1")

    @property
    def api(self) -> str:
        """What the wire's path is appended to. Some services have a version of their own, such as /v1beta/openai."""
        exact = re.search(r"/v\d\w*(/|$)|/chat/completions/?$", self.url.path)
        return self.base if exact and self.wire != "anthropic" else self.root + "/v1"

    def among(self, listed: tuple[str, ...]) -> "Route":
        """A name that the server lists is taken whole, and its only model is the default."""
        if self.given != self.name and not {self.given, without_variant(self.given)}.isdisjoint(listed):
            return replace(self, name=self.given, wire=self.wire if self.ambient else "chat")
        if self.name:
            return self
        if len(listed) == 1:
            return replace(self, name=listed[0])
        offer = f"serves {', '.join(listed[:20])}" if listed else "does not list its models"
        remedy = "Name one with --model." if listed else "Check the address, or name a model with --model."
        raise InputError(f"The server at {self.base} {offer}. {remedy}", setting="model")


def without_variant(name: str) -> str:
    """A router lists `maker/NAME`, and also takes `maker/NAME:nitro`."""
    return name.partition(":")[0]


def check_endpoint(endpoint: Endpoint) -> None:
    """Raise InputError for whatever can be seen to be wrong without asking the server."""
    find_route(endpoint.model, endpoint.base_url)
    check_headers(endpoint.extra_headers, "extra_headers")
    for name in _OWN_FIELDS:
        if name in endpoint.extra_body:
            raise InputError(
                f"loopbox writes the request field {name!r} itself. Remove it from the extra fields.",
                setting="extra_body",
            )
    try:
        json.dumps(dict(endpoint.extra_body), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The extra request fields must be plain JSON: {error}.", setting="extra_body") from None
    if endpoint.prices and not all(0 <= (price or 0) < float("inf") for price in astuple(endpoint.prices)):
        raise InputError("A price must be a number of US dollars per million tokens, zero or more.", setting="prices")


def check_price(endpoint: Endpoint, flag: str = "--max-cost") -> None:
    """Raise InputError unless the model has a price, which `flag` needs. May load the price table, which is slow."""
    from .cost import find_pricing, no_price

    route = find_route(endpoint.model, endpoint.base_url)
    # A gateway may list the name with its prefix, and then it is taken whole.
    readings = (route, route.among((route.given,))) if route.name else (route,)
    if not any(find_pricing(each, endpoint.prices, self_hosted=route.given.startswith("ollama/")) for each in readings):
        raise no_price(route, flag)


def same_server(old_model: str | None, old_base_url: str | None, new_model: str | None) -> bool:
    """Whether a change of model keeps the address, and with it the headers, the window and the prices.

    A base URL is kept unless the new name's prefix is another provider's. Without one, the name alone says where.
    """
    if old_base_url:
        return _provider(new_model) in (None, _provider(old_model) or "openai")
    old, new = (_provider(model or _default_model()) or "anthropic" for model in (old_model, new_model))
    return old == new


def storable_url(base_url: str) -> str:
    """With `***` for each value in the query but an API's version, or for the whole of an address that is refused.

    `check_endpoint` refuses a URL that has lost a value in this way, and asks for it again.
    """
    try:
        url = _split(base_url.strip(), "base_url")
    except InputError:
        return MASK  # It has a login, or is mistyped, and then nobody can say which part is the key.
    query = "&".join(map(_storable_parameter, filter(None, url.query.split("&"))))
    return url._replace(query=query, fragment="").geturl()


def private_parameters(query: str) -> list[str]:
    """Each NAME=VALUE that may hold a key."""
    return [parameter for parameter in query.split("&") if parameter and not _PUBLIC_PARAMETER.fullmatch(parameter)]


def _storable_parameter(parameter: str) -> str:
    if _PUBLIC_PARAMETER.fullmatch(parameter):
        return parameter
    name, _, value = parameter.partition("=")
    # What has no value is no name either: it may be a key by itself, with base64's padding.
    return f"{name}={MASK}" if value.strip("=") else MASK


def key_values() -> tuple[str, ...]:
    """The model keys in the environment. Stand-ins such as "x" are left out: masking them would ruin any text."""
    values = map(_variable, KEY_VARIABLES)
    return tuple(dict.fromkeys(value for value in values if len(value) >= _SHORTEST_KEY))


def find_route(model: str | None, base_url: str | None) -> Route:
    given, base_url = (model or "").strip(), (base_url or "").strip()
    if not given and not base_url:
        given = _default_model()
    prefix, name = _split_name(given)
    if prefix and not name:
        raise InputError(f"The model {given!r} has no name. Write {prefix}/NAME.", setting="model")
    if not given.isprintable():
        raise InputError(f"The model name {given!r} has a character that cannot be sent. Retype it.", setting="model")
    wire = PREFIXES.get(prefix, "chat" if base_url else "anthropic")
    if base_url or prefix == "ollama":
        url = _address(base_url, "base_url") if base_url else _ollama_address()
        variable, headers = "LOOPBOX_API_KEY", {}
    else:
        vendor = "ANTHROPIC" if wire == "anthropic" else "OPENAI"
        url, variable = _vendor_address(vendor, given)
        headers = vendor_headers(vendor)
    key = _variable(variable)
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"{variable} holds a line break or a character that no key has. Copy the key again.", setting=variable
        )
    route = Route(wire, name, given, url, key, variable, headers)
    if route.vendor and not key:
        raise InputError(
            f"{route.base} needs a key, and a --base-url is sent only LOOPBOX_API_KEY. Set that.", setting=variable
        )
    if route.vendor and wire == "chat":
        return replace(route, wire="anthropic" if url.hostname == "api.anthropic.com" else "responses")
    return route


def _default_model() -> str:
    return _variable("ANTHROPIC_MODEL") or DEFAULT_MODEL


def _split_name(model: str) -> tuple[str, str]:
    prefix, slash, name = model.strip().partition("/")
    return (prefix, name) if slash and prefix in PREFIXES else ("", model)


def _provider(model: str | None) -> str | None:
    return _split_name(model or "")[0].removesuffix("-responses") or None


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _vendor_address(vendor: str, model: str) -> tuple[SplitResult, str]:
    default, variables = _VENDORS[vendor]
    variable = next(filter(_variable, variables), None)
    if variable is None:
        raise InputError(
            f"There is no key for the model {model}: set {variables[0]}. For another model use --model "
            "anthropic/NAME, openai/NAME or ollama/NAME, or --base-url for a server of your own.",
            setting=variables[0],
        )
    return _address(_variable(f"{vendor}_BASE_URL") or default, f"{vendor}_BASE_URL"), variable


def _ollama_address() -> SplitResult:
    """Ollama's own rules: the scheme, the host and the port may each be left out."""
    text = _variable("OLLAMA_HOST").strip("\"'")
    if "://" not in text:
        host, slash, path = text.partition("/")
        if host.count(":") > 1 and not host.startswith("["):
            host = f"[{host}]"
        if not host or host.startswith(":"):
            host = "127.0.0.1" + host
        text = f"http://{host}{'' if re.search(r':[^]]*$', host) else ':11434'}{slash}{path}"
    return _address(text.replace("//0.0.0.0", "//127.0.0.1").replace("//[::]", "//[::1]"), "OLLAMA_HOST")


def _address(text: str, setting: str) -> SplitResult:
    url = _split(text, setting)
    if any(parameter.rpartition("=")[2] == MASK for parameter in url.query.split("&")):
        raise InputError(
            f"The address was stored as {storable_url(text)}, without what may be a key. "
            f"Give {_label(setting)} again, in full.",
            setting=setting,
        )
    return url


def _split(text: str, setting: str) -> SplitResult:
    """The error does not quote the address: a mistyped one may hold a key."""
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.port != 0 and (url.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or not text.isprintable() or " " in text:
        raise InputError(
            f"{_label(setting)} is not a URL. Write it as http://HOST:PORT or https://HOST/PATH.", setting=setting
        )
    if "@" in url.netloc:
        raise InputError(
            f"{_label(setting)} holds a user name or password. Give it as LOOPBOX_API_KEY or an extra header.",
            setting=setting,
        )
    return url


def _label(setting: str) -> str:
    return "--base-url" if setting == "base_url" else setting

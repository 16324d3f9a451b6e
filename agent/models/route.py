"""From a model name, a base URL and the environment to a wire, an address and a key.

A vendor's key goes only to that vendor, or to the address in that vendor's own variable.
"""

import ipaddress
import os
import re
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from loopbox.base.errors import InputError

WireName = Literal["anthropic", "chat", "responses"]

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

    @property
    def ambient(self) -> bool:
        """The vendor's variables chose the address, so the SDK's other variables apply too."""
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
        if self.given != self.name and self.given in listed:
            return replace(self, name=self.given, wire=self.wire if self.ambient else "chat")
        if self.name:
            return self
        if len(listed) == 1:
            return replace(self, name=listed[0])
        offer = f"serves {', '.join(listed[:20])}" if listed else "does not list its models"
        raise InputError(f"The server at {self.base} {offer}. Name one with --model.")


def find_route(model: str | None, base_url: str | None) -> Route:
    given, base_url = (model or "").strip(), (base_url or "").strip()
    if not given and not base_url:
        given = _variable("ANTHROPIC_MODEL") or DEFAULT_MODEL
    prefix, slash, name = given.partition("/")
    if not slash or prefix not in PREFIXES:
        prefix, name = "", given
    elif not name:
        raise InputError(f"The model {given!r} has no name. Write {prefix}/NAME.")
    if not given.isprintable():
        raise InputError(f"The model name {given!r} has a character that cannot be sent. Retype it.")
    wire = PREFIXES.get(prefix, "chat" if base_url else "anthropic")
    if base_url or prefix == "ollama":
        url = _address(base_url, "--base-url") if base_url else _ollama_address()
        variable = "LOOPBOX_API_KEY"
    else:
        url, variable = _vendor_address("ANTHROPIC" if wire == "anthropic" else "OPENAI", given)
    key = _variable(variable)
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or a character that no key has. Copy the key again.")
    route = Route(wire, name, given, url, key, variable)
    if route.vendor and not key:
        raise InputError(f"{route.base} needs a key, and a --base-url is sent only LOOPBOX_API_KEY. Set that.")
    if route.vendor and wire == "chat":
        return replace(route, wire="anthropic" if url.hostname == "api.anthropic.com" else "responses")
    return route


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _vendor_address(vendor: str, model: str) -> tuple[SplitResult, str]:
    default, variables = _VENDORS[vendor]
    variable = next(filter(_variable, variables), None)
    if variable is None:
        raise InputError(
            f"There is no key for the model {model}: set {variables[0]}. For another model use --model "
            "anthropic/NAME, openai/NAME or ollama/NAME, or --base-url for a server of your own."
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
    """The errors do not quote the address: a mistyped one may hold a key."""
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.port != 0 and (url.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or not text.isprintable() or " " in text:
        raise InputError(f"{setting} is not a URL. Write it as http://HOST:PORT or https://HOST/PATH.")
    if "@" in url.netloc:
        raise InputError(f"{setting} holds a user name or password. Give it as LOOPBOX_API_KEY or an extra header.")
    return url

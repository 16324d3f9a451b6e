"""Who may be reached. Pure: nothing here resolves a name or opens a socket.

A name is judged before it is resolved, since a look-up is itself a message to the outside. Its addresses are judged
afterwards, and only those that pass are connected to.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from loopbox.base.errors import InputError
from loopbox.sandbox.policy import Egress

Address = IPv4Address | IPv6Address
PROXY_PORT = 43128

_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
_AUTHORITY = re.compile(r"(?:\[(?P<six>[^\]]*:[^\]]*)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_LOCAL_SUFFIXES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Protocol assignments, and a cloud's host agent: some versions of Python call them global.
_SPECIAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
# Set aside for documentation, not for private networks. Intercepting resolvers give them in a public address's place.
_STAND_INS = (ip_network("192.0.2.0/24"), ip_network("198.51.100.0/24"), ip_network("203.0.113.0/24"))


@dataclass(frozen=True)
class Rule:
    host: str
    """A name, `*.suffix` or an address, in its one normal spelling."""
    port: int | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    def names(self, host: str, port: int) -> bool:
        return self.host == host and self.port in (None, port)

    def covers(self, host: str, port: int) -> bool:
        if self.host.startswith("*.") and as_address(host) is None:
            return host.endswith(self.host[1:]) and self.port in (None, port)
        return self.names(host, port)


@dataclass(frozen=True)
class Ruling:
    allowed: bool
    why: str
    addresses: tuple[Address, ...] = ()
    """Those that may be connected to."""


@dataclass(frozen=True)
class EgressRules:
    allow: tuple[Rule, ...] = ()
    any_public: bool = False

    @classmethod
    def of(cls, egress: Egress) -> "EgressRules":
        return cls(tuple(map(parse_rule, egress.allow)), egress.any_public)

    def judge_name(self, host: str, port: int) -> Ruling:
        if rule := next((rule for rule in self.allow if rule.covers(host, port)), None):
            return Ruling(True, f"allowed by {rule}")
        return Ruling(True, "a public host") if self.any_public else Ruling(False, "not on the list")

    def judge(self, host: str, port: int, addresses: Sequence[Address], *, upstream: bool = False) -> Ruling:
        """`addresses` are what `host` resolved to. An `upstream` proxy looks the name up again, for itself."""
        by_name = self.judge_name(host, port)
        if not by_name.allowed:
            return by_name
        named = any(rule.names(host, port) for rule in self.allow)
        if not addresses:
            if upstream and (named or ("." in host and not host.endswith(_LOCAL_SUFFIXES))):
                return by_name
            return Ruling(False, "the name does not resolve")
        refused = [address for address in addresses if not (named or self._may_reach(address, host, port))]
        if refused and (upstream or len(refused) == len(addresses)):
            return Ruling(False, f"{refused[0]} is not a public address")
        return Ruling(True, by_name.why, tuple(address for address in addresses if address not in refused))

    def _may_reach(self, address: Address, host: str, port: int) -> bool:
        stands_in = port in (80, 443) and as_address(host) is None and any(address in net for net in _STAND_INS)
        return stands_in or is_public(address) or any(rule.names(str(address), port) for rule in self.allow)

    @property
    def forwarded(self) -> dict[int, str]:
        """Ports of the host's loopback that appear on the box's own, each with the name that allowed it."""
        return {
            rule.port: rule.host
            for rule in self.allow
            if rule.host in ("localhost", "127.0.0.1") and rule.port and rule.port >= 1024 and rule.port != PROXY_PORT
        }

    @property
    def direct(self) -> list[str]:
        """The names that still mean the box itself."""
        taken = {rule.host for rule in self.allow if rule.port not in self.forwarded}
        return [name for name in ("localhost", "127.0.0.1", "::1") if name not in taken]


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        return is_public(inner) if inner else address in _UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in net for net in _SPECIAL)


def as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None


def split_authority(text: str) -> tuple[str, int | None]:
    """The normal spelling of `host[:port]`. Raises ValueError."""
    match = _AUTHORITY.fullmatch(text)
    port = int(match["port"]) if match and match["port"] else None
    if not match or port == 0 or (port or 0) > 65535 or "%" in text:
        raise ValueError(text)
    if match["six"]:
        return str(IPv6Address(match["six"])), port
    host = match["host"].encode("idna").decode().lower().removesuffix(".")
    if len(host) > 253 or not _NAME.fullmatch(host):
        raise ValueError(text)
    return host, port


def parse_rule(text: str) -> Rule:
    """One `--allow-host`."""
    rest = text.strip()
    wildcard = "*." if rest.startswith("*.") else ""
    rest = rest.removeprefix(wildcard)
    with suppress(ValueError):
        host, port = split_authority(f"[{rest}]" if ":" in rest and as_address(rest) else rest)
        if not (wildcard and as_address(host)):
            return Rule(wildcard + host, port)
    shown = re.sub(r"[^/]*@", "", text)[:100]
    raise InputError(
        f"--allow-host {shown!r} is no host. Give one name, *.suffix or address, with an optional :port and no "
        "scheme or path, such as example.org:443. To lift every rule, use --network open."
    )

"""How this host reaches packages: its CA bundle, upstream proxy and package indexes.

Credentials in these URLs leave this module only where a caller asks for them by name.
"""

import configparser
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from loopbox.base.urls import without_login

from .rules import Rule, split_authority

CA_BUNDLE = "/tmp/loopbox-ca.pem"
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)
_INDEX_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class HostSettings:
    certificates: bytes = field(default=b"", repr=False)
    indexes: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By the variable that sets each."""
    proxies: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By scheme, with the exceptions under `no`."""

    def variables(self) -> dict[str, str]:
        trust = dict.fromkeys(_CA_VARIABLES, CA_BUNDLE) if self.certificates else {}
        return trust | self.public_indexes()

    def public_indexes(self) -> dict[str, str]:
        return {name: " ".join(map(without_login, urls.split())) for name, urls in self.indexes.items()}

    def files(self) -> dict[str, bytes]:
        return {CA_BUNDLE: self.certificates} if self.certificates else {}

    def upstream(self, scheme: str, host: str, port: int) -> str | None:
        """The URL of the proxy that the host itself would use, with its credentials."""
        exceptions = [name.strip().lower().lstrip("*.") or name for name in self.proxies.get("no", "").split(",")]
        for name in ("localhost", "127.0.0.1", "::1", *filter(None, exceptions)):
            if name in ("*", host, f"{host}:{port}") or host.endswith(f".{name}"):
                return None
        url = self.proxies.get(scheme) or self.proxies.get("all")
        return url if not url or "://" in url else f"http://{url}"


def read_host(everything: bool) -> HostSettings:
    """Certificates are no secret, so those that the environment names are passed on even without `everything`."""
    bundles = [os.environ[name] for name in _CA_VARIABLES if os.environ.get(name)]
    if not everything:
        return HostSettings(_certificates(bundles) if bundles else b"")
    from urllib.request import getproxies

    settings = {**_pip_settings(), **_npm_settings(), **{name.upper(): value for name, value in os.environ.items()}}
    bundles += [settings[name] for name in ("PIP_CERT", "NPM_CONFIG_CAFILE") if settings.get(name)]
    indexes = {name: " ".join(settings[name].split()) for name in _INDEX_VARIABLES if settings.get(name)}
    return HostSettings(_certificates(bundles), indexes, getproxies())


def index_rules(variables: Mapping[str, str]) -> list[Rule]:
    """The hosts of the package indexes that `variables` set."""
    rules = []
    for url in " ".join(value for name, value in variables.items() if name.upper() in _INDEX_VARIABLES).split():
        with suppress(ValueError):
            parts = urlsplit(without_login(url))
            if parts.scheme in ("http", "https"):
                host, port = split_authority(parts.netloc)
                rules.append(Rule(host, port or (443 if parts.scheme == "https" else 80)))
    return rules


def _certificates(paths: Iterable[str]) -> bytes:
    """Only certificates: a PEM file may hold a private key too."""
    import ssl

    system = ssl.get_default_verify_paths().openssl_cafile
    found: dict[bytes, None] = {}
    for path in dict.fromkeys([*paths, system, "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem"]):
        found |= dict.fromkeys(_CERTIFICATE.findall(_read(path)))
    return b"".join(certificate + b"\n" for certificate in found)


def _pip_settings() -> dict[str, str]:
    own = os.environ.get("PIP_CONFIG_FILE", "")
    if own == os.devnull:
        return {}
    user = ["~/.pip", "~/Library/Application Support/pip", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/pip"]
    parser = configparser.RawConfigParser(strict=False)
    for path in [*(f"{folder}/pip.conf" for folder in ("/etc/xdg/pip", "/etc", *user, sys.prefix)), own]:
        with suppress(configparser.Error):
            parser.read_string(_read(path).decode("utf-8-sig", "replace"))
    items = [item for section in ("global", "install") if parser.has_section(section) for item in parser.items(section)]
    return {f"PIP_{name.upper().replace('-', '_')}": value for name, value in items}


def _npm_settings() -> dict[str, str]:
    text = _read(os.environ.get("NPM_CONFIG_USERCONFIG") or "~/.npmrc").decode("utf-8-sig", "replace")
    items = re.findall(r"""^[ \t]*(registry|cafile)[ \t]*=[ \t]*["']?([^\s"']+)""", text, re.MULTILINE)
    return {f"NPM_CONFIG_{name.upper()}": os.path.expandvars(value) for name, value in items}


def _read(path: str) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path := os.path.expanduser(path)):
            return Path(path).read_bytes()
    return b""

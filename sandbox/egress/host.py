"""How this host reaches packages: its CA bundle, upstream proxy and package indexes.

Credentials in these URLs leave this module only where a caller asks for them by name.
"""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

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
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX_STRATEGY",
    "UV_INSECURE_HOST",
    "NPM_CONFIG_REGISTRY",
)
_NAMED = re.compile(r"^([\w.-]+)=")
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

    variables = {name.upper(): value for name, value in os.environ.items()}
    settings = {**_pip_settings(), **_uv_settings(), **_npm_settings(), **variables}
    if variables.get("UV_INDEX_URL") and not variables.get("UV_DEFAULT_INDEX"):
        settings.pop("UV_DEFAULT_INDEX", None)
    bundles += [settings[name] for name in ("PIP_CERT", "NPM_CONFIG_CAFILE") if settings.get(name)]
    indexes = {name: " ".join(settings[name].split()) for name in _INDEX_VARIABLES if settings.get(name)}
    for name in indexes.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX"}:
        indexes[name] = " ".join(_with_named_login(index, variables) for index in indexes[name].split())
    return HostSettings(_certificates(bundles), for_pip_and_uv(indexes), getproxies())


def for_pip_and_uv(variables: Mapping[str, str]) -> dict[str, str]:
    """Neither program reads the other's index settings. One that has none of its own is given the other's."""
    given = variables.get
    pip = {name: given(f"PIP_{name}") for name in ("INDEX_URL", "EXTRA_INDEX_URL", "TRUSTED_HOST")}
    uv = given("UV_DEFAULT_INDEX") or given("UV_INDEX_URL"), given("UV_INDEX") or given("UV_EXTRA_INDEX_URL")
    if any(uv):
        same = {"PIP_INDEX_URL": uv[0], "PIP_EXTRA_INDEX_URL": uv[1], "PIP_TRUSTED_HOST": given("UV_INSECURE_HOST")}
        # pip wants to be told of an index without TLS, which uv takes as it comes.
        plain = " ".join(rule.host for rule in index_rules(variables, ("http",)))
        same["PIP_TRUSTED_HOST"] = f"{same['PIP_TRUSTED_HOST'] or ''} {plain}".strip()
        same = {} if pip["INDEX_URL"] or pip["EXTRA_INDEX_URL"] else same
    else:
        same = {
            "UV_DEFAULT_INDEX": pip["INDEX_URL"],
            "UV_INDEX": pip["EXTRA_INDEX_URL"],
            "UV_INDEX_STRATEGY": pip["EXTRA_INDEX_URL"] and "unsafe-best-match",  # As pip chooses.
            "UV_INSECURE_HOST": pip["TRUSTED_HOST"],
        }
    return {**{name: value for name, value in same.items() if value}, **variables}


def index_rules(variables: Mapping[str, str], schemes: Collection[str] = ("http", "https")) -> list[Rule]:
    """The hosts of the package indexes that `variables` set."""
    rules = []
    for url in " ".join(value for name, value in variables.items() if name.upper() in _INDEX_VARIABLES).split():
        with suppress(ValueError):
            parts = urlsplit(without_login(_NAMED.sub("", url)))
            if parts.scheme in schemes:
                host, port = split_authority(parts.netloc)
                rules.append(Rule(host, port or (443 if parts.scheme == "https" else 80)))
    return list(dict.fromkeys(rules))


def _with_named_login(index: str, variables: Mapping[str, str]) -> str:
    """uv's `NAME=URL` as a URL alone, with the login that its variables give that name."""
    if not (named := _NAMED.match(index)):
        return index
    prefix, url = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', named[1].upper())}", index[named.end() :]
    login = ":".join(quote(variables.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
    return url if login == ":" else without_login(url).replace("://", f"://{login}@", 1)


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


def _uv_settings() -> dict[str, str]:
    own = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/uv/uv.toml"
    found: dict[str, str] = {}
    for path in [named] if (named := os.environ.get("UV_CONFIG_FILE")) else ["/etc/uv/uv.toml", own]:
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            table = tomllib.loads(_read(path).decode("utf-8-sig"))
            table |= table.get("pip", {})
            default, others = [table.get("index-url", "")], list(table.get("extra-index-url", []))
            for index in (index for index in table.get("index", []) if not index.get("explicit")):
                url = f"{index['name']}={index['url']}" if "name" in index else index["url"]
                (default if index.get("default") else others).append(url)
            values = {
                "UV_DEFAULT_INDEX": default[-1],
                "UV_INDEX": " ".join(others),
                "UV_INDEX_STRATEGY": table.get("index-strategy"),
                "UV_INSECURE_HOST": " ".join(table.get("allow-insecure-host", [])),
            }
            found |= {name: value for name, value in values.items() if value}
    return found


def _npm_settings() -> dict[str, str]:
    text = _read(os.environ.get("NPM_CONFIG_USERCONFIG") or "~/.npmrc").decode("utf-8-sig", "replace")
    items = re.findall(r"""^[ \t]*(registry|cafile)[ \t]*=[ \t]*["']?([^\s"']+)""", text, re.MULTILINE)
    return {f"NPM_CONFIG_{name.upper()}": os.path.expandvars(value) for name, value in items}


def _read(path: str) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path := os.path.expanduser(path)):
            return Path(path).read_bytes()
    return b""

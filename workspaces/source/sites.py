"""Which forge a host is, and the user's token for it. A token is only ever paired with the host that it belongs to.

A variable's token belongs to the host that its companion names, or else to the public service. `gh` and `glab` are
asked without those variables, since they would hand their values out for any host.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from loopbox.base.errors import InputError
from loopbox.base.urls import URL, without_login

Kind = Literal["github", "gitlab", "gitea"]
_PUBLIC: dict[str, Kind] = {
    "github.com": "github",
    "gitlab.com": "gitlab",
    "codeberg.org": "gitea",
    "gitea.com": "gitea",
}
_SSH_ALIASES = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_VARIABLES: list[tuple[Kind, str, str, str]] = [
    ("github", "GH_TOKEN GITHUB_TOKEN", "GITHUB_SERVER_URL", "github.com"),
    ("github", "GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN", "GH_HOST", ""),
    (
        "gitlab",
        "GITLAB_TOKEN GITLAB_ACCESS_TOKEN",
        "GITLAB_HOST GITLAB_URI GL_HOST GITLAB_URL CI_SERVER_URL",
        "gitlab.com",
    ),
    ("gitea", "GITEA_TOKEN GITEA_SERVER_TOKEN", "GITEA_URL GITEA_HOST GITEA_SERVER_URL", ""),
    ("gitea", "FORGEJO_TOKEN", "FORGEJO_URL", ""),
]
"""The variables of a token, those of its host, and its host without them."""


@dataclass(frozen=True)
class Site:
    kind: Kind | None
    root: str
    """Of its web pages, without a last slash."""
    token: str = field(default="", repr=False)

    def path_of(self, url: str) -> str:
        """Such as `team/app`."""
        _, _, path = _parts(url)
        inner = f"/{path}".removeprefix(f"{urlsplit(self.root).path}/") if url.startswith("http") else path
        return unquote(inner.strip("/").removesuffix(".git"))

    def signed(self, url: str) -> str:
        """With the token as its login, if it is an address of this site. That form is never stored or shown."""
        if not (self.token and url.startswith(f"{self.root}/")):
            return url
        user = "x-access-token" if self.kind == "github" else "oauth2"
        return url.replace("://", f"://{user}:{quote(self.token, safe='')}@", 1)

    def require_token(self) -> None:
        if not self.token:
            raise InputError(self.how_to_log_in(), setting="token")

    def how_to_log_in(self) -> str:
        public = self.root == "https://github.com"
        ways = {
            "github": "GH_TOKEN" if public else f"GH_HOST={self.root} and GH_ENTERPRISE_TOKEN",
            "gitlab": f"GITLAB_HOST={self.root} and GITLAB_TOKEN",
            "gitea": f"GITEA_URL={self.root} and GITEA_TOKEN",
        }
        how = ways[self.kind] if self.kind else "; or ".join(ways.values())
        login = {"github": ", or run gh auth login", "gitlab": ", or run glab auth login"}.get(self.kind or "", "")
        return f"There is no token for {self.root}. Set {how}{login}."


def site_of(url: str) -> Site | None:
    """None for a path or a `file:` URL."""
    scheme, host, path = _parts(without_login(url))
    if not host or scheme == "file":
        return None
    on_web = scheme in ("http", "https")
    if not on_web:  # The port is that of ssh.
        host = re.sub(r":\d*$", "", host)
        host = _SSH_ALIASES.get(host, host)
    here = Site(_PUBLIC.get(host), f"{scheme if on_web else 'https'}://{host}")
    for site in _declared():
        theirs = urlsplit(site.root)
        if f"{here.root}/{path}/".startswith(f"{site.root}/") if on_web else theirs.hostname == host.strip("[]"):
            if site.token:
                return site
            here = site
    return _from_programs(here) if here.root.startswith("https:") else here


def _parts(url: str) -> tuple[str, str, str]:
    if found := URL.match(url):
        scheme = found["scheme"].lower()
        host = found["host"].lower().removesuffix({"https": ":443", "http": ":80"}.get(scheme, ""))
        try:
            urlsplit(f"//{host}")
        except ValueError:
            return "", "", ""
        return scheme, host, found["path"].strip("/")
    found = re.fullmatch(r"(?:[^/@]+@)?([\w.-]+):(.*)", url)
    return ("ssh", found[1].lower(), found[2].strip("/")) if found else ("", "", "")


def _declared() -> Iterator[Site]:
    for kind, tokens, hosts, public in _VARIABLES:
        if address := _first(hosts) or public:
            scheme, host, path = _parts(without_login(address if "://" in address else f"https://{address}"))
            token = _first(tokens)
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{tokens.split()[0]} holds a character that no token has. Copy it again.")
            if host and (hosts, host) != ("GH_HOST", "github.com"):  # As for gh, an enterprise's token is never that.
                yield Site(kind, f"{scheme}://{host}/{path}".rstrip("/"), token)


def _first(names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names.split())), "")


@cache
def _from_programs(site: Site) -> Site:
    host = urlsplit(site.root).netloc
    if site.kind in (None, "github") and (token := _from_gh(host)):
        return replace(site, kind="github", token=token)
    if site.kind in (None, "gitlab") and (token := _from_glab(host)):
        return replace(site, kind="gitlab", token=token)
    return site


def _from_gh(host: str) -> str:
    """It would give the token of github.com for any host below that."""
    return "" if host.endswith(".github.com") else _word_from("gh", "auth", "token", "--hostname", host)


def _from_glab(host: str) -> str:
    """For a host that it does not know, it gives the token that was set for none. That is its default host's."""
    token = _word_from("glab", "config", "get", "token", "--host", host)
    if not token or token != _word_from("glab", "config", "get", "token"):
        return token
    default = _word_from("glab", "config", "get", "host") or "gitlab.com"
    return token if host == default.lower().removeprefix("https://").rstrip("/") else ""


def _word_from(*argv: str) -> str:
    env = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        said = subprocess.run(argv, env=env, cwd="/", input=b"", capture_output=True, timeout=20, check=True)
        if re.fullmatch(rb"[!-~]+", word := said.stdout.strip()):
            return word.decode()
    return ""

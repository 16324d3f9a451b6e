"""Find the engine as the docker CLI does: DOCKER_HOST, then the context, then the usual sockets.

An engine that the user named is the only one tried: falling through could run their code somewhere else.
"""

import hashlib
import json
import os
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.errors import DockerException
from docker.tls import TLSConfig
from docker.transport.unixconn import UnixHTTPAdapter, UnixHTTPConnection, UnixHTTPConnectionPool
from docker.utils import kwargs_from_env

from loopbox.base.errors import SandboxError
from loopbox.sandbox.shell.channel import PATIENCE

from .errors import root_cause
from .logins import tolerate_broken_helpers

_FIRST_ANSWER = 15
_CONNECTIONS = 64


@dataclass(frozen=True)
class Address:
    url: str
    named_by: str | None = None
    tls: TLSConfig | None = None


def find_engine() -> docker.APIClient:
    try:
        named = _named()
    except (DockerException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SandboxError(f"Docker's settings cannot be used: {error}. Check `docker context ls`.") from error
    usual = (Address(f"unix://{path}") for path in _usual_sockets() if os.path.exists(path))
    failures = []
    for address in [named] if named else usual:
        try:
            return _client(address)
        except (DockerException, OSError, ValueError) as error:
            failures.append(_explain(address, error))
    if failures:
        raise SandboxError(failures[0])
    raise SandboxError(
        "No Docker engine was found. Start Docker or Podman, set DOCKER_HOST, or on Linux use --engine bubblewrap."
    )


def _explain(address: Address, error: Exception) -> str:
    cause = root_cause(error)
    if "Permission denied" in cause:
        remedy = "Join the group that owns the socket, or use a rootless engine or --engine bubblewrap."
    else:
        remedy = f"Start it, or change {address.named_by}." if address.named_by else "Start it, or set DOCKER_HOST."
    source = f", from {address.named_by}," if address.named_by else ""
    return f"The Docker engine at {address.url}{source} does not answer: {cause}. {remedy}"


def _named() -> Address | None:
    if os.environ.get("DOCKER_HOST"):
        return Address(os.environ["DOCKER_HOST"], "DOCKER_HOST", kwargs_from_env().get("tls"))
    folder = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))
    name = os.environ.get("DOCKER_CONTEXT")
    if not name and os.path.exists(folder / "config.json"):
        name = json.loads((folder / "config.json").read_bytes().strip() or b"{}").get("currentContext")
    if not name or name == "default":
        return None
    # The SDK's own reader misses contexts when there is no config.json, and certificates without a client key.
    digest = hashlib.sha256(name.encode()).hexdigest()
    meta = folder / "contexts" / "meta" / digest / "meta.json"
    if not os.path.exists(meta):
        raise ValueError(f"there is no context named {name!r}")
    endpoint = json.loads(meta.read_bytes())["Endpoints"]["docker"]
    ca, cert, key = (str(folder / "contexts/tls" / digest / "docker" / f"{part}.pem") for part in ("ca", "cert", "key"))
    tls = None
    if (
        os.path.exists(ca)
        or os.path.exists(cert)
        or (endpoint.get("SkipTLSVerify") and endpoint["Host"].startswith("tcp:"))
    ):
        pair = (cert, key) if os.path.exists(cert) else None
        tls = TLSConfig(pair, ca if os.path.exists(ca) else None, verify=not endpoint.get("SkipTLSVerify"))
    return Address(endpoint["Host"], f"the Docker context {name!r}", tls)


def _usual_sockets() -> list[str]:
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    desktops = (".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run", ".rd")
    return [
        "/var/run/docker.sock",
        f"{runtime}/docker.sock",
        *(os.path.expanduser(f"~/{folder}/docker.sock") for folder in desktops),
        f"{runtime}/podman/podman.sock",
        "/run/podman/podman.sock",
    ]


def _client(address: Address) -> docker.APIClient:
    over_ssh = address.url.startswith("ssh://")
    url = "unix:///ssh" if over_ssh else address.url
    api = docker.APIClient(url, "1.41", _FIRST_ANSWER, address.tls or False, max_pool_size=_CONNECTIONS)
    try:
        # Otherwise HTTP_PROXY and REQUESTS_CA_BUNDLE would apply to the engine, and slow every request.
        api.trust_env = False
        if isinstance(usual := api.adapters.get("http+docker://"), UnixHTTPAdapter):
            api.mount("http+docker://", _Adapter(address.url if over_ssh else usual.socket_path))
        # Asked here and not by the constructor, which can neither use the adapter nor close itself on failure.
        vars(api)["_version"] = api.version(api_version=False)["ApiVersion"]
    except BaseException as error:
        api.close()
        if isinstance(error, LookupError | TypeError):
            raise ValueError("what listens there is not a Docker engine") from None
        raise
    api.timeout = PATIENCE
    tolerate_broken_helpers(api)
    return api


class _Connection(UnixHTTPConnection):
    """The SDK's leaks a socket when nothing listens, and for ssh it needs paramiko and gives no real socket."""

    def connect(self) -> None:
        if not self.unix_socket.startswith("ssh://"):
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(PATIENCE)
            self.sock.connect(self.unix_socket)
            return
        url = urlsplit(self.unix_socket)
        command = ["ssh", "-o", "BatchMode=yes", "-T"]
        command += ["-l", url.username] if url.username else []
        command += ["-p", str(url.port)] if url.port else []
        command += ["--", url.hostname or "", "docker", "system", "dial-stdio"]
        self.sock, theirs = socket.socketpair()
        self.sock.settimeout(PATIENCE)
        with theirs:
            child = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno(), start_new_session=True)
        threading.Thread(target=child.wait, daemon=True).start()


class _Pool(UnixHTTPConnectionPool):
    def _new_conn(self) -> Any:
        return _Connection(self.base_url, self.socket_path, PATIENCE)


class _Adapter(UnixHTTPAdapter):
    """One pool. The SDK's has one for each URL, so it connects anew for nearly every request."""

    def __init__(self, target: str) -> None:
        super().__init__("http+unix:///unused")
        self._pool = _Pool("http+docker://localhost", target, PATIENCE, _CONNECTIONS)

    def get_connection(self, url: Any, proxies: Any = None) -> _Pool:
        return self._pool

    def close(self) -> None:
        self._pool.close()
        super().close()

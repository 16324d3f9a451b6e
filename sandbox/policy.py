"""What a box may do. The defaults are the strictest."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .egress.relay import Duplex

GIB = 1024**3
Serve = Callable[["Duplex"], Awaitable[None]]
"""Answers one connection."""
Handler = Callable[[], AbstractAsyncContextManager[Serve]]
"""It runs on the host, and is entered anew whenever its box is replaced."""


@dataclass(frozen=True)
class Decision:
    """What the proxy did with one connection."""

    host: str
    port: int
    allowed: bool
    why: str


@dataclass(frozen=True)
class Egress:
    """A way out through the filtering proxy."""

    allow: tuple[str, ...] = ()
    """Names, `*.suffix` and addresses, each with an optional `:port`."""
    any_public: bool = False
    host_settings: bool = False
    """Pass on the host's CA bundle, upstream proxy and package index settings."""
    record: Callable[[Decision], None] = lambda decision: None
    relay_image: str = ""
    """An image with python3, for the sidecar. By default the box's own."""


@dataclass(frozen=True)
class NamedVolume:
    """One that outlives the box, such as a toolchain."""

    name: str
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Copy:
    """A file or folder of loopbox's, which a box has read-only at `target`."""

    source: Path
    """Its last name is the target's, and its folder holds nothing else."""
    target: str


@dataclass(frozen=True)
class Service:
    """A server in a container of its own, which a box reaches under `names` and on localhost."""

    names: tuple[str, ...]
    image: str
    ports: tuple[int, ...]
    command: tuple[str, ...] = ()
    """Replaces the image's command. Its entry point stays."""
    env: Mapping[str, str] = field(default_factory=dict)
    ready: str | None = None
    """Shell code that succeeds in its container once it can be used. Its ports must answer too."""
    memory: int = GIB
    volumes: tuple[NamedVolume, ...] = ()
    user: str | None = None
    """With one, it has no capability and a read-only root. Otherwise it starts as its image says."""


@dataclass(frozen=True)
class Policy:
    image: str
    run_id: str
    workdir: str = "/workspace"
    memory: int = 2 * GIB
    cpus: float = 2
    pids: int = 512
    env: Mapping[str, str] = field(default_factory=dict)
    network: Literal["none", "open"] | Egress = "none"
    user: str | None = None
    """A name, `uid` or `uid:gid`. By default the caller's own, or an unprivileged one if that is root."""
    writable_root: bool = False
    read_only_workspace: bool = False
    installer: bool = False
    """For set-up: root, a writable root, and only the capabilities that package managers need."""
    shell_init: str | None = None
    """Shell code that runs before every command and check, such as `. /opt/env/bin/activate`."""
    runtime: str | None = None
    volumes: tuple[NamedVolume, ...] = ()
    copies: tuple[Copy, ...] = ()
    services: tuple[Service, ...] = ()
    handlers: Mapping[int, Handler] = field(default_factory=dict)
    """By the port of the box's loopback on which each answers. No service can reach them."""
    relay_image: str = ""
    """An image with python3, for what carries connections to the services and the handlers."""
    path: tuple[str, ...] = ()
    """Folders that lead the PATH of commands, but not that of the shell which supervises them."""

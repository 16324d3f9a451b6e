"""The hardened container that is a box."""

import json
import posixpath
import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

import docker
from docker.utils import parse_repository_tag

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.box import Attached, Terminal
from loopbox.sandbox.environment import HOME, HOSTNAME, scratch_size
from loopbox.sandbox.identity import Identity
from loopbox.sandbox.policy import Egress, Policy
from loopbox.sandbox.shell.box import INSTALLER_LOST, ShellBox
from loopbox.sandbox.shell.channel import STATE, Stream

from .container import LIFELINE_UID, Config, Container, bare_config
from .disk import DiskMeter
from .stream import AttachedExec, ask, endpoint

MARKER = "/dev/loopbox-marker"
INSTALLER_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETGID", "SETUID"]
# The image's home is read-only, so the box has its own, with a link to each thing that the image keeps there.
_LINK_HOME = f"""\
for lb_folder in . .cache .config .local; do
    [ -d "$lb_home/$lb_folder" ] && mkdir -p {HOME}/$lb_folder
done
for lb_folder in . .cache .config .local; do
    for lb_entry in "$lb_home/$lb_folder"/* "$lb_home/$lb_folder"/.[!.]*; do
        lb_link={HOME}/$lb_folder/${{lb_entry##*/}}
        [ ! -e "$lb_entry" ] || [ -e "$lb_link" ] || ln -s "$lb_entry" "$lb_link"
    done
done"""


@dataclass(frozen=True)
class Blueprint:
    """A policy, with what the engine and the image say about it."""

    api: docker.APIClient
    policy: Policy
    image: Config
    identity: Identity
    labels: dict[str, str]
    engine_cpus: int
    """Zero if the engine would refuse a limit."""
    selinux: bool
    podman: bool = False
    home: str | None = None
    """The home folder that the image gives `identity`."""
    join_services: Callable[[str, Deadline], AbstractContextManager[None]] | None = None


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool
    kind: Literal["bind", "volume", "container"] = "bind"
    """`source` is a path on the engine's host, a volume's name, or a container whose volumes to share."""


class Carrier(Protocol):
    def sync(self, deadline: Deadline) -> None: ...

    def size(self, deadline: Deadline) -> int: ...


class DockerBox(ShellBox):
    container: Container
    disk: DiskMeter

    def __init__(self, blueprint: Blueprint, mounts: Sequence[Mount], volume: Carrier | None) -> None:
        super().__init__(blueprint.policy)
        named = (Mount(one.name, one.target, not one.writable, "volume") for one in blueprint.policy.volumes)
        self._blueprint, self._mounts, self._volume = blueprint, [*mounts, *named], volume
        self._held = ExitStack()

    @property
    def mounted(self) -> bool:
        """False if the workspace is a copy in a volume."""
        return self._volume is None

    def boot(self, deadline: Deadline) -> None:
        super().boot(deadline)
        assert self._channel
        if self._blueprint.home and not self.policy.installer:
            self._channel.send(f"lb_home={shlex.quote(self._blueprint.home)}\n{_LINK_HOME}")
        usable = f'[ -f {MARKER} ] && [ {"-r" if self.policy.read_only_workspace else "-w"} "$lb_workdir" ]'
        if self.mounted and self._channel.ask(usable, deadline):
            raise SandboxError("The engine cannot see the workspace's folder, or gives it to another user.")

    def sync(self, *, deadline: Deadline) -> None:
        if self._volume and not self.policy.read_only_workspace:
            self._volume.sync(deadline)

    def commit(self, tag: str, deadline: Deadline | None = None) -> str:
        """Save the root file system, without /tmp and the workspace, as `tag`. The image's settings are kept."""
        if self._down:
            raise SandboxError(INSTALLER_LOST)
        api, original = self._blueprint.api, self._blueprint.image.get("Config") or {}
        # The engine fills whatever is left empty from the container, which has the lifeline's settings.
        config = {
            **original,
            "Entrypoint": original.get("Entrypoint") or [],
            "User": original.get("User") or "0",
            "Labels": {**(original.get("Labels") or {}), **dict.fromkeys(self._blueprint.labels, "")},
        }
        repository, version = parse_repository_tag(tag)
        # Not paused: an exec that starts just then, as the disk meter's may, can hang the engine's commit for good.
        query = {"container": self.container.id, "repo": repository, "tag": version or "latest", "pause": "0"}
        if self._blueprint.podman:
            query["changes"] = _instructions(config)

        def request() -> None:
            # Not api.commit: a large layer takes longer than the client's timeout.
            api.post(endpoint(api, "/commit"), params=query, json=config, timeout=None).raise_for_status()

        ask("save the image", request, deadline or Deadline())
        return tag

    def _create(self, deadline: Deadline) -> None:
        api, policy = self._blueprint.api, self.policy
        self.container = self._held.enter_context(Container(api, container_config(self._blueprint, self._mounts)))
        self.container.start(deadline)
        self.disk = DiskMeter(
            self.container,
            str(self._blueprint.identity),
            _other_volumes(self._blueprint, self._mounts),
            self._volume.size if self._volume else None,
        )
        if policy.writable_root or policy.installer:
            self.disk.watch_root(deadline)
        if self._blueprint.join_services:
            self._held.enter_context(self._blueprint.join_services(self.container.id, deadline))
        if isinstance(policy.network, Egress) or policy.handlers:
            from loopbox.sandbox.egress import sidecar

            self._held.enter_context(sidecar.attach(api, self.container.id, policy, deadline))

    def _destroy(self) -> None:
        self._held.close()

    def _spawn(self, deadline: Deadline) -> Stream:
        return self.container.shell(str(self._blueprint.identity), deadline)

    def _attach(self, terminal: Terminal | None, deadline: Deadline) -> Attached:
        start = partial(AttachedExec, self._blueprint.api, self.container.id, str(self._blueprint.identity), terminal)
        return ask("start a shell in the box", start, deadline)


def _other_volumes(blueprint: Blueprint, mounts: Sequence[Mount]) -> list[str]:
    """Where a box can write to a volume besides its workspace. One under /tmp is shared, and no part of this run."""
    policy, declared = blueprint.policy, (blueprint.image.get("Config") or {}).get("Volumes") or {}
    paths = {posixpath.normpath(f"/{path.lstrip('/')}") for path in declared} - {policy.workdir}
    writable = (mount.target for mount in mounts if mount.kind == "volume" and not mount.read_only)
    paths |= {target for target in writable if not target.startswith("/tmp/")}
    return sorted(paths | {"/tmp"} if policy.installer else paths - {"/tmp", HOME})


def _instructions(config: Config) -> str:
    """Podman ignores a commit's configuration, but takes the same as Dockerfile lines."""
    lines = [
        f"ENTRYPOINT {json.dumps(config['Entrypoint'])}",
        f"CMD {json.dumps(config.get('Cmd') or [])}",
        f"USER {config['User']}",
        f"WORKDIR {config.get('WorkingDir') or '/'}",
        *(f'LABEL {name}=""' for name, value in config["Labels"].items() if not value),
    ]
    return "\n".join(lines)


def container_config(blueprint: Blueprint, mounts: Sequence[Mount]) -> Config:
    policy, identity = blueprint.policy, blueprint.identity
    config = bare_config(blueprint.image["Id"], blueprint.labels)
    host = config["HostConfig"]
    if identity.uid == LIFELINE_UID:
        config["User"] = str(LIFELINE_UID - 1)
    config["Hostname"] = HOSTNAME
    # Loopback stays. Skipping the engine's network set-up halves the start, but /etc/hosts is then ours to bring.
    config["NetworkDisabled"] = policy.network == "none" and not policy.installer
    # Docker may give a tmpfs the mode of the folder beneath it, so it gets an owner too. Podman takes no owner.
    owner = "notmpcopyup" if blueprint.podman else f"uid={identity.uid},gid={identity.gid}"
    tmpfs = f"rw,exec,nosuid,nodev,size={scratch_size(policy)},{owner}"
    private = f"{tmpfs},mode={'0777' if blueprint.podman else '0700'}"
    host |= {
        "Init": True,
        "Memory": policy.memory,
        "MemorySwap": policy.memory,
        "NanoCpus": int(min(policy.cpus, blueprint.engine_cpus) * 1e9),
        "PidsLimit": policy.pids,
        "ShmSize": scratch_size(policy) // 2,
        "ReadonlyRootfs": not (policy.writable_root or policy.installer),
        "NetworkMode": "bridge" if policy.network == "open" else "none",
        "Runtime": policy.runtime or "",
        "Tmpfs": {STATE: private},
        "Mounts": [],
        "Binds": [],
    }
    if policy.installer:
        host["CapAdd"] = INSTALLER_CAPABILITIES
        # Beside a lifeline that is not root, no-new-privileges would deny root these. It can gain no others.
        host["SecurityOpt"] = []
        # On disk, as installers unpack gigabytes there, but in a volume, which is no part of the image.
        host["Mounts"].append({"Type": "volume", "Target": "/tmp", "VolumeOptions": {"Labels": blueprint.labels}})
    else:
        host["Tmpfs"] |= {"/tmp": f"{tmpfs},mode=1777", HOME: private}
    for mount in mounts:
        access = "ro" if mount.read_only else "rw"
        spec = {"Type": mount.kind, "Source": mount.source, "Target": mount.target, "ReadOnly": mount.read_only}
        if mount.kind == "volume":
            host["Mounts"].append({**spec, "VolumeOptions": {"NoCopy": True}})
        elif mount.kind == "container":
            # Not by name: this way, whichever container goes last takes the volumes with it.
            host["VolumesFrom"] = [f"{mount.source}:{access}"]
        elif blueprint.selinux:
            # Only this form relabels. Shared (z), as two boxes may have one workspace.
            host["Binds"].append(f"{mount.source}:{mount.target}:{access},z")
        else:
            host["Mounts"].append(spec)
    return config

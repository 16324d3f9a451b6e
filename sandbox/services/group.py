"""The services of one box, from their start to their removal."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import docker

from loopbox.base.deadline import POLL, Deadline, in_background
from loopbox.base.errors import SandboxError, SetupError
from loopbox.base.text import cut, readable
from loopbox.sandbox.docker.container import Config, Container, bare_config
from loopbox.sandbox.docker.errors import engine_errors
from loopbox.sandbox.docker.stream import Hijacked
from loopbox.sandbox.policy import Policy, Service
from loopbox.sandbox.shell.channel import PATIENCE

from . import relay

START_SECONDS = 120
_RELAY_MEMORY = 128 * 1024**2
_TO_CHANGE_USER = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
_LOG = 4000


class Services:
    """They come up in the background, while the box does. They outlast a box that is replaced."""

    def __init__(self, api: docker.APIClient, policy: Policy, labels: dict[str, str], cpus: float) -> None:
        self._api, self._policy, self._labels, self._cpus = api, policy, labels, cpus
        self._ports = [str(port) for service in policy.services for port in service.ports]
        self._held, self._wanted = ExitStack(), Deadline()

    def __enter__(self) -> Self:
        config = self._relay_config("inner")
        # Without the engine's network set-up it starts in half the time, but has no /etc/hosts, which images expect.
        config["NetworkDisabled"] = all(service.user for service in self._policy.services)
        names = [name for service in self._policy.services for name in service.names if not config["NetworkDisabled"]]
        config["HostConfig"]["ExtraHosts"] = [f"{name}:127.0.0.1" for name in names]
        config["HostConfig"]["Mounts"] = [
            {"Type": "volume", "Target": "/tmp", "VolumeOptions": {"Labels": self._labels}}
        ]
        self._inner = self._held.enter_context(Container(self._api, config))
        self._up = in_background(self._start)
        return self

    def __exit__(self, *error: object) -> None:
        self._wanted.interrupt()
        self._up.exception()
        self._held.close()

    @contextmanager
    def joined(self, box: str, deadline: Deadline) -> Iterator[None]:
        """Lets a running container reach them, once they are ready."""
        config = self._relay_config("outer")
        config["HostConfig"] |= {"NetworkMode": f"container:{box}", "VolumesFrom": [self._inner.id]}
        with Container(self._api, config) as outer:
            _RelayOutput(outer.start(deadline)).expect("0", deadline)
            deadline.result(self._up)
            yield

    def _start(self) -> None:
        deadline = Deadline(parent=self._wanted)
        with ExitStack() as logs, engine_errors("start a service"):
            relayed, made = _RelayOutput(self._inner.start(deadline)), []
            for service in self._policy.services:
                container = self._held.enter_context(Container(self._api, self._config(service)))
                made.append((service, container, logs.enter_context(closing(container.start_unheld(deadline)))))
            patience = Deadline(START_SECONDS)
            for service, container, output in made:
                log = b""
                while not (relayed.has(*map(str, service.ports)) and self._is_ready(service, container, deadline)):
                    deadline.check()
                    log = (log + b"".join(data for _, data in output.receive(POLL / 5)))[-4 * _LOG :]
                    if output.ended or patience.over:
                        raise SetupError(_failure(service, output.ended, cut(readable(log).strip(), _LOG)))

    def _is_ready(self, service: Service, container: Container, deadline: Deadline) -> bool:
        with suppress(SandboxError):  # It has just ended, as its output will show.
            return not service.ready or container.succeeds(service.ready, service.user or "", deadline)
        return False

    def _relay_config(self, side: str) -> Config:
        config = bare_config(self._policy.relay_image, self._labels)
        config["Entrypoint"] = ["python3", "-I", "-S", "-c", Path(relay.__file__).read_text(), side, *self._ports]
        config["HostConfig"] |= {"Memory": _RELAY_MEMORY, "MemorySwap": _RELAY_MEMORY, "PidsLimit": 2048}
        return config

    def _config(self, service: Service) -> Config:
        inspect: Callable[[str], Config] = self._api.inspect_image
        inner, image = f"container:{self._inner.id}", inspect(service.image)["Config"]
        # What it stores is memory, and so within its limit.
        tmpfs = dict.fromkeys(("/tmp", *(image.get("Volumes") or ())), f"rw,exec,mode=1777,size={service.memory}")
        volumes = [
            {"Type": "volume", "Source": one.name, "Target": one.target, "ReadOnly": True} for one in service.volumes
        ]
        host = bare_config(service.image, self._labels)["HostConfig"] | {
            "NetworkMode": inner,
            "PidMode": inner,
            "ReadonlyRootfs": bool(service.user),
            "CapAdd": [] if service.user else _TO_CHANGE_USER,
            "Memory": service.memory,
            "MemorySwap": service.memory,
            "NanoCpus": int(self._cpus * 1e9),
            "PidsLimit": 1024,
            "ShmSize": service.memory // 4,
            "Runtime": self._policy.runtime or "",
            "Tmpfs": tmpfs,
            "Mounts": volumes,
        }
        return {
            "Image": service.image,
            "Labels": self._labels,
            "Env": [f"{name}={value}" for name, value in service.env.items()],
            "Cmd": list(service.command) or None,
            "User": service.user or "",
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": host,
        }


def _failure(service: Service, ended: bool, log: str) -> str:
    ports = ", ".join(map(str, service.ports))
    how = "ended before it was ready" if ended else f"was not ready on port {ports} after {START_SECONDS} s"
    return f"The service {service.names[0]} {how}. Check its settings, or give it more `memory`.\n{log}".strip()


class _RelayOutput:
    """A relay says 0 when it listens, and the inner one each port as it begins to answer."""

    def __init__(self, stream: Hijacked) -> None:
        self._stream, self._said = stream, b""

    def has(self, *words: str, seconds: float = 0) -> bool:
        self._said += b"".join(data for _, data in self._stream.receive(seconds))
        if self._stream.ended:
            raise SandboxError(f"The relay to the services ended: {readable(self._said)[-300:].strip()}")
        return {word.encode() for word in words} <= set(self._said.split(b"\n")[:-1])

    def expect(self, word: str, deadline: Deadline) -> None:
        patience = Deadline(PATIENCE)
        while not self.has(word, seconds=POLL):
            deadline.check()
            if patience.over:
                raise SandboxError("The relay to the services did not start. Is the engine overloaded?")

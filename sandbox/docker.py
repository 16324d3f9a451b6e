"""Boxes as containers, on Docker or anything that speaks its API."""

import io
import json
import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
from docker.errors import NotFound

from .. import folders
from ..deadline import Deadline
from .channel import STATE, Stream
from .container import Config, Container, bare_config
from .docker_host import find_engine
from .docker_stream import ask, engine_errors
from .environment import HOME, HOSTNAME, scratch_size
from .folder import prepare
from .identity import Accounts, Identity
from .policy import Egress, Policy
from .shellbox import ShellBox

_INSTALLER_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETGID", "SETUID"]


class DockerEngine:
    name = "docker"

    def __init__(self, api: docker.APIClient) -> None:
        self.api = api

    @classmethod
    def connect(cls) -> "DockerEngine":
        return cls(find_engine())

    @cached_property
    def info(self) -> dict[str, Any]:
        with engine_errors("describe itself"):
            return dict(self.api.info())

    @contextmanager
    def open(self, folder: Path, policy: Policy, deadline: Deadline) -> Iterator["DockerBox"]:
        deadline.check()
        image = ask(f"find the image {policy.image}", lambda: self.api.inspect_image(policy.image), deadline)
        accounts = self._accounts(image["Id"], policy)
        identity = accounts.identity(policy)
        prepare(folder, identity if os.getuid() == 0 else None, deadline)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".box-") as etc:
            mounts = [
                {
                    "Type": "bind",
                    "Source": str(folder.resolve()),
                    "Target": policy.workdir,
                    "ReadOnly": policy.read_only_workspace,
                }
            ]
            for name, text in ({} if policy.installer else accounts.additions(identity)).items():
                Path(etc, name).write_text(text)
                Path(etc, name).chmod(0o644)
                mounts.append(
                    {
                        "Type": "bind",
                        "Source": os.path.realpath(f"{etc}/{name}"),
                        "Target": f"/etc/{name}",
                        "ReadOnly": True,
                    }
                )
            box = DockerBox(self, policy, image, identity, mounts)
            try:
                box.boot(deadline)
                yield box
            finally:
                box.shut()

    def close(self) -> None:
        self.api.close()

    def _accounts(self, image: str, policy: Policy) -> Accounts:
        cached = folders.cache() / "accounts" / f"{image.rpartition(':')[2]}.json"
        with suppress(OSError, ValueError, TypeError):
            return Accounts(*json.loads(cached.read_bytes()))
        container = Container(self.api, bare_config(image, {"loopbox.run": policy.run_id}))
        try:
            texts = [self._read(container.id, f"/etc/{name}") for name in ("passwd", "group")]
        finally:
            container.remove()
        with suppress(OSError):
            cached.parent.mkdir(parents=True, exist_ok=True)
            folders.write_whole(cached, json.dumps(texts).encode())
        return Accounts(*texts)

    def _read(self, container: str, path: str) -> str:
        with engine_errors(f"read the image's {path}"), suppress(NotFound):
            chunks, _ = self.api.get_archive(container, path)
            with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
                member = archive.next()
                if member and member.isfile() and (file := archive.extractfile(member)):
                    return file.read().decode(errors="replace")
        return ""


class DockerBox(ShellBox):
    def __init__(
        self, engine: DockerEngine, policy: Policy, image: Config, identity: Identity, mounts: list[Config]
    ) -> None:
        super().__init__(policy)
        self._engine, self._image, self._identity, self._mounts = engine, image, identity, mounts
        self._held = ExitStack()

    def sync(self, *, deadline: Deadline) -> None:
        pass

    def commit(self, tag: str, deadline: Deadline | None = None) -> str:
        api = self._engine.api
        original = self._image.get("Config") or {}
        config = {
            **original,
            "Entrypoint": original.get("Entrypoint") or [],
            "User": original.get("User") or "0",
            "Labels": {**(original.get("Labels") or {}), "loopbox.run": ""},
        }
        repository, version = docker.utils.parse_repository_tag(tag)
        ask(
            "save the image",
            lambda: api.commit(self.container.id, repository, version, conf=config),
            deadline or Deadline(),
        )
        return tag

    def _create(self, deadline: Deadline) -> None:
        policy = self.policy
        config = bare_config(self._image["Id"], {"loopbox.run": policy.run_id})
        tmpfs = f"rw,exec,nosuid,nodev,size={scratch_size(policy)}"
        own = f"{tmpfs},mode=0700,uid={self._identity.uid},gid={self._identity.gid}"
        config["Hostname"] = HOSTNAME
        config["HostConfig"] |= {
            "Init": True,
            "Memory": policy.memory,
            "MemorySwap": policy.memory,
            "PidsLimit": policy.pids,
            "NanoCpus": int(min(policy.cpus, self._engine.info["NCPU"]) * 1e9),
            "ReadonlyRootfs": not (policy.writable_root or policy.installer),
            "NetworkMode": "bridge" if policy.network == "open" else "none",
            "CapAdd": _INSTALLER_CAPABILITIES if policy.installer else [],
            "Tmpfs": {STATE: own, "/tmp": own.replace("0700", "1777"), HOME: own},
            "Mounts": self._mounts,
            "Runtime": policy.runtime or "",
        }
        self.container = Container(self._engine.api, config)
        self._held.callback(self.container.remove)
        self.container.start(deadline)
        if isinstance(policy.network, Egress):
            from . import egress

            self._held.enter_context(
                egress.attach_docker(self._engine.api, self.container.id, policy.run_id, policy.network, deadline)
            )

    def _destroy(self) -> None:
        self._held.close()

    def _spawn(self, deadline: Deadline) -> Stream:
        return self.container.shell(str(self._identity), deadline)

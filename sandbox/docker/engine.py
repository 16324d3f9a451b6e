"""Boxes as containers, on Docker or anything that speaks its API.

The workspace is mounted if the engine proves that it sees the folder, and if the caller could delete what the
box writes there. Otherwise it is carried in a volume. A box never starts on an empty mount.
"""

import io
import json
import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
from docker.errors import NotFound

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.tree import Owner
from loopbox.sandbox.environment import HOSTS, image_path
from loopbox.sandbox.folder import prepare
from loopbox.sandbox.identity import Accounts, Identity
from loopbox.sandbox.policy import Policy
from loopbox.sandbox.shell.channel import PATIENCE

from .box import MARKER, Blueprint, DockerBox, Mount
from .container import Config, Container, bare_config
from .errors import engine_errors, likely_cause
from .host import find_engine
from .leftovers import Sweeper
from .stream import ask, endpoint
from .volume import Volume

__all__ = ["DockerBox", "DockerEngine"]


class DockerEngine:
    name = "docker"

    def __init__(self, api: docker.APIClient) -> None:
        self.api = api
        self._sweeper = Sweeper()
        self._open_boxes: set[DockerBox] = set()

    @classmethod
    def connect(cls) -> "DockerEngine":
        return cls(find_engine())

    @cached_property
    def info(self) -> dict[str, Any]:
        with engine_errors("describe itself"):
            return dict(self.api.info())

    @property
    def unenforced(self) -> str:
        """The limits that this engine ignores, as a clause. Empty if there are none."""
        info = self.info
        # Podman reports what the kernel can do, not what it may do itself.
        powerless = info.get("Rootless") and info.get("CgroupVersion") == "1"
        limits = {"memory": "MemoryLimit", "CPU time": "CpuCfsQuota", "processes": "PidsLimit"}
        names = [name for name, key in limits.items() if powerless or info.get(key) is False]
        return f"the engine's control groups cannot limit {' or '.join(names)}" if names else ""

    def labels(self, run_id: str) -> dict[str, str]:
        """For whatever a run makes in the engine. What carries them is removed if this process dies."""
        return self._sweeper.labels(run_id)

    @contextmanager
    def open(self, folder: Path, policy: Policy, deadline: Deadline) -> Iterator[DockerBox]:
        deadline.check()
        if not folder.is_dir():
            raise SandboxError(f"The workspace {folder} is not a folder.")
        blueprint, etc = self._blueprint(policy, deadline)
        with ExitStack() as stack:
            box = None
            if policy.services:
                from loopbox.sandbox.services.group import Services

                services = Services(self.api, policy, blueprint.labels, min(policy.cpus, blueprint.engine_cpus))
                blueprint = replace(blueprint, join_services=stack.enter_context(services).joined)
            if self._may_mount(blueprint.identity):
                # An engine that cannot see the folder fails in one of several ways. Any other fault will recur below.
                with suppress(SandboxError):
                    box = stack.enter_context(_mounted(blueprint, folder, etc, deadline))
            try:
                box = box or stack.enter_context(_carried(blueprint, folder, etc, deadline))
            except SandboxError as error:
                self._require_shell(blueprint)
                if cause := likely_cause(self.info, blueprint.image):
                    raise SandboxError(f"{error}\n{cause}") from error
                if any(copy.target in str(error) for copy in policy.copies):
                    remedy = "A --mount cannot put a folder where the image has a file. Give it another TARGET."
                    raise SandboxError(f"{remedy}\n{error}") from error
                raise
            self._open_boxes.add(box)
            stack.callback(self._open_boxes.remove, box)
            yield box

    def owner(self, policy: Policy, deadline: Deadline) -> Owner | None:
        identity = self._blueprint(policy, deadline)[0].identity if os.getuid() == 0 else None
        return (identity.uid, identity.gid) if identity and self._may_mount(identity) else None

    def disk_used(self, run_id: str, deadline: Deadline, *, limit: int = 0) -> int:
        boxes = [box for box in self._open_boxes.copy() if box.policy.run_id == run_id]
        return sum(box.disk.used(limit // len(boxes), deadline) for box in boxes)

    def close(self) -> None:
        self._sweeper.close(self.api)
        self.api.close()

    def _blueprint(self, policy: Policy, deadline: Deadline) -> tuple[Blueprint, dict[str, str]]:
        """Also returns the files to mount in /etc, by name."""
        inspect: Callable[[str], Config] = self.api.inspect_image
        image = ask(f"find the image {policy.image}", lambda: inspect(policy.image), deadline)
        info = ask("describe itself", lambda: self.info, deadline)
        selinux, podman = self._has("selinux"), "BuildahVersion" in info
        runtimes = info.get("Runtimes") or {}
        if policy.runtime and policy.runtime not in runtimes and "." not in policy.runtime:
            raise InputError(f"The engine has no runtime {policy.runtime!r}. It has: {', '.join(sorted(runtimes))}.")
        if policy.runtime and podman and policy.runtime != info.get("DefaultRuntime"):
            raise InputError("Podman's Docker API ignores --runtime. Set `runtime` in its containers.conf instead.")
        labels = self.labels(policy.run_id)
        accounts = self._accounts(image["Id"], labels)
        identity = accounts.identity(policy, shifts_uids=self._shifts_uids)
        # Nothing is mounted in an installer's /etc: package managers replace those files.
        etc = {} if policy.installer else accounts.additions(identity)
        if (policy.network == "none" or policy.services) and not policy.installer:
            etc["hosts"] = HOSTS + "".join(f"127.0.0.1\t{' '.join(service.names)}\n" for service in policy.services)
        cpus = 0 if info.get("CpuCfsQuota") is False else info["NCPU"]
        home = None if (home := accounts.home(identity)) == policy.workdir else home
        return Blueprint(self.api, policy, image, identity, labels, cpus, selinux, podman, home), etc

    def _require_shell(self, blueprint: Blueprint) -> None:
        """The commonest reason why a box does not start, and one that engines report in many obscure ways."""
        with Container(self.api, bare_config(blueprint.image["Id"], blueprint.labels)) as container:
            for place in image_path(blueprint.image):
                with engine_errors("look into the image"):
                    url = endpoint(self.api, f"/containers/{container.id}/archive")
                    if self.api.head(url, params={"path": f"{place}/sh"}, timeout=PATIENCE).status_code != 404:
                        return
        raise SandboxError(
            f"The image {blueprint.policy.image} has no shell. A box needs a POSIX sh and its utilities."
        )

    def _has(self, feature: str) -> bool:
        return any(f"name={feature}" in option for option in self.info.get("SecurityOptions") or ())

    @property
    def _shifts_uids(self) -> bool:
        return bool(self.info.get("Rootless") or self._has("rootless") or self._has("userns"))

    def _may_mount(self, identity: Identity) -> bool:
        return not self._shifts_uids and os.getuid() in (0, identity.uid)

    def _accounts(self, image: str, labels: dict[str, str]) -> Accounts:
        """Reading them takes a container, so they are kept by the image's id."""
        cached = folders.cache() / "accounts" / f"{image.rpartition(':')[2]}.json"
        with suppress(OSError, ValueError, TypeError):
            return Accounts(*json.loads(cached.read_bytes()))
        with Container(self.api, bare_config(image, labels)) as container:
            texts = [self._read(container.id, f"/etc/{name}") for name in ("passwd", "group")]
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


@contextmanager
def _mounted(blueprint: Blueprint, folder: Path, etc: dict[str, str], deadline: Deadline) -> Iterator[DockerBox]:
    folder, policy = folder.resolve(), blueprint.policy
    prepare(folder, blueprint.identity if os.getuid() == 0 else None, deadline)
    with ExitStack() as stack:
        mounts = [Mount(str(folder), policy.workdir, policy.read_only_workspace)]
        mounts += [Mount(str(copy.source.resolve()), copy.target, True) for copy in policy.copies]
        try:
            # Beside the workspace, so that an engine sees both or neither, and no patch can hold them.
            beside = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder.parent, prefix=".box-")))
            for name, text in {**etc, "marker": "here\n"}.items():
                (beside / name).write_text(text)
                (beside / name).chmod(0o644)
                mounts.append(Mount(str(beside / name), MARKER if name == "marker" else f"/etc/{name}", True))
        except OSError as error:
            raise SandboxError(f"Could not write beside {folder}: {error}") from error
        if policy.installer:
            stack.callback(prepare, folder, Identity(os.getuid(), os.getgid()), Deadline(), mixed=True)
        box = DockerBox(blueprint, mounts, None)
        stack.callback(box.shut)
        box.boot(deadline)
        yield box


@contextmanager
def _carried(blueprint: Blueprint, folder: Path, etc: dict[str, str], deadline: Deadline) -> Iterator[DockerBox]:
    prepare(folder, None, deadline)
    volume = Volume(blueprint, folder, etc)
    try:
        box = DockerBox(blueprint, volume.fill(deadline), volume)
        try:
            box.boot(deadline)
        except BaseException:
            box.shut()
            raise
        try:
            yield box
        except BaseException:
            box.shut()
            # A run that is cut short still hands back its work so far.
            if not blueprint.policy.installer:
                with suppress(BaseException):
                    box.sync(deadline=Deadline(PATIENCE))
            raise
        box.shut()
        box.sync(deadline=deadline if blueprint.policy.installer else Deadline(5 * PATIENCE))
    finally:
        volume.close()

"""What runs leave in an engine, and its removal. Only what carries a `loopbox.run` label is ever touched.

The lifeline removes running containers. It cannot reach one that was created and never started, or a volume that
was still in use when its container went. A sweeper removes those when their process dies, and `gc` what is left.
"""

import hashlib
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

import docker
from docker.errors import NotFound

from loopbox.base.deadline import in_background
from loopbox.base.errors import SandboxError

from .container import remove_container
from .errors import engine_errors
from .host import find_engine

RUN, OWNER = "loopbox.run", "loopbox.owner"
_SETTLED = 300
"""Seconds after which a container that is not running, or a volume not in use, is surely not about to be."""


@dataclass(frozen=True)
class Leftover:
    kind: Literal["container", "volume"]
    name: str
    run_id: str


def find(api: docker.APIClient, live_runs: Iterable[str] = ()) -> list[Leftover]:
    """Containers, then volumes, whose process is dead or that have long been idle. `live_runs` are spared."""
    found = []
    with engine_errors("list containers and volumes"):
        for item in api.containers(all=True, filters={"label": RUN}):
            if _abandoned(item["Labels"], None if item["State"] in ("running", "paused") else item["Created"]):
                found.append(Leftover("container", item["Id"][:12], item["Labels"][RUN]))
        for item in api.volumes(filters={"label": RUN, "dangling": True})["Volumes"] or ():
            labels = item.get("Labels") or {}
            if RUN in labels and _abandoned(labels, datetime.fromisoformat(item["CreatedAt"]).timestamp()):
                found.append(Leftover("volume", item["Name"], labels[RUN]))
    # An empty label is only inherited, from an image that set-up made.
    spared = {"", *live_runs}
    return [leftover for leftover in found if leftover.run_id not in spared]


def remove(api: docker.APIClient, leftover: Leftover) -> None:
    """A container takes its own volumes with it."""
    with engine_errors(f"remove the {leftover.kind} {leftover.name}"), suppress(NotFound):
        if leftover.kind == "container":
            remove_container(api, leftover.name)
        else:
            api.remove_volume(leftover.name)


def _abandoned(labels: dict[str, str], idle_since: float | None) -> bool:
    place, _, rest = labels.get(OWNER, "").partition(":")
    pid = rest.partition(":")[0]
    if place == _place() and pid.isdecimal():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
        except (PermissionError, OverflowError):
            pass
    return idle_since is not None and time.time() - idle_since > _SETTLED


@cache
def _place() -> str:
    """The same for exactly those processes that can see each other's pids."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Sweeper:
    """A sleeping `sh` that runs this module if its stdin closes without a word, as it does on SIGKILL."""

    def __init__(self) -> None:
        self._owner = f"{_place()}:{os.getpid()}:{secrets.token_hex(4)}"
        self._environment = dict(os.environ)  # as it was when the engine was found
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def labels(self, run_id: str) -> dict[str, str]:
        command = ["/bin/sh", "-c", 'read -r line || exec "$@"', "sh", sys.executable, "-P", "-m", __name__]
        with self._lock, suppress(OSError):
            self._process = self._process or subprocess.Popen(
                [*command, self._owner],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,
            )
        return {RUN: run_id, OWNER: self._owner}

    def close(self, api: docker.APIClient) -> None:
        """Ends it if nothing is left in the engine. Otherwise, or if the engine cannot say, it stays to sweep."""
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(SandboxError):
                if not _owned(api, self._owner):
                    process.communicate(b"\n")
                    return
            assert process.stdin
            process.stdin.close()
            in_background(process.wait)


def _owned(api: docker.APIClient, owner: str) -> list[Leftover]:
    mine = {"label": f"{OWNER}={owner}"}
    with engine_errors("list containers and volumes"):
        found = [Leftover("container", item["Id"], "") for item in api.containers(all=True, filters=mine)]
        return found + [Leftover("volume", item["Name"], "") for item in api.volumes(filters=mine)["Volumes"] or ()]


def _sweep(owner: str) -> None:
    """More than once: a request that was on its way may still be carried out, and an engine may come back."""
    for pause in (0, 1, 2, 4, 8, 16, 32):
        time.sleep(pause)
        with suppress(SandboxError), closing(find_engine()) as api:
            found = _owned(api, owner)
            for leftover in found:
                with suppress(SandboxError):
                    remove(api, leftover)
            if pause >= 2 and not found:
                return


if __name__ == "__main__":
    _sweep(sys.argv[1])

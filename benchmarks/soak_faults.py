"""The faults, and the rig that they act on. Each reaches only what the rig itself started."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import docker
from docker.errors import APIError

from tests.support.server import Request, Turn, fail, stall

from .soak_relay import Relay
from .soak_truth import careful_model


@dataclass
class Rig:
    home: Path
    api: docker.APIClient
    relay: Relay
    chance: Random
    mishaps: list[Callable[[Turn], Turn]] = field(default_factory=list)
    """What becomes of the model's next replies."""

    def model(self, request: Request) -> Turn:
        turn = careful_model(request)
        return self.mishaps.pop()(turn) if self.mishaps else turn

    def labelled(self) -> list[dict[str, str | list[str] | bool]]:
        return [{"label": f"loopbox.run={folder.name}"} for folder in self.home.glob("runs/*")]

    def mend(self) -> None:
        self.mishaps.clear()
        self.relay.awaited = None
        (self.home / "filler").unlink(missing_ok=True)
        self.relay.wait_until_up()


Process = subprocess.Popen[bytes]
# A fault returns whether it landed before the process ended.


def kill_box(rig: Rig, process: Process) -> bool:
    """One of the run's containers, as soon as it has any."""

    def kill() -> bool:
        if running := [found["Id"] for label in rig.labelled() for found in rig.api.containers(filters=label)]:
            with suppress(APIError):
                rig.api.kill(rig.chance.choice(running))
                return True
        return False

    return _before_the_end(process, kill)


def cut_engine(rig: Rig, process: Process) -> bool:
    """Everything now, only the shells' streams, or everything just as the engine has carried out a request."""
    way, seconds = rig.chance.randrange(3), rig.chance.choice([0, 0, 0.3, 2])
    if way == 0:
        return rig.relay.cut(seconds)
    if way == 1:
        return _before_the_end(process, lambda: rig.relay.cut(only=b"/exec/"))
    rig.relay.cut_at(rig.chance.choice([b"/create", b"/attach", b"/start", b"/exec", b"/json", b"DELETE"]), seconds)
    return _before_the_end(process, lambda: not rig.relay.awaited)


def fail_endpoint(rig: Rig, process: Process) -> bool:
    refusals = [fail(401), fail(500), fail(529), fail(429, headers={"Retry-After": "1"})]
    mishaps = [*map(_instead, refusals), *map(_damaged, ["early", "drop", "error", "garbage"])]
    rig.mishaps += rig.chance.choices(mishaps, k=(times := rig.chance.randint(1, 3)))
    return _before_the_end(process, lambda: len(rig.mishaps) < times)


def stall_endpoint(rig: Rig, process: Process) -> bool:
    rig.mishaps.append(rig.chance.choice([_instead(stall()), _damaged("stall")]))
    return _before_the_end(process, lambda: not rig.mishaps)


def _before_the_end(process: Process, landed: Callable[[], bool]) -> bool:
    while True:
        ended = process.poll() is not None
        if (hit := landed()) or ended:
            return hit
        time.sleep(0.05)


def _instead(other: Turn) -> Callable[[Turn], Turn]:
    return lambda turn: other


def _damaged(how: str) -> Callable[[Turn], Turn]:
    return lambda turn: turn.but(fault=how)


def fill_disk(rig: Rig, process: Process) -> bool:
    assert rig.home.is_mount(), "only the soak's own small disk is ever filled"
    slack = rig.chance.choice([0, 0, 0, 8, 40, 120, 250]) * 1024
    with suppress(OSError), (rig.home / "filler").open("wb", buffering=0) as filler:
        filler.write(bytes(max(0, shutil.disk_usage(rig.home).free - slack)))
    return True


def _send(number: int) -> Callable[[Rig, Process], bool]:
    def send(rig: Rig, process: Process) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        return True

    return send


FAULTS: dict[str, Callable[[Rig, Process], bool]] = {
    "box killed": kill_box,
    "engine cut": cut_engine,
    "endpoint fails": fail_endpoint,
    "endpoint stalls": stall_endpoint,
    "disk full": fill_disk,
    "SIGINT": _send(signal.SIGINT),
    "SIGTERM": _send(signal.SIGTERM),
    "SIGKILL": _send(signal.SIGKILL),
}


@contextmanager
def small_disk(folder: Path) -> Iterator[bool]:
    """Mounts a tmpfs on `folder`. False where that is not allowed."""
    command = ["mount", "-t", "tmpfs", "-o", "size=8m", "loopbox-soak", str(folder)]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True, check=False).returncode:
        yield False
        return
    try:
        yield True
    finally:
        subprocess.run(["umount", "--lazy", str(folder)], check=True)

"""How much a box keeps on the engine's disk, measured cheaply enough to poll.

The engine measures volumes only all at once, everybody's, so `du` does it from inside. It measures a root on request,
but some storage drivers take seconds over that, so it is asked only once the disk has changed by enough to matter.
"""

import math
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import SandboxError

from .container import Container


class DiskMeter:
    def __init__(
        self, container: Container, user: str, volumes: Sequence[str], workspace: Callable[[Deadline], int] | None
    ) -> None:
        """`workspace` measures a workspace that is carried in a volume."""
        self._container, self._user, self._volumes, self._workspace = container, user, volumes, workspace
        self._in_volumes = self._in_workspace = self._in_root = 0
        self._root_is_writable = False
        self._free: int | None = None
        self._drift = 0.0
        """How far the free space has moved, up or down, since the root was measured."""
        self._busy = threading.Lock()

    def watch_root(self, deadline: Deadline) -> None:
        self._root_is_writable, self._free = True, self._free_now(deadline)

    def used(self, limit: int, deadline: Deadline) -> int:
        """Each part apart, so that one which cannot be measured, as when pids run out, hides no other."""
        while not self._busy.acquire(timeout=POLL):
            deadline.check()
        try:
            if self._volumes:
                with suppress(SandboxError):
                    self._in_volumes = size_of(self._container, self._volumes, self._user, deadline)
            if self._workspace:
                with suppress(SandboxError):
                    self._in_workspace = self._workspace(deadline)
            if self._root_is_writable:
                with suppress(SandboxError):
                    self._measure_root(limit - self._in_volumes - self._in_workspace, deadline)
            return self._in_volumes + self._in_workspace + self._in_root
        finally:
            self._busy.release()

    def _measure_root(self, room: int, deadline: Deadline) -> None:
        before, self._free = self._free, self._free_now(deadline)
        self._drift += math.inf if before is None or self._free is None else abs(self._free - before)
        if self._in_root + self._drift >= room:
            self._in_root, self._drift = self._container.root_size(deadline), 0

    def _free_now(self, deadline: Deadline) -> int | None:
        with suppress(SandboxError):
            said = self._container.output(["stat", "-f", "-c", "%f %S", "/"], self._user, deadline)
            if found := re.fullmatch(rb"(\d{1,20}) (\d{1,20})\n", said):
                return int(found[1]) * int(found[2])
        return None


def size_of(container: Container, folders: Sequence[str], user: str, deadline: Deadline) -> int:
    said = container.output(["du", "-skxc", *folders], user, deadline)
    if not (total := re.search(rb"^(\d{1,20})\t[^/].*\n\Z", said, re.MULTILINE)):
        raise SandboxError("Could not measure a volume.")
    return 1024 * int(total[1])

"""Waiting for a program on the host. If the wait is cut short, its whole process group is killed."""

import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress

from .deadline import POLL, Deadline


def communicate(
    process: "subprocess.Popen[bytes]", deadline: Deadline, glance: Callable[[], None] = lambda: None
) -> tuple[bytes, bytes]:
    """The stdout and stderr of a process that leads its group. `glance` is called at each poll, and may raise."""
    try:
        while True:
            output = None
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=POLL)
            glance()
            if output is not None:
                return output
            deadline.check()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

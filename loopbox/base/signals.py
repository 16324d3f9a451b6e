"""Turning Ctrl-C and its kin into an orderly stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .deadline import Deadline

_IMPATIENT = 3


@contextmanager
def interruptible(*, pass_on: bool = False) -> Iterator[Deadline]:
    """A deadline that SIGINT, SIGTERM and SIGHUP interrupt.

    The third signal ends the process at once; the boxes go by themselves, and the run can be resumed. With `pass_on`,
    as in a program of the user's, the signal is raised again once loopbox has cleaned up.
    """
    deadline, received = Deadline(), list[int]()

    def handle(number: int, frame: FrameType | None) -> None:
        received.append(number)
        deadline.interrupt()
        if len(received) >= _IMPATIENT:
            os._exit(130)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if in_main}
    try:
        yield deadline
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if pass_on and received:
        signal.raise_signal(received[0])

"""One way to stop anything that waits.

Signals and clocks never raise into running code. They mark a `Deadline`, and whatever blocks looks at it at
least every `POLL` seconds, so clean-up always starts from a known place, in any thread.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Literal, TypeVar

POLL = 0.05

T = TypeVar("T")
Cause = Literal["max_seconds", "interrupted"]


class Cancelled(BaseException):
    """A deadline passed or was interrupted. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause: Cause = cause


class Deadline:
    """Ends after `seconds` (never, if None), when interrupted, or when its parent ends."""

    def __init__(self, seconds: float | None = None, parent: "Deadline | None" = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds
        self._parent = parent
        self._interrupted = False

    def interrupt(self) -> None:
        """Safe in a signal handler: it takes no lock."""
        self._interrupted = True

    @property
    def interrupted(self) -> bool:
        return self._interrupted or (self._parent is not None and self._parent.interrupted)

    @property
    def remaining(self) -> float:
        """Seconds left; infinity without a limit."""
        own = max(0.0, self._end - time.monotonic())
        return own if self._parent is None else min(own, self._parent.remaining)

    @property
    def over(self) -> bool:
        return self.interrupted or self.remaining <= 0

    def check(self) -> None:
        if self.over:
            raise Cancelled("interrupted" if self.interrupted else "max_seconds")

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.check()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, POLL))
            self.check()

    def result(self, future: Future[T]) -> T:
        """Wait for work in another thread. That work is abandoned, not stopped, if the deadline comes first."""
        while not wait([future], POLL).done:
            self.check()
        return future.result()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run `work` in a daemon thread: unlike a pool's, it cannot keep the process alive once abandoned."""
    future: Future[T] = Future()

    def main() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=main, daemon=True).start()
    return future


def close_when_ready(future: Future[Any]) -> None:
    """Close what abandoned work opens, whenever it does."""

    def close(done: Future[Any]) -> None:
        if not done.exception():
            done.result().close()

    future.add_done_callback(close)

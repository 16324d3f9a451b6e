"""Trying again. This is the only place that does: the SDK's own retries are off."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from loopbox.agent.model import Listener, Remark
from loopbox.base.deadline import Deadline
from loopbox.base.errors import ModelError

from .errors import RequestFailure

T = TypeVar("T")

FIRST_WAIT = 0.4
LONGEST_BACKOFF = 20.0
LONGEST_WAIT = 3600.0
ATTEMPTS = {"transient": 6, "silent": 6, "unreachable": 6, "busy": 9}
UNREACHABLE_SECONDS = 7.0
"""An address that swallows packets costs a connect timeout on each attempt, so attempts alone are no bound."""


class Pause:
    """Shared by the workers of a batch: when the server tells one to wait, all wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._until = 0.0

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._until = max(self._until, time.monotonic() + seconds)

    def sit_out(self, deadline: Deadline, listen: Listener) -> None:
        while (left := self._until - time.monotonic()) > 0:
            listen(Remark(f"The model's server is rate-limited; waiting {left:.1f} s.", wait=left))
            deadline.sleep(left)


def with_retries(attempt: Callable[[], T], deadline: Deadline, listen: Listener, pause: Pause) -> T:
    """The first result of `attempt`, or its last RequestFailure."""
    import tenacity

    def failure_of(state: tenacity.RetryCallState) -> RequestFailure:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, RequestFailure)
        return error

    def wait(state: tenacity.RetryCallState) -> float:
        failure = failure_of(state)
        if failure.wait is not None:
            _check_wait(failure.wait, failure, deadline)
            return failure.wait + random.uniform(0, FIRST_WAIT / 2)
        return min(FIRST_WAIT * 2.0 ** (state.attempt_number - 1), LONGEST_BACKOFF) * random.uniform(0.75, 1)

    connecting = 0.0

    def stop(state: tenacity.RetryCallState) -> bool:
        return state.attempt_number >= ATTEMPTS[failure_of(state).kind] or connecting > UNREACHABLE_SECONDS

    def announce(state: tenacity.RetryCallState) -> None:
        failure, seconds = failure_of(state), state.upcoming_sleep
        if failure.kind == "busy":
            pause.hold(seconds)
        listen(Remark(f"The request failed ({failure.text}); retrying in {seconds:.1f} s.", wait=seconds))

    def once() -> T:
        nonlocal connecting
        pause.sit_out(deadline, listen)
        start = time.monotonic()
        try:
            return attempt()
        except RequestFailure as failure:
            connecting += time.monotonic() - start if failure.kind == "unreachable" else 0
            raise

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, RequestFailure) and error.kind in ATTEMPTS),
        wait=wait,
        stop=stop,
        before_sleep=announce,
        sleep=deadline.sleep,
        reraise=True,
    )(once)


def _check_wait(seconds: float, failure: RequestFailure, deadline: Deadline) -> None:
    if seconds > min(deadline.remaining, LONGEST_WAIT):
        raise ModelError(
            f"The model's server asks for a wait of {seconds:,.0f} s, longer than this run can wait ({failure.text}). "
            "Resume later" + (", or raise --max-seconds." if seconds <= LONGEST_WAIT else "."),
            kind=failure.kind,
            lasting=True,
        )

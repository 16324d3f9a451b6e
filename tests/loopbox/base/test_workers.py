import os
import signal
import time

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.workers import spread
from tests.support.cli import wait_until

MUCH = 1 << 40
pytestmark = pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core needs no workers")


def act(job, deadline):
    if job == "fail":
        raise FileNotFoundError(2, "gone")
    if job == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if job == "hang":
        time.sleep(600)
    return job, os.getpid()


def test_results_come_in_order_and_little_work_stays_here():
    jobs, pids = zip(*spread(act, range(20), MUCH, Deadline()), strict=True)
    assert (jobs, os.getpid() in pids) == (tuple(range(20)), False)
    assert spread(act, [1, 2], 1000, Deadline()) == [(1, os.getpid()), (2, os.getpid())]
    wait_until(lambda: is_gone(pids[0]))


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize(("job", "error"), [("fail", FileNotFoundError), ("die", SandboxError), ("hang", Cancelled)])
def test_one_jobs_end_is_that_of_all(job, error):
    with pytest.raises(error):
        spread(act, ["hang", job], MUCH, Deadline(0.5 if job == "hang" else None))

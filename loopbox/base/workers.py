"""Sharing work on many files between processes, since threads cannot share the Python that each file takes.

Not `multiprocessing`: forking is unsafe beside threads, and its other ways run the caller's main script again.
A worker waits briefly for more work, and ends at once when its stdin closes, so none outlives loopbox.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from .deadline import POLL, Deadline
from .errors import SandboxError

Job = TypeVar("Job")
Result = TypeVar("Result")

PER_FILE = 8192
"""Handling a file takes about as long as handling this many bytes of it."""
_PER_WORKER = 32 << 20
_MOST = 8
_CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
_turns = threading.Semaphore(max(1, _CORES // _MOST))
"""More workers than cores only make every call end late."""
_LINGER = 1.0
"""Seconds. A run records its source and writes two copies in a row, and starting a worker takes a tenth of one."""
_idle: dict["subprocess.Popen[bytes]", threading.Timer] = {}
_is_worker = False
_WORKER = """
import gc, os, pickle, queue, sys, threading
sys.path[:] = sys.argv[2:]
gc.set_threshold(50_000)
__import__(sys.argv[1])
from loopbox.base import workers
from loopbox.base.deadline import Deadline
workers._is_worker = True

def read():
    try:
        while True:
            jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)

jobs = queue.SimpleQueue()
threading.Thread(target=read).start()
while True:
    try:
        work, job = pickle.loads(jobs.get())
        outcome = work(job, Deadline()), None
    except Exception as error:
        outcome = None, error
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""


def spread(work: Callable[[Job, Deadline], Result], jobs: Sequence[Job], size: int, deadline: Deadline) -> list[Result]:
    """`size` is that of all the work, in bytes. Little work is done here."""
    if (count := min(_wanted(size), len(jobs))) < 2:
        return [work(job, deadline) for job in jobs]
    waiting, results = deque(enumerate(jobs)), dict[int, Result]()

    def feed(worker: "subprocess.Popen[bytes]") -> None:
        assert worker.stdin
        assert worker.stdout
        with suppress(IndexError):
            while True:
                number, job = waiting.popleft()
                try:
                    pickle.dump(pickle.dumps((work, job)), worker.stdin)
                    worker.stdin.flush()
                    results[number], error = pickle.load(worker.stdout)
                except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                    raise SandboxError("A process that copies files was killed. Is the host out of memory?") from None
                if error:
                    raise error

    while not _turns.acquire(timeout=POLL):
        deadline.check()
    with ExitStack() as stack, ThreadPoolExecutor(count) as pool, ExitStack() as on_error:
        stack.callback(_turns.release)
        feeding = []
        for _ in range(count):
            stack.callback(_rest, worker := _idle_worker() or _start(__name__))
            on_error.callback(_kill, worker)
            feeding.append(pool.submit(feed, worker))
        while feeding:
            deadline.check()
            done, busy = wait(feeding, POLL, FIRST_EXCEPTION)
            for future in done:
                future.result()
            feeding = list(busy)
        on_error.pop_all()
    return [results[number] for number in range(len(jobs))]


def expect(module: str, size: int) -> None:
    """Work of about this size will soon be spread, so let workers start and import `module` meanwhile."""
    for _ in range(_wanted(size) - len(_idle) if _wanted(size) > 1 else 0):
        _rest(_start(module))


def _wanted(size: int) -> int:
    return min(size // _PER_WORKER, _CORES, _MOST)


def _rest(worker: "subprocess.Popen[bytes]") -> None:
    _idle[worker] = timer = threading.Timer(_LINGER, _dismiss, [worker])
    timer.daemon = True
    timer.start()


def _idle_worker() -> "subprocess.Popen[bytes] | None":
    for worker in _idle.copy():
        if worker.poll() is None and (timer := _idle.pop(worker, None)):
            timer.cancel()
            return worker
    return None


def _kill(worker: "subprocess.Popen[bytes]") -> None:
    worker.kill()
    worker.wait()


@atexit.register
def _dismiss(*workers: "subprocess.Popen[bytes]") -> None:
    for worker in workers or _idle.copy():
        if _idle.pop(worker, None):
            with suppress(BrokenPipeError), worker:
                worker.kill()


@contextmanager
def acting_as(user: tuple[int, int] | None) -> Iterator[None]:
    """In a worker of root's, new files are then that user's from the start, which saves a fifth of their time.

    Anywhere else this does nothing, since it would change the user of every thread.
    """
    with ExitStack() as stack:
        if user and _is_worker:
            with suppress(OSError):
                stack.callback(os.setegid, os.getegid())
                os.setegid(user[1])
                stack.callback(os.seteuid, os.geteuid())
                os.seteuid(user[0])
        yield


def _start(module: str) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl-C reaches it only through the deadline."""
    places = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    command = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _WORKER, module, *places]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

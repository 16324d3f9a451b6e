"""What runs on a cluster's nodes: one run, in a folder that came with it, on the node's own engine and keys."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from loopbox import __version__
from loopbox.agent.events import Called, Compacted, Replied, Returned
from loopbox.agent.model import Remark
from loopbox.agent.models.retry import Pause
from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.repeating import repeating
from loopbox.base.tree import remove_tree
from loopbox.record.events import Busy, Entry, Inputs, Resumed, Stopped
from loopbox.record.store import RunFolder
from loopbox.runner.lifecycle import work_on
from loopbox.runner.run import Caller, resumed_run
from loopbox.runner.verify import judge_diff
from loopbox.settings.config import Options

from .parcels import Parcel, pieces, unpack

EXCHANGE_SECONDS = 0.25
"""Between two exchanges with the mailbox."""
_FORWARDED = (Resumed, Busy, Remark, Replied, Called, Returned, Compacted, Stopped)


@dataclass(frozen=True)
class RunRequest:
    run: str
    changes: Options = field(repr=False)
    parcels: list[Any] = field(repr=False)
    """References to the run's folder, and to the hidden files of its checks."""
    diff: bytes | None = field(default=None, repr=False)
    """What is to be verified, if no agent is to work."""
    exact: bool = False
    """Git wrote that diff, for a branch."""
    version: str = __version__


@dataclass(frozen=True)
class RunResponse:
    files: Parcel = field(default_factory=list, repr=False)
    """What is new in the run's folder."""
    events: list[Entry] = field(default_factory=list, repr=False)
    refusal: str | None = None
    node_unfit: bool = False
    """The refusal is the node's, such as a missing key, and would meet every job."""


class Mailbox:
    """An actor between the driver and its tasks. Events go one way; a stop and a rate limit's wait go the other."""

    def __init__(self) -> None:
        self._events: dict[str, list[Entry]] = {}
        self._stop, self._until = False, 0.0

    def post(self, run: str, events: list[Entry], wait: float) -> tuple[bool, float]:
        if events:
            self._events.setdefault(run, []).extend(events)
        self._until = max(self._until, time.monotonic() + wait)
        return self._stop, self._until - time.monotonic()

    def collect(self, run: str, stop: bool) -> list[Entry]:
        self._stop |= stop
        return self._events.pop(run, [])


class _MailboxClient(Pause):
    """A task's side of the mailbox. It is also the run's Pause, so that one node's rate limit holds all."""

    def __init__(self, mailbox: Any, run: str) -> None:
        super().__init__()
        self.deadline, self.unsent = Deadline(), list[Entry]()
        self._mailbox, self._run, self._wait = mailbox, run, 0.0

    def hold(self, seconds: float) -> None:
        self._wait = seconds
        super().hold(seconds)

    def listen(self, entry: Entry) -> None:
        if isinstance(entry.event, _FORWARDED):
            self.unsent.append(entry)

    @contextmanager
    def open(self) -> Iterator[None]:
        self._exchange()
        with repeating(self._exchange, EXCHANGE_SECONDS):
            yield

    def _exchange(self) -> None:
        events, wait, self._wait = self.unsent[:], self._wait, 0.0
        del self.unsent[: len(events)]
        with suppress(RayError):  # The mailbox restarts if its node dies, and the receipt has all that it missed.
            stop, left = ray.get(self._mailbox.post.remote(self._run, events, wait), timeout=30)
            super().hold(left)
            if stop:
                self.deadline.interrupt()


def run_on_node(request: RunRequest, mailbox: Any) -> RunResponse:
    if request.version != __version__:
        return RunResponse(
            refusal=f"It has loopbox {__version__}, not {request.version}. Install the same.", node_unfit=True
        )
    client = _MailboxClient(mailbox, request.run)
    with _task_folder() as task_folder, client.open():
        for parcel in request.parcels:
            unpack(ray.get(parcel), task_folder)
        folder, began = RunFolder(task_folder / request.run), False
        came = {path: _version(path) for path in folder.baseline.rglob("*") if path.is_file()}
        try:
            caller = Caller(client.deadline, client.listen, pause=client)
            # It is trusted, since the driver has judged it.
            with resumed_run(folder, request.changes, caller, trust=True, needs_model=request.diff is None) as run:
                run.ledger.started, began = (
                    replace(run.ledger.started, inputs=_with_hidden_files_in(run.inputs, task_folder)),
                    True,
                )
                if request.diff is None:
                    work_on(run)
                else:
                    judge_diff(run, request.diff, exact=request.exact)
        except InputError as error:
            return RunResponse(refusal=str(error), node_unfit=not began)
        files = list(pieces(folder.path, request.run, lambda p: travels(folder, p) and came.get(p) != _version(p)))
    return RunResponse(files, client.unsent)


def travels(folder: RunFolder, path: Path) -> bool:
    """Not what a box could write to, and not the lock."""
    if path.parent != folder.path:
        return True
    return path not in (folder.workspace, folder.scratch) and not path.name.startswith((".", "lock"))


def hidden_name(check: int, file: int) -> str:
    return f"hidden/{check}/{file}"


def _with_hidden_files_in(inputs: Inputs, task_folder: Path) -> Inputs:
    checks = []
    for number, check in enumerate(inputs.checks):
        places = [task_folder / hidden_name(number, place) for place in range(len(check.files))]
        files = (file.model_copy(update={"source": path}) for file, path in zip(check.files, places, strict=True))
        checks.append(check.model_copy(update={"files": tuple(files)}))
    return replace(inputs, checks=tuple(checks))


def _version(path: Path) -> tuple[int, int, int]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _task_folder() -> Iterator[Path]:
    """A folder that is locked while in use. Each task clears those that are not: its own, and killed tasks'."""
    parent, name = folders.cache() / "ray", secrets.token_hex(6)
    try:
        with folders.locked(parent / f"{name}.lock"):
            (parent / name).mkdir(mode=0o700)
            yield parent / name
    finally:
        for task_folder in [path for path in parent.iterdir() if path.is_dir()]:
            with suppress(OSError), folders.locked(task_folder.with_suffix(".lock")):
                remove_tree(task_folder)
                task_folder.with_suffix(".lock").unlink()

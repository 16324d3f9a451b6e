"""Check a source whenever it changes, and start a run when the checks fail.

One thread does it all, under a lock on the job, so runs never overlap. The model is asked once for each state of the
files, and never for a state that only the watch's own `--on-green` brought about.
"""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.base import folders
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.tree import remove_tree
from loopbox.base.urls import without_login
from loopbox.record.events import Entry, Listen, OnGreenStarted, Stopped
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.runner.inputs import read_inputs, source_of
from loopbox.runner.lifecycle import run_job
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.settings.job import Job
from loopbox.workspaces.source import is_url, source_state
from loopbox.workspaces.source.listing import common_directory, locate

from .backoff import Backoff
from .file_watcher import FileWatcher

_LOOK_TIME = 300
_MOST_DEBOUNCES = 30
"""A file that is written without pause must not put the checks off for ever."""


class WatchObserver(Protocol):
    def say(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def following(self) -> AbstractContextManager[Callable[[Entry], None]]:
        """Takes the events of one run."""

    def ended(self, receipt: Receipt) -> None:
        """A run that is kept has ended."""


@dataclass(frozen=True)
class Timing:
    every: float | None = None
    debounce: float = 1


@dataclass(frozen=True)
class _State:
    files: str
    """A digest of all that a run would be given."""
    head: str = ""


def watch(
    job: Job, timing: Timing, observer: WatchObserver, deadline: Deadline, exclude: tuple[Path, ...] = ()
) -> None:
    """Ends only by raising: Cancelled when `deadline` is interrupted, InputError if the job is wrong at the start."""
    if not read_inputs(job).checks:
        raise InputError("A watch needs checks to tell when there is work. Add --check or --checks-file.")
    paths = _watched(job)
    if not paths and not timing.every:
        raise InputError("Only a folder on this machine can tell when it changes. Add --every, as in --every 5m.")
    location = str(paths[0]) if paths else job.repo_in_image or without_login(job.repo)
    with ExitStack() as stack:
        name = _digest(location, job.ref, job.task, job.check, job.checks_file)[:24]
        try:
            stack.enter_context(folders.locked(folders.home() / "watches" / f"{name}.lock"))
        except BlockingIOError:
            raise InputError(f"Another `loopbox watch` already has this job on {location}. Stop it first.") from None
        files = stack.enter_context(closing(FileWatcher(paths, observer.warn)))
        observer.say(f"Watching {location}. Ctrl-C ends it.")
        job = job.model_copy(update={"skip_if_passing": True})
        _Watch(job, timing, observer, Caller(deadline, exclude=exclude), files).forever()


def _watched(job: Job) -> list[Path]:
    """The source's folder, and git's directories where they lie outside it, as for a worktree or a subfolder."""
    if job.repo_in_image or is_url(job.repo):
        return []
    place = locate(job.repo)
    of_git = {place.git.directory, common_directory(place.git)} if place.git else set()
    return [place.folder, *(path for path in of_git if not path.is_relative_to(place.folder))]


class _Watch:
    def __init__(self, job: Job, timing: Timing, observer: WatchObserver, caller: Caller, files: FileWatcher) -> None:
        self._job, self._timing, self._observer, self._caller, self._files = job, timing, observer, caller, files
        self._deadline, self._backoff = caller.deadline, Backoff()
        self._seen: _State | None = None
        self._left_by_on_green: tuple[str, str] | None = None
        """The state that `--on-green` left the files in, and its run."""
        self._unstarted: RunFolder | None = None
        """The folder of the last run that failed before its first turn. Only the latest is kept."""
        self._last_error = ""

    def forever(self) -> None:
        self._act(self._look())
        tick = self._next_tick()
        while True:
            hinted, backoff = self._files.may_have_changed(), self._backoff
            self._deadline.check()
            due = time.monotonic() >= (backoff.retry_at if backoff.waiting else tick)
            if (hinted or due) and self._wake(due):
                tick = self._next_tick()

    def _next_tick(self) -> float:
        return time.monotonic() + (self._timing.every or math.inf)

    def _wake(self, due: bool) -> bool:
        """False if there was nothing to do."""
        try:
            state = self._settled()
            if not due and state == self._seen:
                return False
            self._last_error = ""
            self._act(state)
        except (LoopboxError, OSError, Cancelled) as error:
            self._deadline.check()
            text = "Reading or checking the source took too long." if isinstance(error, Cancelled) else str(error)
            if due or text != self._last_error:
                wait = self._backoff.after_fault(time.monotonic())
                self._observer.warn(f"{text} Next try in {wait:g} s.")
            self._last_error = text
        return True

    def _settled(self) -> _State:
        """The state, once it has held for a moment. What is ignored is no part of it, so it cannot delay a run."""
        state = self._look()
        for _ in range(_MOST_DEBOUNCES if state != self._seen and not is_url(self._job.repo) else 0):
            self._deadline.sleep(self._timing.debounce)
            before, state = state, self._look()
            if state == before:
                break
        return state

    def _look(self) -> _State:
        job, deadline = self._job, Deadline(_LOOK_TIME, self._deadline)
        inputs = read_inputs(job)
        if job.repo_in_image:
            return _State(_digest(inputs))
        files = _digest(inputs, source_state(source_of(job, inputs, self._caller.exclude), deadline))
        if is_url(job.repo) or not (git := locate(job.repo).git):
            return _State(files)
        branch = job.ref or git.line("symbolic-ref", "--quiet", "HEAD", deadline=deadline)
        return _State(files, f"{branch} {git.commit(job.ref or 'HEAD', deadline)}")

    def _act(self, state: _State) -> None:
        changed, self._seen = state != self._seen, state
        if earlier := self._backoff.tried.get(state.files):
            self._backoff.reset()
            if changed:
                self._observer.say(f"These files have had their run, {earlier}. Waiting for a change.")
        elif self._left_by_on_green and self._left_by_on_green[0] == state.files:
            self._check_only(*self._left_by_on_green)
        else:
            self._run(state)

    def _check_only(self, files: str, run_id: str) -> None:
        with self._observer.following() as listen, unrecorded(self._job, self._with(listen)) as (_, stage):
            failed = stage.finish.before(stage.deadline).verdict == "failed"
        self._left_by_on_green = None
        self._backoff.reset()
        if failed:
            self._backoff.tried[files] = run_id
            self._observer.warn("--on-green changed the files, but the checks still fail. Waiting for a change.")
        else:
            self._observer.say("The checks pass.")

    def _run(self, state: _State) -> None:
        lasting = on_green_ran = False

        def note(event: object) -> None:
            nonlocal lasting, on_green_ran
            if isinstance(event, Stopped):
                lasting = event.stop.lasting
            elif isinstance(event, OnGreenStarted):
                on_green_ran = self._is_still(state)  # If the user has edited meanwhile, that deserves a run.

        with self._observer.following() as listen:
            receipt = run_job(self._job, self._with(listen, note))
        self._keep_or_drop(receipt)
        self._deadline.check()
        wait = self._backoff.after_run(state.files, receipt, time.monotonic(), lasting=lasting)
        if receipt.stopped_because == "already_passing":
            self._observer.say("The checks pass.")
        elif wait:
            self._observer.warn(f"Next try in {wait:g} s, or when the files change.")
        elif on_green_ran and (files := self._look().files) != state.files:
            self._left_by_on_green = files, receipt.id
        else:
            self._observer.say("Waiting for a change.")

    def _is_still(self, state: _State) -> bool:
        try:
            return self._look().files == state.files
        except (LoopboxError, OSError):
            return False

    def _keep_or_drop(self, receipt: Receipt) -> None:
        assert receipt.dir
        if self._unstarted and self._unstarted.finished:
            with suppress(LoopboxError, OSError), self._unstarted.held():  # The user may have resumed or removed it.
                if not self._unstarted.receipt().turns:
                    remove_tree(self._unstarted.path)
        unstarted = receipt.stopped_because in INFRASTRUCTURE and not receipt.turns
        self._unstarted = RunFolder(receipt.dir) if unstarted else None
        if receipt.stopped_because in ("already_passing", "interrupted") and not receipt.turns:
            remove_tree(receipt.dir)
        else:
            self._observer.ended(receipt)

    def _with(self, listen: Callable[[Entry], None], note: Listen = lambda event: None) -> Caller:
        def both(entry: Entry) -> None:
            note(entry.event)
            listen(entry)

        return replace(self._caller, listen=both)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()

"""Syncing a schedule file to the crontab, running one of its jobs, and saying how each stands."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from cronsim import CronSimError
from pydantic import BaseModel, ConfigDict

from loopbox.base import folders
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import encodable, one_line
from loopbox.record.receipt import Receipt
from loopbox.runner.lifecycle import run_job
from loopbox.runner.run import Caller

from .cron import next_time
from .crontab import Installed, block_for, read_table, write_table
from .environment import check_under_cron, crontab_variables, read_env_file, replaced_by
from .timetable import Scheduled, read_timetable

ScheduleState = Literal["active", "paused", "failing", "running"]

_LOCK_WAIT = 0.5
"""Asking whether a job is running takes its lock for a moment."""


@dataclass(frozen=True)
class CrontabChange:
    old: list[str]
    new: list[str]
    warnings: list[str]


class Skipped(LoopboxError):
    """The job was not started, and nothing is wrong."""

    exit_status = 0


class LastStart(BaseModel):
    """A job's latest start. One that is not running and has no exit status was killed."""

    model_config = ConfigDict(frozen=True)

    started: datetime
    exit_status: int | None = None
    outcome: str = ""
    run: str | None = None


@dataclass(frozen=True)
class JobStatus:
    name: str
    file: Path
    cron: str
    state: ScheduleState
    last: LastStart | None
    next: datetime | None
    note: str = ""

    @property
    def troubles(self) -> list[str]:
        """What the user should be told. A start that never became a run has no folder to tell why."""
        refusal = self.last and self.last.exit_status and not self.last.run and f"{self.name}: {self.last.outcome}"
        return [text for text in (self.note, refusal) if text]


def sync(file: Path, *, apply: bool) -> CrontabChange:
    """Every job is validated before the table is touched."""
    file = _real(file)
    warnings: dict[str, list[str]] = {}

    def check(job: Scheduled) -> None:
        for warning in check_under_cron(job):
            warnings.setdefault(warning, []).append(job.name)

    block = block_for(file, read_timetable(file, check), crontab_variables())
    old = _put(file, block, apply)
    return CrontabChange(old, block, [f"{one_line(', '.join(names))}: {text}" for text, names in warnings.items()])


def remove(file: Path, *, apply: bool) -> CrontabChange:
    """The file itself need not exist any more."""
    return CrontabChange(_put(_real(file), [], apply), [], [])


def _real(file: Path) -> Path:
    """A file has one block, by whatever way it is named."""
    return Path(os.path.realpath(file))


def _put(file: Path, block: list[str], apply: bool) -> list[str]:
    """Returns the block that was there."""
    if not apply:
        return read_table().block(file)
    with folders.locked(folders.home() / "schedules" / "crontab.lock", Deadline(120)):
        table = read_table()
        if table.block(file) != block:
            write_table(table.with_block(file, block))
    return table.block(file)


def run_scheduled(file: Path, name: str, caller: Caller) -> Receipt:
    """Run one job as the file has it now. Raises Skipped if it is paused or still running."""
    file = _real(file)
    try:
        jobs = {job.name: job for job in read_timetable(file)}
    except InputError:
        with _recording(file, name):
            raise
    if name not in jobs:
        raise InputError(f"{file} has no job {one_line(name)!r}. Check the name, or sync the file again.")
    if jobs[name].paused:
        raise Skipped(f"{name} is paused.")
    # These hold keys, so they stay out of the box even if they lie in the source.
    caller = replace(caller, exclude=(*caller.exclude, *(job.env_file for job in jobs.values() if job.env_file)))
    with _recording(file, name) as ended, replaced_by({**os.environ, **read_env_file(jobs[name].env_file)}):
        ended.append(run_job(jobs[name].job(), caller))
    return ended[0]


@contextmanager
def _recording(file: Path, name: str) -> Iterator[list[Receipt]]:
    """Hold the job's lock, and note how it ends: with the receipt that is put in the list, or with an error."""

    def note(status: int | None = None, outcome: str = "", run: str | None = None) -> None:
        last = LastStart(started=started, exit_status=status, outcome=encodable(outcome), run=run)
        folders.write_whole(_record(file, name, "json"), last.model_dump_json().encode())

    with ExitStack() as stack:
        try:
            stack.enter_context(folders.locked(_record(file, name, "lock"), Deadline(_LOCK_WAIT)))
        except Cancelled:
            raise Skipped(f"{name} is still running, so this start is skipped.") from None
        started, ended = datetime.now().astimezone(), list[Receipt]()
        note()
        try:
            yield ended
        except (LoopboxError, OSError) as error:
            note(getattr(error, "exit_status", 3), str(error))
            raise
        note(ended[0].exit_status, f"{ended[0].verdict}, {ended[0].stopped_because}", ended[0].id)


def statuses() -> list[JobStatus]:
    """Of every job in the user's crontab."""
    table, now, found = read_table(), datetime.now(), []
    for file in table.files:
        try:
            jobs, fault = {job.name: job for job in read_timetable(file)}, ""
        except InputError as error:
            jobs, fault = {}, str(error)
        found += [_status(file, entry, jobs.get(entry.name), fault, now) for entry in table.installed(file)]
    return found


def _status(file: Path, entry: Installed, job: Scheduled | None, fault: str, now: datetime) -> JobStatus:
    last, running, upcoming = _last(file, entry.name), _is_running(file, entry.name), None
    paused = entry.paused or bool(job and job.paused)
    if last and last.exit_status is None:
        last = last.model_copy(update={"outcome": "running" if running else "killed"})
    if not paused:
        with suppress(CronSimError):  # The line was edited by hand.
            upcoming = next_time(entry.cron, now)
    stale = not job or (job.cron, job.paused) != (entry.cron, entry.paused)
    note = fault or (f"{file} and the crontab disagree about {entry.name}. Sync the file again." if stale else "")
    state: ScheduleState = "active"
    if running:
        state = "running"
    elif paused:
        state = "paused"
    elif not job or (last and last.exit_status != 0):
        state = "failing"
    return JobStatus(entry.name, file, entry.cron, state, last, upcoming and upcoming.astimezone(), note)


def _last(file: Path, name: str) -> LastStart | None:
    try:
        return LastStart.model_validate_json(_record(file, name, "json").read_bytes())
    except (OSError, ValueError):
        return None


def _is_running(file: Path, name: str) -> bool:
    lock = _record(file, name, "lock")
    with suppress(BlockingIOError):
        if lock.exists():
            with folders.locked(lock):
                pass
        return False
    return True


def _record(file: Path, name: str, suffix: str) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{file}\0{name}")).hexdigest()[:24]
    return folders.home() / "schedules" / f"{digest}.{suffix}"

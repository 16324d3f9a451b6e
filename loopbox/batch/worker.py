"""One job of a batch, through all its attempts. Whatever is wrong with the job becomes its result."""

import errno
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loopbox.agent.model import Remark
from loopbox.agent.models.retry import Pause
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.units import size_text
from loopbox.base.urls import without_login
from loopbox.record.events import Entry, Inputs, Stopped
from loopbox.record.receipt import Checks, Receipt, RunUsage
from loopbox.record.store import RunFolder
from loopbox.runner.run import Caller
from loopbox.settings.job import Job

from .executors import Executor
from .folder import WritableBatchFolder
from .journal import Attempt
from .progress import ProgressTracker, usage_in
from .read.jobs import JobList, ListedJob
from .rules import BatchRules, JobState
from .staleness import Staleness
from .validation import inputs_of


@dataclass(frozen=True)
class Observer:
    """How a batch is followed. The callbacks come from any thread."""

    tracker: ProgressTracker = field(default_factory=ProgressTracker)
    notice: Callable[[str], None] = lambda text: None
    ended: Callable[[Attempt], None] = lambda attempt: None


class StopSwitch:
    """Stops a whole batch, resumably. The first reason given is the one that is reported."""

    def __init__(self, parent: Deadline) -> None:
        self.deadline = Deadline(parent=parent)
        self.cause: tuple[str, int] | None = None
        """Why, and the exit status."""

    def stop(self, why: str, status: int = 3) -> None:
        self.cause = self.cause or (why, status)
        self.deadline.interrupt()


@dataclass(frozen=True)
class Batch:
    """What all workers share."""

    jobs: JobList
    rules: BatchRules
    folder: WritableBatchFolder
    staleness: Staleness
    executor: Executor
    switch: StopSwitch
    observer: Observer
    pause: Pause = field(default_factory=Pause)
    outdated: dict[str, str] = field(default_factory=dict)
    """Stale jobs, and the runs that no longer answer them. The journal keeps those until new ones start."""

    def write_results(self) -> None:
        has_instances = any(listed.is_instance for listed in self.jobs.listed)
        self.folder.write_results(self.results(), with_predictions=has_instances)

    def results(self) -> Iterator[tuple[ListedJob, Attempt]]:
        for listed in self.jobs.listed:
            attempt = self.folder.journal.last(listed.id)
            if attempt and attempt.receipt and attempt.run != self.outdated.get(listed.id):
                yield listed, attempt

    def check_spend(self) -> None:
        cap, spent = self.rules.max_total_cost, self.observer.tracker.spent
        if cap is not None and spent >= cap:
            self.switch.stop(f"The batch has spent ${spent:.4f} of its ${cap:g}. To go on, raise --max-total-cost.", 1)


class JobWorker:
    def __init__(self, batch: Batch, listed: ListedJob) -> None:
        self._batch, self._listed = batch, listed
        self._last = batch.folder.journal.last(listed.id)
        self._has_new_result = False
        self._cost_so_far = 0.0
        """What the events of the current run say it has spent."""

    def work(self) -> None:
        batch = self._batch
        try:
            self._work(batch.jobs.job(self._listed))
        except Cancelled:
            pass
        except OSError as error:  # The batch's own folder: a run names its troubles in its receipt.
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause = "The disk is full. Free some space" if full else f"{error}. Mend that"
            batch.switch.stop(f"Cannot write to {batch.folder.path}. {cause}, then run the batch again.")
        finally:
            batch.observer.tracker.end(self._listed.id, self._last.chosen.receipt if self._last else None)

    def _work(self, job: Job) -> None:
        batch = self._batch
        try:
            inputs = inputs_of(job, batch.rules)
            state = batch.staleness.state(self._last, job, inputs)
            if state == "stale" and self._last:
                batch.outdated[self._listed.id] = self._last.run
            while state != "kept" and self._may_start(job):
                last = self._attempt(state, job, inputs)
                state = "next" if batch.rules.worth_another(last) else "kept"
        except LoopboxError as error:
            self._fail(job, str(error))
        except Cancelled as late:
            if late.cause == "max_seconds":
                self._fail(job, f"Reading the source took over {job.max_seconds:g} s. Raise --max-seconds.")
        except OSError:
            raise
        except Exception as error:
            self._fail(job, f"{type(error).__name__}: {error}. If this comes again, please report it as a bug.")
        if self._last and self._has_new_result:
            batch.folder.add_result(self._listed, self._last)

    def _may_start(self, job: Job) -> bool:
        batch = self._batch
        batch.check_spend()
        if (free := shutil.disk_usage(batch.folder.path).free) < job.min_free_disk:
            batch.switch.stop(
                f"The disk of {batch.folder.path} has only {size_text(free)} free, and runs stop under "
                f"{size_text(job.min_free_disk)}. Free some space, or lower --min-free-disk."
            )
        return not batch.switch.deadline.over

    def _attempt(self, state: JobState, job: Job, inputs: Inputs) -> Attempt:
        batch, last = self._batch, self._last
        number = last.number + (state == "next") if last and state in ("resume", "again", "next") else 1
        escalated = last.escalated if last and state == "resume" else batch.rules.escalates(number)
        to_run = batch.rules.escalated(job) if escalated else job
        caller = Caller(
            batch.switch.deadline,
            self._listen,
            pause=batch.pause,
            runs=batch.folder.runs,
            exclude=batch.staleness.exclude,
        )
        batch.observer.tracker.start(self._listed.id, number)
        if state == "resume" and (receipt := self._resume(to_run, caller)):
            return self._end(receipt)
        digests = {
            "inputs": batch.staleness.inputs(job, inputs, afresh=True),
            "source": batch.staleness.source(job, inputs),
        }
        same = last and {"inputs": last.inputs, "source": last.source} == digests
        keeps_its_best = state == "next" or (state != "retry" and same)
        best = last.as_best() if last and keeps_its_best else None

        def begun(folder: RunFolder) -> None:
            self._cost_so_far = 0
            self._replace(run=folder.path.name, number=number, escalated=escalated, best=best, **digests)

        inputs = inputs_of(to_run, batch.rules) if escalated else inputs
        return self._end(batch.executor.start(to_run, inputs, caller, begun))

    def _resume(self, job: Job, caller: Caller) -> Receipt | None:
        """None if the run cannot go on, so that the job starts afresh."""
        last = self._last
        if not (last and last.receipt and (folder := self._batch.folder.run_of(last))):
            return None
        self._cost_so_far = last.receipt.usage.cost_usd or 0
        self._record(last.model_copy(update={"receipt": None}))
        try:
            return self._batch.executor.resume(folder, job, caller)
        except InputError as error:
            if error.setting != "trust":
                raise
        self._record(last)
        why = "its run came from elsewhere, and asks for more of this machine than the job does"
        self._batch.observer.notice(f"{self._listed.id} starts afresh: {why}.")
        return None

    def _listen(self, entry: Entry) -> None:
        batch, event = self._batch, entry.event
        batch.observer.tracker.observe(self._listed.id, event)
        if usage := usage_in(event):
            self._cost_so_far += usage.cost_usd or 0
            batch.check_spend()
            if usage.cost_usd is None and batch.rules.max_total_cost:
                remedy = "Give `prices` in a --config file (0 for a free model), then run the batch again."
                batch.switch.stop(f"--max-total-cost needs the cost of each reply, which is not known. {remedy}", 2)
        elif isinstance(event, Stopped) and event.stop.lasting:
            batch.switch.stop(event.stop.text)
        elif isinstance(event, Remark) and event.wait >= 1:
            batch.observer.notice(f"{self._listed.id}: {event.text}")

    def _fail(self, job: Job, why: str) -> None:
        if self._batch.switch.deadline.over:  # A Ctrl-C also ends git, whose failure is only its echo.
            return
        if self._last:
            self._last = self._batch.folder.refreshed(self._last)
            if self._last.succeeded and self._last.run != self._batch.outdated.get(self._listed.id):
                self._batch.observer.notice(f"{self._listed.id} keeps the patch that passed. {why}")
                return
        self._batch.observer.tracker.start(self._listed.id, 1)
        self._cost_so_far = 0
        self._replace(inputs="")
        self._end(_never_ran(job, why))

    def _replace(self, **fields: object) -> None:
        """Begin a new attempt, which inherits only what the job has spent."""
        last = self._last
        self._record(Attempt.model_validate({"job": self._listed.id, "spent_before": last and last.spent, **fields}))
        if last:
            self._batch.folder.drop_copies(last)

    def _end(self, receipt: Receipt) -> Attempt:
        assert self._last
        attempt = self._last.ended(receipt)
        if (lost := self._cost_so_far - (receipt.usage.cost_usd or 0)) > 1e-7:  # It was spent on a node that died.
            attempt = attempt.model_copy(update={"spent_before": (attempt.spent_before or 0) + lost})
        self._record(attempt)
        self._has_new_result = True
        self._batch.observer.ended(attempt)
        return attempt

    def _record(self, attempt: Attempt) -> None:
        self._batch.folder.journal.add(attempt)
        self._last = attempt


def _never_ran(job: Job, why: str) -> Receipt:
    return Receipt(
        id="",
        dir=None,
        task=job.task,
        repo=without_login(job.repo),
        model=job.model,
        image=None,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        stopped_because="setup_failed",
        verdict="unchecked",
        refusal=why,
        checks=Checks(),
        patch=None,
        usage=RunUsage(),
    )

"""A whole batch: validate, take up what the folder has, run the rest side by side, and write the results."""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from loopbox.base.deadline import POLL, Cancelled, Deadline, in_background
from loopbox.base.errors import LoopboxError
from loopbox.checks.results import Proof
from loopbox.record.receipt import Receipt
from loopbox.report.batch import write_batch_report
from loopbox.report.results import read_results
from loopbox.sandbox.engines import connect

from .executors import Executor, LocalExecutor
from .folder import BatchFolder, writing_to
from .journal import Attempt
from .progress import OUTCOMES, outcome_of
from .read.jobs import JobList, ListedJob
from .rules import BatchRules, JobState
from .staleness import Staleness
from .validation import Validation, inputs_of, validate
from .worker import Batch, JobWorker, Observer, StopSwitch

_SECONDS_FOR_SOURCES = 10


@dataclass(frozen=True)
class BatchResult:
    """How a batch ended. Each job's own result is in `dir`, and `receipts` reads them one by one."""

    dir: Path
    jobs: int
    counts: dict[str, int]
    """Jobs by `passed`, `unfinished`, `unchanged`, `unchecked`, `failed`, `error`, `interrupted` and `not_run`."""
    cost_usd: float
    """All that was ever spent in `dir`, as far as prices are known."""
    stopped: str | None
    """Why the batch stopped early, and what to do."""
    exit_status: int
    proofs: dict[Proof, int] = field(default_factory=dict)
    """The jobs that passed, by their proof."""

    @property
    def has_work_left(self) -> bool:
        """Whether the same batch again would run something."""
        return any(self.counts[outcome] for outcome in ("error", "interrupted", "not_run"))

    def receipts(self) -> Iterator[tuple[str, Receipt]]:
        """Each job's id and receipt, without its steps, in the order of the jobs."""
        return ((result.job, result.receipt) for result in read_results(self.dir))


def run_jobs(jobs: JobList, out: Path, rules: BatchRules, deadline: Deadline, observer: Observer) -> BatchResult:
    validation, switch = validate(jobs, rules, out, deadline), StopSwitch(deadline)
    for warning in validation.warnings:
        observer.notice(warning)
    with writing_to(out, observer.notice) as folder, ExitStack() as stack:
        executor = _open_executor(stack, rules, validation, deadline)
        name = jobs.file.name if jobs.file else ""
        folder.mark(name, len(jobs.listed))
        batch = Batch(jobs, rules, folder, Staleness(folder, rules, jobs, switch.deadline), executor, switch, observer)
        _catch_up(batch, deadline)
        _run_workers(batch, rules.workers or executor.workers)
        result = _result(batch, deadline)
        try:
            batch.write_results()
            folder.mark(name, len(jobs.listed), result.stopped)
        except OSError as error:
            remedy = "Nothing is lost: mend that, then run the batch again."
            raise LoopboxError(f"Cannot write the results to {folder.path}: {error.strerror}. {remedy}") from None
        _write_report(folder, observer)
        return result


def dry_run(
    jobs: JobList, out: Path | None, rules: BatchRules, observer: Observer
) -> Iterator[tuple[ListedJob, JobState]]:
    """Each job, and what the batch would do about it. Nothing is written."""
    for warning in validate(jobs, rules, out, Deadline(), dry=True).warnings:
        observer.notice(warning)
    if out is None:
        yield from ((listed, "new") for listed in jobs.listed if rules.takes(listed.id))
        return
    folder, patience = BatchFolder(out), Deadline(_SECONDS_FOR_SOURCES)
    yield from _states(jobs, rules, folder, Staleness(folder, rules, jobs, patience), patience)
    if patience.over:
        observer.notice("There was no time to look at every source. A kept job whose source has changed runs again.")


def _states(
    jobs: JobList, rules: BatchRules, folder: BatchFolder, staleness: Staleness, patience: Deadline
) -> Iterator[tuple[ListedJob, JobState]]:
    """Sources are looked at until `patience` ends."""
    renamed = _renamed(folder, jobs, rules, staleness)
    for listed in jobs.listed:
        state: JobState = "new"
        if not rules.takes(listed.id):
            continue
        if last := renamed.get(listed.id) or folder.journal.last(listed.id):
            job, last = jobs.job(listed), last if last.receipt else folder.refreshed(last)
            inputs = inputs_of(job, rules)
            try:
                state = staleness.state(last, job, inputs, look_at_source=not patience.over)
            except Cancelled:
                state = staleness.state(last, job, inputs, look_at_source=False)
        yield listed, state


def _open_executor(stack: ExitStack, rules: BatchRules, validation: Validation, deadline: Deadline) -> Executor:
    if rules.ray is not None:
        from .ray.cluster import open_cluster

        return stack.enter_context(open_cluster(rules.ray, deadline))
    for engine in validation.engines:  # One error now, rather than one for every job.
        deadline.result(in_background(partial(connect, engine))).close()
    return LocalExecutor()


def _catch_up(batch: Batch, deadline: Deadline) -> None:
    """Bring the journal and the results up to date with the run folders, and see how much there is to do."""
    folder, tracker = batch.folder, batch.observer.tracker
    for attempt in folder.journal:
        deadline.check()
        if (fresh := folder.refreshed(attempt)) != attempt:
            folder.journal.add(fresh)
        tracker.spent += fresh.spent or 0
    for attempt in _renamed(folder, batch.jobs, batch.rules, batch.staleness).values():
        folder.journal.add(attempt)
    for listed, state in _states(batch.jobs, batch.rules, folder, batch.staleness, Deadline(0)):
        deadline.check()
        tracker.total, tracker.expected = tracker.total + 1, tracker.expected + (state != "kept")
        if state == "stale" and (last := folder.journal.last(listed.id)):
            batch.outdated[listed.id] = last.run
    batch.write_results()


def _renamed(folder: BatchFolder, jobs: JobList, rules: BatchRules, staleness: Staleness) -> dict[str, Attempt]:
    """A job without an id is named after its folder, and gets a longer name when another of that name is added."""
    if not folder.journal:
        return {}
    ids, found = {listed.id for listed in jobs.listed}, {}
    unclaimed = {attempt.inputs: attempt.job for attempt in folder.journal if attempt.job not in ids}
    for listed in jobs.listed:
        if unclaimed and not listed.has_own_id and listed.id not in folder.journal:
            job = jobs.job(listed)
            old = unclaimed.pop(staleness.inputs(job, inputs_of(job, rules)), None)
            if old is not None and (attempt := folder.journal.last(old)):
                found[listed.id] = attempt.model_copy(update={"job": listed.id, "was": old})
    return found


def _run_workers(batch: Batch, workers: int) -> None:
    waiting, lock = (listed for listed in batch.jobs.listed if batch.rules.takes(listed.id)), threading.Lock()

    def work() -> None:
        while not batch.switch.deadline.over:
            with lock:
                listed = next(waiting, None)
            if listed is None:
                return
            JobWorker(batch, listed).work()

    threads = [in_background(work) for _ in range(min(workers, len(batch.jobs.listed)))]
    while wait(threads, POLL).not_done:  # In short waits, so that signals are handled.
        pass
    for thread in threads:
        thread.result()


def _result(batch: Batch, deadline: Deadline) -> BatchResult:
    jobs, spent = len(batch.jobs.listed), round(batch.observer.tracker.spent, 8)
    counts, proofs, status = Counter(dict.fromkeys(OUTCOMES, 0)), Counter[Proof](), 0
    for listed, attempt in batch.results():
        if receipt := attempt.chosen.receipt:
            counts[outcome_of(receipt)] += 1
            if batch.rules.takes(listed.id):
                status = max(status, receipt.exit_status)
            if receipt.succeeded and receipt.checks.proof:
                proofs[receipt.checks.proof] += 1
    counts["not_run"] = jobs - counts.total()
    cause = ("The batch was interrupted.", 130) if deadline.interrupted else batch.switch.cause
    stopped, status = cause or (None, status)
    return BatchResult(batch.folder.path, jobs, dict(counts), spent, stopped, status, dict(proofs))


def _write_report(folder: BatchFolder, observer: Observer) -> None:
    try:
        write_batch_report(folder.path)
    except Exception as error:  # Whatever is wrong with a page, it must not change how the batch ended.
        observer.notice(f"The results are written, but their report could not be: {error}")

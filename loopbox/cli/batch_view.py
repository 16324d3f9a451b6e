"""A batch at the terminal: a line for each job that ends, a live table of those that run, and the totals."""

import json
import shlex
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from loopbox.base.text import count, one_line
from loopbox.base.urls import without_login
from loopbox.batch.driver import BatchResult
from loopbox.batch.journal import Attempt
from loopbox.batch.progress import OUTCOMES, Progress, outcome_of
from loopbox.batch.read.jobs import JobList, ListedJob
from loopbox.batch.rules import JobState
from loopbox.batch.worker import Observer
from loopbox.report.causes import causes_of
from loopbox.report.proof import proofs_text
from loopbox.report.results import read_results

from .screen import VERDICT_STYLES, Part, Screen

if TYPE_CHECKING:
    from rich.console import RenderableType

_STYLES = {**VERDICT_STYLES, "error": "bold magenta", "interrupted": "bold"}
_MOST_ROWS = 12
_MOST_CAUSES = 8


class BatchView:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._lock = screen, threading.Lock()
        self.observer = Observer(notice=lambda text: self._line((one_line(text, 500), "yellow")), ended=self._ended)

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self._screen.is_terminal:
            yield
            return
        from rich.live import Live

        with Live(
            console=self._screen.console,
            get_renderable=lambda: _table(self.observer.tracker.progress()),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ):
            yield

    def _ended(self, attempt: Attempt) -> None:
        if not (receipt := attempt.receipt):
            return
        outcome, again = outcome_of(receipt), f", attempt {attempt.number}" if attempt.number > 1 else ""
        how = f"{receipt.stopped_because}, {count(receipt.turns, 'turn')}, {receipt.seconds:.0f} s{again}"
        how += f", proof: {receipt.checks.proof}" if outcome == "passed" and receipt.checks.proof else ""
        how += f": {one_line(receipt.refusal or '', 300)}" if outcome == "error" else ""
        self._line((f"{outcome:<12}", _STYLES[outcome]), one_line(attempt.job, 60), (f"  {how}", "dim"))

    def _line(self, *parts: Part) -> None:
        with self._lock, suppress(OSError):  # A closed terminal is no reason to stop the jobs.
            self._screen.line(*parts)


def _table(progress: Progress) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    jobs = Table.grid(*(Column(no_wrap=True) for _ in range(3)), Column(no_wrap=True, ratio=1), padding=(0, 2))
    jobs.expand = True
    for job in progress.running[:_MOST_ROWS]:
        turn = f"turn {job.turn}" + (f", attempt {job.attempt}" if job.attempt > 1 else "")
        cells = (one_line(job.job, 30), _clock(time.monotonic() - job.since), turn, one_line(job.doing, 100))
        jobs.add_row(*(Text(cell, style="dim" if place else "cyan") for place, cell in enumerate(cells)))
    done, left = progress.counts.total(), progress.seconds_left
    figures = f"{done:,}/{progress.total:,}  {len(progress.running)} running  ${progress.spent:.2f}"
    bar = Table.grid(padding=(0, 2))
    bar.add_row(
        ProgressBar(progress.total or 1, done, width=28), Text(figures + (f"  {_clock(left)} left" if left else ""))
    )
    return Group(jobs, bar, Text.assemble(*_counts(progress.counts)))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


def _counts(counts: Mapping[str, int]) -> list[Part]:
    parts: list[Part] = []
    for name in (*OUTCOMES, "not_run"):
        if number := counts.get(name):
            parts += [", ", (f"{number:,} {name.replace('_', ' ')}", _STYLES.get(name, ""))]
    return parts[1:]


def summarise(screen: Screen, result: BatchResult, out: Path, *, only: bool = False) -> None:
    screen.line()
    screen.line(
        f"{count(result.jobs, 'job')}: ", *_counts(result.counts), f"; ${result.cost_usd:.4f}" * bool(result.cost_usd)
    )
    if result.stopped:
        screen.line((result.stopped, "yellow"))
    if result.proofs:
        screen.line(("  proof     ", "dim"), (proofs_text(result.proofs), "yellow" if "none" in result.proofs else ""))
    _show_causes(screen, out)
    files = [
        name for name in ("results.jsonl", "results.csv", "predictions.jsonl", "report.html") if (out / name).exists()
    ]
    screen.line(("  results   ", "dim"), f"{out}: {', '.join(files)}, patches/")
    if result.has_work_left and only:
        screen.line(("  next      ", "dim"), "the same command without --only goes on with the other jobs")
    elif result.stopped or result.counts["interrupted"] or result.counts["not_run"]:
        screen.line(("  next      ", "dim"), "the same command again goes on where this one stopped")
    elif not only:
        if result.counts["error"]:
            screen.line(("  next      ", "dim"), "the same command tries again what met an error")
        if result.exit_status == 1 or result.counts["failed"] or result.counts["unfinished"]:
            screen.line(("  next      ", "dim"), "the same command with --retry-failed tries again what fell short")
    if result.counts["passed"] or result.counts["unchecked"]:
        flags = f"--batch {shlex.quote(str(out))} --branch NAME" + " --allow-unchecked" * (not result.counts["passed"])
        for verb in ("apply", "publish"):
            screen.line(("  next      ", "dim"), (f"loopbox {verb} {flags}", "bold"))


def _show_causes(screen: Screen, out: Path) -> None:
    causes = causes_of(read_results(out))
    for cause in causes[:_MOST_CAUSES]:
        screen.line(
            (f"  {count(cause.jobs, 'job'):<9} ", "dim"), (f"{cause.what}. ", "red"), one_line(cause.remedy, 400)
        )
        screen.line(f"{'':12}For example, {one_line(cause.job, 60)}", f": {cause.detail}" * bool(cause.detail))
    if rest := causes[_MOST_CAUSES:]:
        screen.line((f"  {count(sum(cause.jobs for cause in rest), 'job'):<9} ", "dim"), "Other causes.")
    if example := next((cause.job for cause in causes if cause.has_run), None):
        job = shlex.quote(one_line(example, 500))
        screen.line(("  look      ", "dim"), f"loopbox show {job} --batch {shlex.quote(str(out))}")


def list_jobs(jobs: JobList, states: Iterable[tuple[ListedJob, JobState]], *, as_json: bool) -> None:
    """Line by line and unstyled, since there may be 100,000."""
    width, counts = min(40, max(len(listed.id) for listed in jobs.listed)), Counter[str]()
    for listed, state in states:
        options = jobs.options(listed)
        repo = str(options.get("repo_in_image") or without_login(str(options["repo"])))
        if as_json:
            fields = json.dumps({"job": listed.id, "state": state, "repo": repo, "task": options.get("task", "")})
            sys.stdout.write(f"{',' if counts else '['}\n{fields}")
        else:
            task = one_line(
                str((listed.proposal.patch or listed.proposal.ref) if listed.proposal else options["task"]), 60
            )
            sys.stdout.write(f"{state:<7} {one_line(listed.id, 500):<{width}}  {one_line(repo, 500)}  {task}\n")
        counts[state] += 1
    print("\n]\n" if as_json else "", end="", flush=True)
    totals = ", ".join(f"{number:,} {state}" for state, number in counts.items())
    Screen(sys.stderr).line(f"{count(counts.total(), 'job')}: {totals}. Nothing was run.")

"""A batch as a page: outcomes and cost at a glance, and a table in which each job opens to its evidence.

The page carries that evidence itself, so it still reads when it is sent on alone. Its size is bounded: the totals
cover every job, but in a very large batch the rows go first to the jobs that did not pass.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from loopbox.base.errors import InputError
from loopbox.base.folders import write_whole
from loopbox.base.text import cut, one_line
from loopbox.checks.results import Proof
from loopbox.record.ledger import PATCH_FILE
from loopbox.record.published import read_published, totals_text
from loopbox.record.store import RunFolder

from .figures import total_cost
from .history import History, read_history
from .html import fragment, render
from .outcomes import RunOutcome, outcome
from .results import BatchInfo, JobResult, read_batch, read_results
from .run import REPORT, evidence, run_html
from .stats import Totals

MOST_ROWS = 5_000
MOST_OPENED = 1_000
_DIFF_LINES = 60_000


@dataclass(frozen=True)
class JobRow:
    place: int
    job: str
    run: RunFolder | None
    outcome: RunOutcome
    proof: Proof | None
    stopped_because: str
    note: str
    turns: int
    seconds: float
    cost_usd: float | None
    attempts: int
    added: int
    removed: int
    files: int
    to_review: int
    evidence: Markup | None = None
    link: str | None = None


@dataclass(frozen=True)
class Overview:
    batch: BatchInfo
    totals: Totals
    models: list[str]
    rows: list[JobRow]
    """Those that did not pass come first."""

    @property
    def not_run(self) -> int:
        return max(0, self.batch.jobs - self.totals.runs)


def write_batch_report(folder: Path) -> Path:
    path = folder / REPORT
    write_whole(path, batch_html(folder, folder).encode())
    return path


def batch_html(folder: Path, beside: Path) -> str:
    """For a file in the folder `beside`. It also brings the reports of the runs up to date, to link to them."""
    seen = overview(folder)
    lines = min(600, _DIFF_LINES // max(1, len(seen.rows[:MOST_OPENED])))
    rows = [_opened(row, lines, beside) for row in seen.rows[:MOST_OPENED]] + seen.rows[MOST_OPENED:]
    return render(
        "batch",
        name=seen.batch.file or folder.absolute().name,
        seen=seen,
        summary=seen.totals.summary(),
        cost=total_cost(seen.totals.costs),
        published=(published := list(read_published(folder).values()))[:MOST_ROWS],
        published_totals=totals_text(published),
        rows=sorted(rows, key=lambda row: row.place),
    )


def overview(folder: Path) -> Overview:
    batch, totals, models = read_batch(folder), Totals(), dict[str, None]()
    passed, others = list[JobRow](), list[JobRow]()
    for place, result in enumerate(read_results(folder)):
        totals.add(result.receipt, result.cost_usd)
        if result.receipt.model:
            models[result.receipt.model] = None
        rows = passed if result.receipt.succeeded else others
        if len(rows) < MOST_ROWS:
            rows.append(_row(place, result))
    return Overview(batch, totals, list(models), (others + passed)[:MOST_ROWS])


def _row(place: int, result: JobResult) -> JobRow:
    receipt = result.receipt
    failing = ", ".join(receipt.checks.residual_failing)
    return JobRow(
        place=place,
        job=one_line(result.job, 200),
        run=result.run,
        outcome=outcome(receipt),
        proof=receipt.checks.proof,
        stopped_because=receipt.stopped_because,
        note=cut(receipt.refusal or (failing and f"Failing: {failing}") or receipt.answer or "", 500),
        turns=receipt.turns,
        seconds=receipt.seconds,
        cost_usd=result.cost_usd,
        attempts=result.attempts,
        added=receipt.lines_added,
        removed=receipt.lines_removed,
        files=len(receipt.files_changed),
        to_review=len(receipt.review),
    )


def _opened(row: JobRow, lines: int, beside: Path) -> JobRow:
    """One damaged run must not cost the whole batch its report."""
    if not (run := row.run):
        return row
    try:
        history = read_history(run)
        row = replace(row, evidence=fragment("job", **evidence(history, lines, 30)))
    except (InputError, OSError) as error:
        return replace(row, note=str(error))
    with suppress(OSError):  # In a folder that is only readable, the page does without the link.
        row = replace(row, link=quote(os.fsencode(os.path.relpath(_fresh_report(run, history), beside))))
    return row


def _fresh_report(run: RunFolder, history: History) -> Path:
    path = run.path / REPORT
    try:
        stale = any(path.stat().st_mtime_ns <= file.stat().st_mtime_ns for file in (run.trace, run.path / PATCH_FILE))
    except FileNotFoundError:
        stale = True
    if stale:
        write_whole(path, run_html(history).encode())
    return path

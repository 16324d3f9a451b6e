"""A pull request's description.

All text from a user, a model or a box goes in code spans and fences, where a forge makes no link, image, mention or
command of it. There are no tables, since renderers disagree on a `|` in a cell's code. Nothing comes from a hidden
check but its id and its counts, and the whole stays under the 65,536 characters that GitHub takes.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopbox.base.text import count, cut, one_line, visible
from loopbox.checks.notes import Review
from loopbox.checks.results import CheckResult
from loopbox.record.published import read_published, totals_text

from .batch import overview
from .figures import dollars, duration, percent, total_cost
from .findings import Finding, counts_text, expectations, findings, headline, result_text
from .history import History
from .proof import place, proofs_text
from .run import CheckPair, check_pairs
from .side_by_side import columns

_MARKS = {"good": "✅", "bad": "❌", "warn": "⚠️", "note": "▫️"}


def run_markdown(history: History, made_in: History | None = None) -> str:
    """`made_in` is the run that the patch is from, if `history` has only checked it."""
    receipt, pairs = history.receipt, check_pairs(history)
    blocks = [f"## {headline(history)}", _bullets(map(_finding, findings(history)), 15_000)]
    if changed := expectations(history):
        blocks += ["### Changed expectations", *_expectations(changed, 12_000)]
    if history.task.strip():
        blocks += ["### Task", _fenced(history.task, 3000, wrap=True)]
    author = made_in or history
    if author.turns and author.receipt.answer:
        blocks += ["### What the model says", _fenced(author.receipt.answer, 3000, wrap=True)]
    if pairs:
        blocks += ["### Checks", _bullets(map(_check, pairs), 8000), *_failing_output(pairs)]
    if history.patch:
        files = [
            " ".join([_code(file.path), f"+{file.added:,} -{file.removed:,}", *map(_code, file.notes)])
            for file in history.diffs(0)
        ]
        blocks += ["### Changes", _bullets(files, 8000)]
    usage, origin = receipt.usage, history.ledger.origin
    facts = [
        f"loopbox run {_code(receipt.id)}",
        origin and origin.commit and f"on {_code(origin.commit[:12])}",
        history.turns and f"{count(receipt.turns, 'turn')} of {_code(receipt.model or 'a model')}",
        duration(receipt.seconds),
        usage.input_tokens and count(usage.input_tokens + usage.output_tokens, "token"),
        usage.cost_usd and dollars(usage.cost_usd),
    ]
    return _joined([*blocks, "---", " · ".join(str(fact) for fact in facts if fact)])


def batch_markdown(folder: Path) -> str:
    seen = overview(folder)
    totals, passed = seen.totals, seen.totals.outcomes["passed"]
    facts = [
        "Verdicts: " + (", ".join(f"{n:,} {verdict}" for verdict, n in totals.outcomes.most_common()) or "none"),
        *([f"Proof of those that passed: {proofs_text(totals.proofs)}"] if totals.proofs else []),
        "Exits: " + (", ".join(f"{n:,} {_code(reason)}" for reason, n in totals.exits.most_common()) or "none"),
        f"Cost: {total_cost(totals.costs)}, for {count(totals.tokens, 'token')}",
        *([f"Pull requests: {totals_text(published)}"] if (published := read_published(folder).values()) else []),
        *([f"Not run yet: {count(seen.not_run, 'job')}"] if seen.not_run else []),
        *([f"The batch stopped early: {_code(seen.batch.stopped, 500)}"] if seen.batch.stopped else []),
    ]
    blocks = [f"## {passed:,} of {count(totals.runs, 'job')} passed ({percent(passed, totals.runs)})", _bullets(facts)]
    if others := [row for row in seen.rows if row.outcome != "passed"]:
        lines = (f"{_code(row.job)}: {row.outcome}, {_code(row.stopped_because)}" for row in others)
        blocks += ["### Jobs that did not pass", _bullets(lines, total=totals.runs - passed)]
    if unproven := totals.proofs["none"]:
        jobs = (_code(row.job) for row in seen.rows if (row.outcome, row.proof) == ("passed", "none"))
        blocks += ["### Jobs that passed with no proof", _bullets(jobs, 15_000, total=unproven)]
    return _joined(blocks)


def _finding(finding: Finding) -> str:
    names = ", ".join(map(_code, finding.names)) + (f" and {finding.more:,} more" if finding.more else "")
    quote = finding.quote.strip() and f"({_code(finding.quote, 600)})"
    return " ".join(filter(None, [_MARKS[finding.tone], finding.text, names, quote]))


def _expectations(notes: list[Review], room: int) -> Iterator[str]:
    for shown, note in enumerate(notes):
        source = _fenced("\n".join(columns(note, 110, 40)), 5000)
        block = f"{_code(place(note))} ({_code(note.why, 300)})\n\n{source}"
        if (room := room - len(block) - 2) < 0:
            yield f"The receipt has {len(notes) - shown:,} more."
            return
        yield block


def _check(pair: CheckPair) -> str:
    def outcome(result: CheckResult | None) -> str:
        if not result:
            return "not run"
        counts = counts_text(result)
        return f"**{result_text(result)}**" + (f" ({counts})" if counts else "")

    name = _code(pair.id) + (" (hidden)" if pair.hidden else "")
    return f"{name}: before, {outcome(pair.before)}; on the patch, {outcome(pair.after)}"


def _failing_output(pairs: list[CheckPair]) -> Iterator[str]:
    results = [pair.after for pair in pairs if pair.after and not pair.hidden]
    for result in [result for result in results if not result.passed and result.output.strip()][:3]:
        yield f"The output of {_code(result.id)}:"
        yield _fenced(result.output, 2000)


def _bullets(items: Iterable[str], room: int = 30_000, total: int | None = None) -> str:
    every, lines = list(items), []
    for item in every:
        if (room := room - len(item) - 3) < 0:
            break
        lines.append(f"- {item}")
    left = (len(every) if total is None else total) - len(lines)
    return "\n".join(lines + ([f"- and {left:,} more"] if left else []))


def _code(text: str, limit: int = 200) -> str:
    line = _tamed(one_line(text, limit)) or " "
    ticks, gap = _ticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{gap}{line}{gap}{ticks}"


def _fenced(text: str, limit: int, *, wrap: bool = False) -> str:
    body = _tamed(cut(visible(text.replace("\r\n", "\n").strip("\n")), limit))
    if wrap:
        lines = body.split("\n")
        body = "\n".join(textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False) for line in lines)
    ticks = _ticks(body, 3)
    return f"{ticks}text\n{body}\n{ticks}"


def _tamed(text: str) -> str:
    """Some renderers stop counting backticks at 32, so no fence may need to be that long."""
    return re.sub("`{20}(?=`)", r"\g<0> ", text)


def _ticks(text: str, least: int) -> str:
    """More backticks than any run of them in `text`."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"

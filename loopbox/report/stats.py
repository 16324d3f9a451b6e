"""What finished runs say about the next ones: who passes, at what price, and what goes wrong most."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from loopbox.agent.events import Called, Returned
from loopbox.agent.messages import Call
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.checks.results import Proof
from loopbox.record.events import Entry, Started
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder, all_runs, runs_folder

from .outcomes import OUTCOMES, outcome
from .results import JobResult, is_batch, read_results

_COMMONEST = 10


@dataclass
class Totals:
    """Over some runs. It keeps a few numbers of each, and no text."""

    outcomes: Counter[str] = field(default_factory=Counter)
    proofs: Counter[Proof] = field(default_factory=Counter)
    """Of those that passed."""
    exits: Counter[str] = field(default_factory=Counter)
    turns: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    costs: list[float | None] = field(default_factory=list)
    tokens: int = 0

    @property
    def runs(self) -> int:
        return len(self.turns)

    def add(self, receipt: Receipt, cost: float | None) -> None:
        self.outcomes[outcome(receipt)] += 1
        if receipt.succeeded and receipt.checks.proof:
            self.proofs[receipt.checks.proof] += 1
        self.exits[receipt.stopped_because] += 1
        self.turns.append(receipt.turns)
        self.seconds.append(receipt.seconds)
        self.costs.append(cost if receipt.turns else cost or 0)
        self.tokens += receipt.usage.input_tokens + receipt.usage.output_tokens

    def summary(self) -> dict[str, Any]:
        passed = self.outcomes["passed"]
        cost = None if None in self.costs else round(sum(cost or 0 for cost in self.costs), 8)
        return {
            "runs": self.runs,
            **{name: self.outcomes[name] for name in OUTCOMES},
            "pass_rate": passed / self.runs if self.runs else None,
            "median_turns": median(self.turns) if self.runs else None,
            "median_seconds": round(median(self.seconds), 2) if self.runs else None,
            "tokens": self.tokens,
            "cost_usd": cost,
            "cost_per_pass_usd": round(cost / passed, 8) if cost is not None and passed else None,
        }


def stats_of(folders: Sequence[Path], warn: Callable[[str], None]) -> dict[str, Any]:
    """Each folder is a batch's, a run's, or holds runs. With none, the user's own runs. Two batches are compared."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}. Give a batch's --out folder, or none for your own runs.")
    stats = _gather(folders or [runs_folder()], warn)
    if len(folders) == 2 and all(map(is_batch, folders)):
        stats["comparison"] = _compare(*folders)
    return stats


def _gather(folders: Iterable[Path], warn: Callable[[str], None]) -> dict[str, Any]:
    """A run counts once, and only if it has ended."""
    every, models = Totals(), defaultdict[str, Totals](Totals)
    errors, checks, seen = Counter[tuple[str, str]](), Counter[str](), set[str]()
    for result in (result for folder in folders for result in _results(folder, warn)):
        receipt = result.receipt
        if receipt.id and receipt.id in seen:
            continue
        seen.add(receipt.id)
        for totals in (every, models[receipt.model or "(none)"]):
            totals.add(receipt, result.cost_usd)
        checks.update(receipt.checks.residual_failing)
        # A batch's results list no steps, so only the trace can tell.
        if result.run and (not receipt.steps or not all(step.ok for step in receipt.steps)):
            try:
                errors.update(_tool_errors(result.run))
            except InputError as error:
                warn(str(error))
    ranked = sorted(models.items(), key=lambda item: (-item[1].runs, item[0]))
    return {
        **every.summary(),
        "models": [{"model": name, **totals.summary()} for name, totals in ranked],
        "exits": dict(every.exits.most_common()),
        "tool_errors": [{"tool": t, "error": e, "count": n} for (t, e), n in errors.most_common(_COMMONEST)],
        "failing_checks": [{"check": name, "count": n} for name, n in checks.most_common(_COMMONEST)],
    }


def _compare(first: Path, second: Path) -> dict[str, Any]:
    """Two batches, over the jobs that both have a result for."""
    sides = [{result.job: _side(result) for result in read_results(folder)} for folder in (first, second)]
    a, b = sides
    jobs = [{"job": job, "first": a[job], "second": b[job]} for job in a if job in b]
    passes = Counter(tuple(side[job]["outcome"] == "passed" for side in sides) for job in a if job in b)
    gained, lost = passes[False, True], passes[True, False]
    return {
        "both_passed": passes[True, True],
        "neither_passed": passes[False, False],
        "gained": gained,
        "lost": lost,
        "p_value": sign_test(gained, lost),
        "only_in_first": [job for job in a if job not in b],
        "only_in_second": [job for job in b if job not in a],
        "jobs": jobs,
    }


def sign_test(gained: int, lost: int) -> float:
    """How often chance alone would split the changed jobs at least this unevenly (McNemar's exact test)."""
    total = gained + lost
    whole = math.lgamma(total + 1) - total * math.log(2)
    tail = sum(math.exp(whole - math.lgamma(k + 1) - math.lgamma(total - k + 1)) for k in range(min(gained, lost) + 1))
    return min(1.0, float(f"{2 * tail:.6g}"))


def _side(result: JobResult) -> dict[str, Any]:
    fields = result.receipt.model_dump(include={"verdict", "stopped_because", "turns"})
    return {**fields, "outcome": outcome(result.receipt), "cost_usd": result.cost_usd}


def _results(folder: Path, warn: Callable[[str], None]) -> Iterator[JobResult]:
    if is_batch(folder):
        yield from read_results(folder)
        return
    for run in [RunFolder(folder)] if RunFolder(folder).trace.is_file() else all_runs(folder):
        try:
            match next(run.entries(), None) if run.finished else None:
                # A patch that was only verified, or was finished by hand, says nothing about a model.
                case Entry(event=Started(kind="run" | "chat", ancestors=ancestors)) if not ancestors:
                    receipt = run.receipt()
                    yield JobResult(receipt.id, receipt, run, 1, receipt.usage.cost_usd)
        except InputError as error:
            warn(str(error))


def _tool_errors(run: RunFolder) -> Iterator[tuple[str, str]]:
    call = None
    for entry in run.entries():
        match entry.event:
            case Called(_, started):
                call = started
            case Returned(_, result):
                if call and not result.ok:
                    yield one_line(call.tool, 30), _error_label(call, result.text)
                call = None


def _error_label(call: Call, text: str) -> str:
    """For a person to read: the first sentence, without the path and the numbers that would make each one unique."""
    if isinstance(path := call.args.get("path"), str) and path:
        text = re.sub(rf"(?<!\w){re.escape(path[:1000])}(?=:| is )", "PATH", text[:2000])
    return one_line(re.sub(r"\d[\d,]*", "N", re.split(r"\n|\. ", text.strip(), maxsplit=1)[0]), 90).rstrip(".")

"""The jobs of a batch that fell short, by their cause. One remedy then serves a whole group."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from loopbox.agent.stops import FINISHED, INFRASTRUCTURE
from loopbox.base.text import one_line
from loopbox.record.receipt import Receipt

from .findings import STOPS
from .results import JobResult

_LOOK = "Read the example, then mend the task or the checks, or try --escalate."
_REMEDIES = {
    "max_turns": "Raise --max-turns.",
    "budget": "Raise the budget.",
    "max_seconds": "Raise --max-seconds.",
    "max_iters": "Raise --max-iters.",
    "interrupted": "Run the batch again.",
    **dict.fromkeys(INFRASTRUCTURE, "Mend that, then run the batch again."),
    "tool_error": "Correct the command, name its exit code in --generate-ok, or try a stronger model.",
}
_PARTICULAR = re.compile(r"\S*[/\d]\S*|`[^`]*`|'[^']*'|\([^()]*\)")


@dataclass
class Cause:
    what: str
    """In loopbox's words. The two below are a user's, a model's or a box's."""
    job: str
    detail: str
    remedy: str
    jobs: int = 0


def causes_of(results: Iterable[JobResult]) -> list[Cause]:
    """The commonest first."""
    found: dict[tuple[str, str], Cause] = {}
    for result in results:
        if (receipt := result.receipt).exit_status:
            key, cause = _cause(result.job, receipt)
            found.setdefault((cause.what, key), cause).jobs += 1
    return sorted(found.values(), key=lambda cause: -cause.jobs)


def _cause(job: str, receipt: Receipt) -> tuple[str, Cause]:
    reason, checks = receipt.stopped_because, receipt.checks
    if reason in (*FINISHED, "stalled") and checks.residual_failing:
        whys = {check.id: check.why for check in (*checks.before, *checks.after)}
        detail = "; ".join(f"{name}: {whys.get(name) or 'failed'}" for name in checks.residual_failing)
        what = "The checks fail" if receipt.files_changed else "Nothing was changed, and the checks fail"
        return str(checks.residual_failing), Cause(what, job, one_line(detail, 300), checks.advice or _LOOK)
    said = one_line(receipt.refusal or "", 300)
    key = _PARTICULAR.sub("", said.partition(". ")[0]) if reason in (*INFRASTRUCTURE, "tool_error") else ""
    return key, Cause(STOPS.get(reason, "The patch fails"), job, said, _REMEDIES.get(reason, _LOOK))

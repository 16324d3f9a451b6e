"""The jobs of a batch that fell short, by their cause. One remedy then serves a whole group."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from loopbox.agent.messages import ToolResult
from loopbox.agent.stops import FINISHED, INFRASTRUCTURE
from loopbox.base.errors import InputError
from loopbox.base.text import one_line

from .findings import STOPS
from .results import JobResult

_REMEDIES = {
    "max_turns": "Raise --max-turns.",
    "budget": "Raise the budget that the example names.",
    "max_seconds": "Raise --max-seconds.",
    "max_iters": "Raise --max-iters.",
    "interrupted": "Run the batch again.",
    **dict.fromkeys(INFRASTRUCTURE, "Mend that, then run the batch again."),
    "tool_error": "Try a stronger model, or another --tool-format.",
}
_HEADINGS = re.compile(r"(?m)^--- std(out|err) ---$")
_PARTICULAR = re.compile(r"\S*[/\d]\S*|`[^`]*`|'[^']*'|\([^()]*\)")


@dataclass
class CauseGroup:
    what: str
    """In loopbox's words. The three below may be a user's, a model's or a box's."""
    job: str
    detail: str
    remedy: str
    has_run: bool
    jobs: int = 0


def causes_of(results: Iterable[JobResult]) -> list[CauseGroup]:
    """The commonest first."""
    found: dict[tuple[str, str, str], CauseGroup] = {}
    for result in results:
        if result.receipt.exit_status:
            key, what, detail, remedy = _cause(result)
            first = CauseGroup(what, result.job, one_line(detail, 300), remedy, result.run is not None)
            found.setdefault((what, key, _PARTICULAR.sub("", remedy)), first).jobs += 1
    return sorted(found.values(), key=lambda cause: -cause.jobs)


def _cause(result: JobResult) -> tuple[str, str, str, str]:
    """What sets it apart from others of its kind, the kind, the particulars and the remedy."""
    receipt = result.receipt
    reason, checks, said = receipt.stopped_because, receipt.checks, receipt.refusal or ""
    by_command = receipt.model == "generate"
    mend = "the patch" if receipt.judged else "the command" if by_command else "the task"
    has_model = not (receipt.judged or by_command)
    look = f"Read the example, then mend {mend} or the checks{', or try --escalate' * has_model}."
    # A command that has run once has done all that it can, however many fresh starts it gets.
    at_its_end = reason in (*FINISHED, "stalled") or (by_command and reason in ("max_iters", "tool_error"))
    if by_command and at_its_end and (failure := _failed_command(result)):
        could_run = (failure.exit_code or 0) < 126
        remedy = "Correct it" + ", or name the exit code in --generate-ok if it means success" * could_run + "."
        return str(failure.exit_code), "The --generate command failed", _HEADINGS.sub("", failure.text), remedy
    if at_its_end and checks.residual_failing:
        whys = {check.id: check.why for check in (*checks.before, *checks.after)}
        detail = "; ".join(f"{name}: {whys.get(name) or 'failed'}" for name in checks.residual_failing)
        what = "The checks fail" if receipt.files_changed else "Nothing was changed, and the checks fail"
        return str(checks.residual_failing), what, detail, checks.advice or look
    key = _PARTICULAR.sub("", one_line(said, 300).partition(". ")[0]) if reason in INFRASTRUCTURE else ""
    what = STOPS.get(reason, "The patch fails") if receipt.id else "The job could not start"
    return key, what, said, _REMEDIES.get(reason, look)


def _failed_command(result: JobResult) -> ToolResult | None:
    """It is read from the trace, since a receipt with a failing check does not mention it."""
    with suppress(InputError, OSError):
        if result.run:
            ledger = result.run.ledger()
            fine = (None, *(ledger.started.job.get("generate_ok") or (0,)))
            results = (message for message in ledger.transcript.messages if isinstance(message, ToolResult))
            return next((one for one in results if one.exit_code not in fine), None)
    return None

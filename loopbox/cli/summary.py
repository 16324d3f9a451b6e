"""A receipt in a few lines: the verdict, the evidence, the size of the diff, and what to type next."""

import shlex
import textwrap

from loopbox.base.text import count, cut, one_line, some
from loopbox.checks.notes import gravest
from loopbox.record.receipt import Receipt, beyond_caches
from loopbox.record.store import runs_folder

from .screen import VERDICT_STYLES, Screen


def summarise(screen: Screen, receipt: Receipt) -> None:
    checks, usage = receipt.checks, receipt.usage
    cost = f", ${usage.cost_usd:.4f}" if usage.cost_usd else ""
    tokens = f", {usage.input_tokens + usage.output_tokens:,} tokens{cost}" if usage.input_tokens else ""
    turns = f"{count(receipt.turns, 'turn')}, " if receipt.turns else ""
    how = f"  {receipt.stopped_because} after {turns}{receipt.seconds:.1f} s{tokens}"
    screen.line()
    screen.line((receipt.verdict, VERDICT_STYLES[receipt.verdict]), how)
    if words := (receipt.refusal or receipt.answer or "").strip():
        screen.line(textwrap.indent(cut(words, 4000), "  "))
    reasons = {check.id: check.why for check in checks.after if check.why}
    for check in checks.residual_failing[:10]:
        _row(screen, "failing", one_line(f"{check}: {reasons[check]}" if check in reasons else check, 300))
    if checks.advice and checks.advice not in words:
        _row(screen, "advice", checks.advice)
    if receipt.verdict == "passed":
        fixed = f"; fixed {some(checks.tests_fixed)}" if checks.tests_fixed else ""
        _row(screen, "evidence", ("per-test results" if checks.evidence == "tests" else "exit codes only") + fixed)
    if receipt.files_changed:
        size = f"{count(len(receipt.files_changed), 'file')}, +{receipt.lines_added} -{receipt.lines_removed}"
        _row(screen, "patch", f"{size}: {some(receipt.files_changed)}")
    if left_out := beyond_caches(receipt.left_out):
        _row(screen, "left out", some(left_out))
    if receipt.withheld:
        _row(screen, "withheld", some(receipt.withheld))
    notes, more = gravest(receipt.review, 10)
    for note in notes:
        _row(screen, "review", one_line(f"{note.path}: {note.why}", 300), "yellow")
    if more:
        _row(screen, "review", f"and {more} more in the receipt", "yellow")
    _row(screen, "next", "   ".join(f"loopbox {verb} {_name(receipt)}" for verb in _next(receipt)), "bold")


def _next(receipt: Receipt) -> list[str]:
    diff = ["diff"] if receipt.files_changed else []
    if receipt.refusal and receipt.verdict != "passed" and receipt.task and receipt.stopped_because != "setup_failed":
        return [*diff, "resume"]
    return [*diff, "apply"] if diff and (receipt.verdict == "passed" or receipt.exit_status == 0) else ["show"]


def _name(receipt: Receipt) -> str:
    return receipt.id if receipt.dir == runs_folder() / receipt.id else shlex.quote(str(receipt.dir))


def _row(screen: Screen, label: str, text: str, style: str = "") -> None:
    screen.line((f"  {label:<9} ", "dim"), (text, style))

"""A receipt in a few lines: the verdict, the proof, what to look at, the tests, the diff, and what to type next."""

import re
import shlex
import shutil
import textwrap

from loopbox.base.errors import InputError
from loopbox.base.text import count, cut, one_line, some
from loopbox.checks.notes import gravest
from loopbox.ops.handover import holds_on
from loopbox.record.receipt import UNCOMMITTED, Receipt, beyond_caches
from loopbox.record.store import RunFolder, runs_folder
from loopbox.report.proof import NO_OWN_TEST_RAN, case_classes, place, proof_line
from loopbox.report.side_by_side import columns

from .screen import TONE_STYLES, VERDICT_STYLES, Screen

_INDENT = 12


def summarise(screen: Screen, receipt: Receipt) -> None:
    screen.line()
    _verdict(screen, receipt)
    if receipt.files_changed and (proof := proof_line(receipt.checks)):
        _row(screen, "proof", proof[0], TONE_STYLES[proof[1]])
    _review(screen, receipt)
    _tests(screen, receipt)
    _files(screen, receipt)
    # Without a model the words are loopbox's own, and add nothing to a pass.
    if (words := (receipt.answer or "").strip()) and (receipt.turns or receipt.verdict != "passed"):
        _row(screen, "answer" if receipt.turns else "details", cut(words, 4000))
    _row(screen, "next", "   ".join(f"loopbox {verb} {_name(receipt)}" for verb in _next(receipt)), "bold")


def _verdict(screen: Screen, receipt: Receipt) -> None:
    checks, usage = receipt.checks, receipt.usage
    cost = f", ${usage.cost_usd:.4f}" if usage.cost_usd else ""
    tokens = f", {usage.input_tokens + usage.output_tokens:,} tokens{cost}" if usage.input_tokens else ""
    turns = f"{count(receipt.turns, 'turn')}, " if receipt.turns else ""
    how = f"  {receipt.stopped_because} after {turns}{receipt.seconds:.1f} s{tokens}"
    screen.line((receipt.verdict, VERDICT_STYLES[receipt.verdict]), how)
    if refusal := (receipt.refusal or "").strip():
        screen.line(textwrap.indent(cut(refusal, 4000), "  "))
    reasons = {check.id: check.why for check in checks.after if check.why}
    for check in checks.residual_failing[:10]:
        _row(screen, "failing", one_line(f"{check}: {reasons[check]}" if check in reasons else check, 300))
    if checks.advice and checks.advice not in refusal:
        _row(screen, "advice", checks.advice)


def _review(screen: Screen, receipt: Receipt) -> None:
    notes, more = gravest(receipt.review, 10)
    width = shutil.get_terminal_size((120, 0)).columns - _INDENT
    for note in notes:
        _row(screen, "review", one_line(f"{place(note)}: {note.why}", 300), "yellow")
        for line in columns(note, width, 12):
            _row(screen, "", line)
    if more:
        _row(screen, "review", f"and {more} more in the receipt", "yellow")


def _tests(screen: Screen, receipt: Receipt) -> None:
    checks = receipt.checks
    for one in case_classes(checks):
        _row(screen, one.label, f"{count(len(one.ids), 'test')}: {some(one.ids)}")
    if checks.own_tests_ran is False:
        _row(screen, "not run", NO_OWN_TEST_RAN, "yellow")
    if receipt.verdict == "passed" and checks.evidence != "tests":
        _row(screen, "evidence", "exit codes only")
    if checks.accepted:
        _row(screen, "accepted", ", ".join(checks.accepted))


def _files(screen: Screen, receipt: Receipt) -> None:
    if receipt.files_changed:
        size = f"{count(len(receipt.files_changed), 'file')}, +{receipt.lines_added} -{receipt.lines_removed}"
        _row(screen, "patch", f"{size}: {some(receipt.files_changed)}")
    if receipt.uncommitted:
        way_out = "" if receipt.judged == UNCOMMITTED else " (--ref HEAD leaves it out)"
        _row(screen, "baseline", f"held uncommitted work{way_out}: {some(receipt.uncommitted)}")
    if left_out := beyond_caches(receipt.left_out):
        _row(screen, "left out", some(left_out))
    if receipt.withheld:
        _row(screen, "withheld", some(receipt.withheld))


def _next(receipt: Receipt) -> list[str]:
    diff = ["diff"] if receipt.files_changed else []
    if receipt.refusal and receipt.verdict != "passed" and receipt.task and receipt.stopped_because != "setup_failed":
        return [*diff, "resume"]
    if diff and receipt.judged != UNCOMMITTED and (receipt.verdict == "passed" or receipt.exit_status == 0):
        return [*diff, "apply" if _would_apply(receipt) else "show"]
    return ["show"]


def _would_apply(receipt: Receipt) -> bool:
    if receipt.dir is None:
        return False
    run = RunFolder(receipt.dir)
    try:
        return not holds_on(run.ledger(), run.patch())
    except InputError:  # As `apply` would say, its trace is damaged.
        return False


def _name(receipt: Receipt) -> str:
    return receipt.id if receipt.dir == runs_folder() / receipt.id else shlex.quote(str(receipt.dir))


def _row(screen: Screen, label: str, text: str, style: str = "") -> None:
    screen.line((f"  {label:<9} ", "dim"), (re.sub(r"\n(?=.)", "\n" + " " * _INDENT, text), style))

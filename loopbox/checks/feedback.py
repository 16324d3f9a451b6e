"""Results in words: for the model, and as a signature that tells one way of failing from another."""

import hashlib
import re
from collections.abc import Sequence

from loopbox.base.text import cut, one_line

from .compare import own_faults
from .results import CheckResult

LIMIT = 7_500
_MOST_SHOWN = 8

_NOISE = re.compile(
    r"0x[0-9a-fA-F]+|\b[0-9a-fA-F]{8}[0-9a-fA-F-]*\b"  # addresses, hashes, long numbers
    r"|\d{4}-\d\d-\d\d|\d+:\d\d(:\d\d)?([.,]\d+)?|\b\d+(\.\d+)?\s*([nµum]?s|secs?|seconds?|min|minutes?)\b"
    r"|\b\d+m[\d.]+s|(?i:(duration|time|elapsed|took|seed|pid|process|port|line)\w*\W{1,3})[\d.]+"
    r"|/tmp/[^\s'\"]*|\btmp[\w.]{6,}|\bgw\d+|\[ *\d+%\]|(?<=[a-z]):\d+(:\d+)?"
    r"|(?<![^ ])[.FEsxX]+ *(?=\[ *\d+%\]|$)|[=_-]{3,}"
)
_CUT = re.compile(r"^.*\n\[\.\.\. .* cut \.\.\.\]\n.*$", re.MULTILINE)
_ERROR_LINE = re.compile(r"^E {2,}|Error\b|Exception\b|^\s*(expected|actual|got|want)\b")


def for_model(heading: str, results: Sequence[CheckResult], commands: Sequence[str]) -> str:
    """`commands` goes with `results`. A hidden check shows its id and counts, and never its command or output."""
    failed = [(result, command) for result, command in zip(results, commands, strict=False) if not result.passed]
    shown, rest = failed[:_MOST_SHOWN], failed[_MOST_SHOWN:]
    more = one_line("These fail too: " + ", ".join(result.id for result, _ in rest), 1000) if rest else ""
    room = (LIMIT - len(heading) - len(more) - 2) // max(1, len(shown)) - 2
    blocks = [_block(result, command, room) for result, command in shown]
    return cut("\n\n".join(filter(None, [heading, *blocks, more])), LIMIT)


def details(results: Sequence[CheckResult]) -> str:
    """For whoever judges another's patch: what the failing checks printed, without the words meant for its author."""
    printed = [result for result in results if result.output or result.hidden]
    return for_model("", printed, [result.id for result in printed])


def _block(result: CheckResult, command: str, room: int) -> str:
    if result.hidden:
        tests = result.tests
        counts = f" {tests.total('passed')} passed, {tests.total('failed')} failed." if tests else ""
        return f"Hidden check `{result.id}` failed: {result.why}.{counts} Its tests and output are not shown."
    head = f"Check `{result.id}` failed: {result.why}."
    if command and command != result.id:
        head += f"\n$ {one_line(command, 300)}"
    head = cut(head, max(room // 2, 0))
    return f"{head}\n{cut(result.output, max(room - len(head) - 1, 0))}".rstrip()


def signature(results: Sequence[CheckResult]) -> str:
    """Leaves out timings, addresses, temporary names, line numbers and order."""
    parts = []
    for result in results:
        if not result.passed:
            faults = own_faults(result.tests)
            lines = _CUT.sub("", result.output).split("\n")
            # Test runners quote source and locals, which change with every edit.
            lines = [line for line in lines if _ERROR_LINE.search(line)] if faults else lines
            steady = sorted({" ".join(_NOISE.sub("", line).split()) for line in lines} - {""})
            parts.append((result.id, result.why, sorted(fault.test for fault in faults), steady))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16] if parts else ""

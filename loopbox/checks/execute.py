"""Run one check in an open box, and say whether it passed.

The exit code comes from the engine. Secrets are masked before anything is cut.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

from loopbox.base.deadline import Deadline
from loopbox.base.text import cut, encodable, one_line, readable
from loopbox.sandbox.box import Box, Output, Result
from loopbox.workspaces.patch import listed

from .counting import count_tests
from .results import Cause, CheckResult, Mask
from .runners.base import Asked, BadReport, Report
from .spec import Check
from .stale import Stale, stale_loads
from .watchers import Watchers

_Failure = tuple[Cause, str]

OUTPUT_LIMIT = 8_000
_MOST_SCANNED = 4 * 1024**2
"""Of each stream, the bytes from its start that are searched for what a runner printed. Its end is searched too."""
_SHELL = 'command -v bash >/dev/null 2>&1 && exec bash -c "$1"; exec sh -c "$1"'


def run_check(
    box: Box,
    check: Check,
    mask: Mask,
    deadline: Deadline,
    *,
    count: bool = True,
    asked: Asked | None = None,
    is_own: Callable[[str], bool] = lambda path: False,
) -> CheckResult:
    """Judges the check by itself. What its tests show is for `rules`. `is_own` knows the project's files."""
    asked = asked or Asked()
    # Where the check expects its runner to fail, failing tests say nothing.
    watchers = Watchers(box, check, asked, deadline, count=count and check.expect_rc == 0)
    watchers.backdate_reports()
    streams = _Streams(check.stdout_contains or "")
    argv = ["sh", "-c", _SHELL, "sh", check.cmd] if isinstance(check.cmd, str) else check.cmd
    result = box.execute(watchers.around(argv), timeout=check.timeout, deadline=deadline, sink=streams.feed)
    printed = streams.text(result)
    try:
        reports = watchers.read(printed if result.exit_code else "")
        problem = next((report.problem for report in reports.values() if report.problem), None)
    except BadReport as error:
        reports, problem = {}, str(error)
    tests = count_tests(reports, mask)

    failures = [failure] if (failure := _failure(check, result)) else []
    # `--accept old-failures` may excuse the exit code of failing tests, so nothing may hide behind that.
    if not failure or (tests and failure[0] == "exit_code"):
        if not streams.found:
            quoted = "" if check.hidden else f" {one_line(mask(check.stdout_contains or ''))!r}"
            failures.append(("wrong_output", f"its output lacks the expected text{quoted}"))
        if problem:
            failures.append(("bad_report", problem))
    stale = stale_loads(asked.changed, [load for report in reports.values() for load in report.loads], is_own)
    failures += _staleness(stale, mask, hidden=check.hidden)
    # The output of a failing test may well quote another runner.
    if not (result.timed_out or (tests and result.exit_code)) and (runner := watchers.missed(reports, printed)):
        failures.append(("uncounted", f"it ran tests ({runner}) that could not be counted"))
    return CheckResult(
        id=mask(check.id),
        passed=not failures,
        exit_code=result.exit_code,
        output=_output(result, mask),
        seconds=round(result.seconds, 3),
        why="; ".join(why for _, why in failures) or None,
        causes=tuple(cause for cause, _ in failures),
        hidden=check.hidden,
        tests=tests,
        kept_going=any(report.kept_going for report in reports.values()),
        ran=_lines_run(reports.values()) if asked.lines else None,
    )


def _staleness(stale: Sequence[Stale], mask: Mask, *, hidden: bool) -> Iterator[_Failure]:
    for built in (False, True):
        if found := [one for one in stale if one.built == built]:
            what = "a build from before the patch" if built else "a copy"
            place = "" if hidden else f" ({one_line(mask(found[0].place), 200)})"  # The box wrote it.
            why = encodable(f"it loaded {what}{place}, and not the patch's {listed(mask(one.path) for one in found)}")
            yield "stale_build" if built else "stale_copy", why


def _lines_run(reports: Collection[Report]) -> dict[str, frozenset[int] | None] | None:
    if not (seeing := [report for report in reports if report.saw_lines]):
        return None
    ran = {path: frozenset(lines) for report in seeing for path, lines in report.ran.items()}
    return ran | {path: None for report in seeing for path in report.blind}


def _failure(check: Check, result: Result) -> _Failure | None:
    if result.timed_out:
        return "timed_out", f"it timed out after {check.timeout:g} s"
    if result.out_of_memory:
        return "out_of_memory", "it ran out of memory"
    if result.exit_code == check.expect_rc:
        return None
    if result.exit_code == 127:
        return "not_found", "its program was not found (exit code 127)"
    return "exit_code", f"exit code {result.exit_code}" + (f", not {check.expect_rc}" if check.expect_rc else "")


class _Streams:
    """Keeps the start of both streams, and looks for a text in all of stdout, whichever line ends either has."""

    def __init__(self, wanted: str) -> None:
        self._starts = {"stdout": bytearray(), "stderr": bytearray()}
        self._wanted = wanted.encode().replace(b"\r", b"")
        self._carried = b""
        self.found = not self._wanted

    def feed(self, stream: str, data: bytes) -> None:
        if len(self._starts[stream]) < _MOST_SCANNED:
            self._starts[stream] += data
        if stream == "stdout" and not self.found:
            window = self._carried + data.replace(b"\r", b"")
            self.found = self._wanted in window
            self._carried = window[-len(self._wanted) :]

    def text(self, result: Result) -> str:
        """Only whole lines of a stream that was cut, since a part of one could read as something else."""
        parts: list[bytes | bytearray] = []
        for start, output in zip(self._starts.values(), (result.stdout, result.stderr), strict=True):
            whole = len(start) < _MOST_SCANNED
            parts += [start] if whole else [start.rpartition(b"\n")[0], output.tail.partition(b"\n")[2]]
        return readable(b"\n".join(parts))


def _output(result: Result, mask: Mask) -> str:
    out, err = _text(result.stdout, mask), _text(result.stderr, mask)
    if not out or not err:
        return cut(out or err, OUTPUT_LIMIT)
    divider = "\n--- stderr ---\n"
    room = OUTPUT_LIMIT - len(divider)
    err = cut(err, max(room // 2, room - len(out)))
    return cut(out, room - len(err)) + divider + err


def _text(output: Output, mask: Mask) -> str:
    def clean(data: bytes) -> str:
        return mask(readable(mask(data.decode(errors="replace"))))

    if output.whole:
        return clean(output.head + output.tail).strip("\n")
    # The box already cut the middle out, perhaps through a secret, so the text next to that cut goes too.
    head, tail = clean(output.head), clean(output.tail)
    keep = min(OUTPUT_LIMIT // 2 - 50, len(head) // 2, len(tail) // 2)
    missing = max(0, output.size - 2 * keep)
    return f"{head[:keep]}\n[... about {missing:,} bytes cut ...]\n{tail[len(tail) - keep :]}".strip("\n")

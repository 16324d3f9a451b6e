"""Run one check in an open box, and read back what it reported.

The exit code comes from the engine. Secrets are masked before anything is cut.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import chain

from loopbox.base.deadline import Deadline
from loopbox.base.text import cut, encodable, one_line, readable
from loopbox.sandbox.box import Box, Output, Result
from loopbox.workspaces.patch import listed
from loopbox.workspaces.store.objects import folders_of

from .counting import count_tests
from .results import Cause, CheckResult, Mask
from .runners import all_runners
from .runners.base import FOLDER, Asked, Report, TestRunner, box_script
from .spec import Check
from .stale import Stale, stale_loads

_Failure = tuple[Cause, str]

OUTPUT_LIMIT = 8_000
REPORTS_LIMIT = 64 * 1024**2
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
    runners = [runner for runner in all_runners() if not runner.counts or (count and check.expect_rc == 0)]
    watches = {runner: watch for runner in runners if (watch := runner.watch(check, asked))}
    files = {path: text for watch in watches.values() for path, text in watch.files.items()}
    globs = [word for runner, watch in watches.items() for glob in watch.reports for word in (runner.name, glob)]
    if globs:
        box.execute(_script("reports.sh", "age", check.cwd, FOLDER, "", *globs), timeout=60, deadline=deadline)

    search = _Search(check.stdout_contains or "")
    argv = ["sh", "-c", _SHELL, "sh", check.cmd] if isinstance(check.cmd, str) else list(check.cmd)
    subfolders = " ".join(f"{FOLDER}/{folder}" for folder in sorted(folders_of(files)))
    result = box.execute(
        _script("run.sh", FOLDER, check.cwd, subfolders, *chain(*files.items()), "--", *argv),
        timeout=check.timeout,
        deadline=deadline,
        sink=search.feed,
    )
    reports, problem = _read_reports(box, check, list(watches), globs, deadline) if watches else ({}, None)
    said = readable(b"\n".join(part for one in (result.stdout, result.stderr) for part in (one.head, one.tail)))
    for runner in watches:
        if (
            runner.unbuilt
            and runner.name in reports
            and result.exit_code
            and "LOOPBOX_COUNT_TESTS" not in check.command
        ):
            reports[runner.name].note_unbuilt(runner.unbuilt.findall(said))
    tests = count_tests(reports, mask)

    failure = _failure(check, result)
    if not failure and not search.found:
        quoted = "" if check.hidden else f" {one_line(mask(search.text))!r}"
        failure = "wrong_output", f"its output lacks the expected text{quoted}"
    if not failure and problem:
        failure = "bad_report", problem
    stale = stale_loads(asked.changed, [load for report in reports.values() for load in report.loads], is_own)
    failures = [*([failure] if failure else []), *_staleness(stale, mask, hidden=check.hidden)]
    if reports and not (
        (tests and result.exit_code) or check.junit or result.timed_out or "LOOPBOX_COUNT_TESTS" in check.command
    ):
        # The output of a failing test may well quote another runner.
        silent = [runner for runner in watches if runner.name in reports and not reports[runner.name].started]
        unwatched = [runner.name for runner in silent if runner.summary and runner.summary.search(said)]
        failures += [("uncounted", f"its tests ({name}) could not be counted") for name in unwatched[:1]]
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
        ran=_ran(reports.values()) if asked.lines else None,
    )


def _staleness(stale: Sequence[Stale], mask: Mask, *, hidden: bool) -> list[_Failure]:
    failures: list[_Failure] = []
    for built in (False, True):
        if found := [one for one in stale if one.built == built]:
            what = "a build from before the patch" if built else "a copy"
            place = "" if hidden else f" ({one_line(mask(found[0].place), 200)})"  # The box wrote it.
            why = encodable(f"it loaded {what}{place}, and not the patch's {listed(mask(one.path) for one in found)}")
            failures.append(("stale_build" if built else "stale_copy", why))
    return failures


def _ran(reports: Collection[Report]) -> dict[str, frozenset[int] | None] | None:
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


class _Search:
    """Looks for a text in all of stdout as it streams by, whichever line ends either has."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._wanted = text.encode().replace(b"\r", b"")
        self._carried = b""
        self.found = not self._wanted

    def feed(self, stream: str, data: bytes) -> None:
        if stream == "stdout" and not self.found:
            window = self._carried + data.replace(b"\r", b"")
            self.found = self._wanted in window
            self._carried = window[-len(self._wanted) :]


def _read_reports(
    box: Box, check: Check, runners: Sequence[TestRunner], globs: Sequence[str], deadline: Deadline
) -> tuple[dict[str, Report], str | None]:
    """Each runner's, and what is wrong with them, if anything."""
    data = bytearray()

    def keep(stream: str, chunk: bytes) -> None:
        if stream == "stdout" and len(data) <= REPORTS_LIMIT:
            data.extend(chunk)

    mark = secrets.token_hex(16)
    argv = _script("reports.sh", "read", check.cwd, FOLDER, mark, *globs)
    result = box.execute(argv, timeout=60, deadline=deadline, sink=keep)
    if len(data) > REPORTS_LIMIT:
        return {}, f"its test reports are larger than {REPORTS_LIMIT // 1024**2} MB"
    if result.exit_code or result.timed_out:
        return {}, "its test reports could not be read"

    files: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for part in bytes(data).split(mark.encode())[1:]:
        name, _, content = part.partition(b"\n")
        files[name].append(content)
    wanted = [runner for runner in runners if b"off" not in files or not runner.summary]
    reports = {runner.name: runner.read(check, files[runner.name.encode()]) for runner in wanted}
    return reports, next((report.problem for report in reports.values() if report.problem), None)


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


def _script(name: str, *arguments: str) -> list[str]:
    return ["sh", "-c", re.sub(r"(?m)^ *#.*\n", "", box_script(name)), "sh", *arguments]

"""Run one check in an open box, and read back what it reported.

The exit code comes from the engine. Secrets are masked before anything is cut.
"""

import re
import secrets
from collections.abc import Callable, Sequence
from functools import cache
from importlib import resources

from loopbox.base.deadline import Deadline
from loopbox.base.text import cut, one_line, readable
from loopbox.sandbox.box import Box, Output, Result

from .counting import Tally
from .junit import BadReport
from .results import CheckResult, Tests
from .spec import Check

Mask = Callable[[str], str]

OUTPUT_LIMIT = 8_000
REPORTS_LIMIT = 64 * 1024**2
_FOLDER = "/tmp/.loopbox-check"
_SHELL = 'command -v bash >/dev/null 2>&1 && exec bash -c "$1"; exec sh -c "$1"'
_PTH = (
    f"import os, sys; sys.path.append('{_FOLDER}/python'); "
    f"os.path.exists('{_FOLDER}/python/loopbox_count.py') and __import__('loopbox_count'); sys.path.pop()\n"
)


def run_check(box: Box, check: Check, mask: Mask, deadline: Deadline, *, count: bool = True) -> CheckResult:
    """Judges the check by itself. How its tests compare with an earlier run is for `compare`."""
    # Where the check expects its runner to fail, failing tests say nothing.
    count = count and check.expect_rc == 0
    globs = _junit_globs(check.junit) if count and check.junit else []
    if globs:
        box.execute(_script("reports.sh", "age", check.cwd, *globs), timeout=60, deadline=deadline)

    search = _Search(check.stdout_contains or "")
    argv = ["sh", "-c", _SHELL, "sh", check.cmd] if isinstance(check.cmd, str) else list(check.cmd)
    counter = ["yes", *_counter_files()] if count else ["no"]
    result = box.execute(
        _script("run.sh", _FOLDER, check.cwd, *counter, "--", *argv),
        timeout=check.timeout,
        deadline=deadline,
        sink=search.feed,
    )
    tests, report_fault = _read_reports(box, check, globs, mask, deadline) if count else (None, None)

    why = _why(check, result)
    if not why and not search.found:
        why = "its output lacks the expected text" + ("" if check.hidden else f" {one_line(mask(search.text))!r}")
    why = why or report_fault
    return CheckResult(
        id=mask(check.id),
        passed=why is None,
        exit_code=result.exit_code,
        output=_output(result, mask),
        seconds=round(result.seconds, 3),
        why=why,
        hidden=check.hidden,
        tests=tests,
    )


def _why(check: Check, result: Result) -> str | None:
    if result.timed_out:
        return f"it timed out after {check.timeout:g} s"
    if result.out_of_memory:
        return "it ran out of memory"
    if result.exit_code == check.expect_rc:
        return None
    if result.exit_code == 127:
        return "its program was not found (exit code 127)"
    return f"exit code {result.exit_code}" + (f", not {check.expect_rc}" if check.expect_rc else "")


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
    box: Box, check: Check, globs: Sequence[str], mask: Mask, deadline: Deadline
) -> tuple[Tests | None, str | None]:
    data = bytearray()

    def keep(stream: str, chunk: bytes) -> None:
        if stream == "stdout" and len(data) <= REPORTS_LIMIT:
            data.extend(chunk)

    mark = secrets.token_hex(16)
    argv = _script("reports.sh", "read", check.cwd, _FOLDER, mark, *globs)
    result = box.execute(argv, timeout=60, deadline=deadline, sink=keep)
    if len(data) > REPORTS_LIMIT:
        return None, f"its test reports are larger than {REPORTS_LIMIT // 1024**2} MB"
    if result.exit_code or result.timed_out:
        return None, "its test reports could not be read"

    tally = Tally(mask)
    parts = bytes(data).split(mark.encode())[1:]
    fault = None
    if globs and not any(part.startswith(b"J") for part in parts):
        fault = "it wrote no JUnit report" + ("" if check.hidden else f" at {check.junit}")
    for part in parts:
        try:
            if part.startswith(b"J"):
                tally.add_junit(part[1:])
            else:
                tally.add_report(part[1:])
        except BadReport as error:
            fault = f"its JUnit report is not usable: {error}"
    return tally.tests(), fault


def _junit_globs(junit: str) -> list[str]:
    """The shell has no `**`, and cannot tell beforehand whether the path will be a file or a folder."""
    pattern = junit.rstrip("/").replace("[", "[[]")
    if "**/" in pattern:
        return [pattern.replace("**/", "*/" * depth, 1) for depth in range(8)]
    return [pattern, *(f"{pattern}/{'*/' * depth}*.xml" for depth in range(3))]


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
    return ["sh", "-c", re.sub(r"(?m)^ *#.*\n", "", _inbox(name)), "sh", *arguments]


def _counter_files() -> list[str]:
    modules = ("sitecustomize.py", "loopbox_count.py", "loopbox_pytest.py", "loopbox_unittest.py")
    files = {f"python/{name}": _inbox(name) for name in modules} | {"shim.sh": _inbox("shim.sh"), "loopbox.pth": _PTH}
    return [word for pair in files.items() for word in pair]


@cache
def _inbox(name: str) -> str:
    return (resources.files(__package__) / "inbox" / name).read_text(encoding="utf-8")

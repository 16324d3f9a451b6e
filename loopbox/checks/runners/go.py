"""`go test`. Each package's test program is watched, so the command may be `gotestsum`, or have `-json`."""

import re
from collections.abc import Sequence

from loopbox.checks.results import State
from loopbox.checks.spec import Check

from .base import Asked, Case, Report, TestRunner, Watch, box_script, standing_in, summaries

_EVENT = re.compile(r"(?m)=== RUN +(\S+)$|--- (PASS|FAIL|SKIP): (\S+) \(-?[\d.]+s\)$")
_END = re.compile(r"(?m)(PASS|FAIL)$")
_SUMMARY = re.compile(r"(?m)^(ok  |FAIL)\t\S+\t([\d.]+s|\(cached\))")
_STATES: dict[str, State] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


def _watch(check: Check, asked: Asked) -> Watch | None:
    names = sorted({re.sub(r"\W", ".", function.rpartition("::")[2]) for function in asked.only})
    files = {name: box_script(name) for name in ("go_exec.sh", "tee.sh")}
    return standing_in(check, "go", "go.sh", {**files, "go-only": f"^({'|'.join(names)})$\n" if names else "\n"})


def _read(check: Check, reports: Sequence[bytes]) -> Report:
    """One report for each test program. That of one which only lists or fuzzes is empty."""
    outputs = [data.decode(errors="replace").replace("\x16", "") for data in reports if data]
    report = Report(started=bool(outputs), runs=len(reports) + len(summaries(_SUMMARY, "\n".join(outputs))))
    for output in outputs:
        package, stops, text = [*output.split("\n", 2), "", ""][:3]
        states: dict[str, State] = {}
        last = 0
        for event in _EVENT.finditer(text):
            last = event.end()
            if event[1]:
                states.setdefault(event[1], "crashed")
            elif event[3] in states and states[event[3]] != "failed":  # With -count, one failure is enough.
                states[event[3]] = _STATES[event[2]]
        ending = _END.search(text, last)
        declined = not states and text.endswith("\nexit code 0\n")  # as a TestMain may, for a whole package
        if not (ending or declined) or "\npanic: " in text[last:] or (stops and "failed" in states.values()):
            report.cut_short.add(package)
        for name, state in states.items():
            # If the program's last word is PASS, any failure was only text that some test printed.
            if not (ending and ending[1] == "PASS" and state in ("failed", "crashed")):
                report.cases.append(Case(f"{package}::{name}", f"{package}::{name.partition('/')[0]}", state))
    return report


RUNNER = TestRunner(
    name="go",
    watch=_watch,
    read=_read,
    summary=_SUMMARY,
    # Of a package with no tests, an older Go gives only the compiler's errors.
    unbuilt=re.compile(r"(?m)^(?:FAIL\t(?=\S+ \[(?:build|setup) failed\])|# (?=.*\n\S+\.go:[\d:]+ (?!warning)))(\S+)"),
)

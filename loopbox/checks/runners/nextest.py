"""`cargo nextest run`, which is asked for libtest's JSON."""

import re
from collections.abc import Sequence

from loopbox.checks.results import State
from loopbox.checks.spec import Check

from . import cargo
from .base import Case, Report, TestRunner
from .records import records_in

_STATES: dict[str, State] = {"started": "crashed", "ok": "passed", "failed": "failed", "ignored": "skipped"}


def _read(check: Check, reports: Sequence[bytes]) -> Report:
    report = Report(runs=len(reports))
    for data in reports:
        states: dict[str, State] = {}
        unended = 0
        for record in records_in(data):
            match record:
                case {"type": "suite", "event": "started", "test_count": int(number)}:
                    report.started, unended = True, unended + number
                case {"type": "test", "event": str(event), "name": str(name)} if event in _STATES:
                    states[_function(name)] = _STATES[event]
        report.cases += [Case(name, name, state) for name, state in states.items()]
        report.cut_short |= {"nextest"} if "failed" in states.values() and len(states) < unended else set()
    return report


def _function(name: str) -> str:
    """From `PACKAGE::PROGRAM$TEST#TRY`."""
    place, _, test = re.sub(r"#\d+$", "", name).partition("$")
    package, _, program = place.partition("::")
    return f"{place if program != package.replace('-', '_') else program}::{test}"


RUNNER = TestRunner(
    name="nextest",
    watch=cargo.watch,
    read=_read,
    summary=re.compile(r"(?m)^ +Summary \[ *[\d.]+s\] +[\d/]+ tests? run"),
)

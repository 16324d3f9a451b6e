"""Vitest, which is asked for its JSON report. That has the shape of Jest's."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from loopbox.checks.results import State, file_of
from loopbox.checks.spec import Check

from .base import Case, Report, TestRunner
from .node_watcher import in_every_node

_STATES: dict[str, State] = {"passed": "passed", "failed": "failed"}


def _read(check: Check, reports: Sequence[bytes]) -> Report:
    report = Report(runs=sum(data.startswith(b"{") for data in reports))
    workspace = next((os.fsdecode(data).strip() for data in reports if data.startswith(b"/")), "")
    for data in reports:
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            report.cases += [case for file in json.loads(data)["testResults"] for case in _cases(file, workspace)]
            report.started = True
    report.judges.update(file_of(case.function) for case in report.cases)
    return report


def _cases(file: Any, workspace: str) -> list[Case]:
    path, cases, times = str(file["name"]).removeprefix(f"{workspace}/"), [], Counter[str]()
    for test in file["assertionResults"]:
        function = f"{path}::{' > '.join(filter(None, [*test['ancestorTitles'], test['title']]))}"
        times[function] += 1
        again = f"[{times[function]}]" if times[function] > 1 else ""
        cases.append(Case(function + again, function, _STATES.get(test["status"], "skipped")))
    if file["status"] == "failed" and all(case.outcome != "failed" for case in cases):
        cases.append(Case(path, path, "not_loaded"))
    return cases


RUNNER = TestRunner(
    name="vitest",
    watch=lambda check, asked: in_every_node(check, "on_load/vitest.cjs", "node_vitest.cjs"),
    read=_read,
    summary=re.compile(r"(?m)^ +Tests  .*\(\d+\)$"),
)

"""From the cases that the runners report to the results that are stored and compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import get_args

from loopbox.base.text import cut, visible

from .results import Cases, Mask, State, Tests, Trace, file_of
from .runners.base import Case, Report

_RANK = {outcome: rank for rank, outcome in enumerate((*get_args(State), "not_loaded"))}
_MOST_COMPLAINTS = 500
_VOLATILE = re.compile(r"\b0x[0-9a-f]{8,}|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|/tmp/[\w./-]+")
"""What differs in a case's id from one run to the next."""


def count_tests(reports: Mapping[str, Report], mask: Mask) -> Tests | None:
    """`reports` are by the runner's name. None if no runner started."""
    started = {name: report for name, report in reports.items() if report.started}
    if not started:
        return None

    def clean(name: str) -> str:
        return visible(cut(mask(name), 1000)).replace("\n", " ")

    def in_order(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(map(clean, set(names))))

    records: defaultdict[str, list[Case]] = defaultdict(list)
    for name, report in started.items():
        for case in report.cases:
            if case.written_by == name or case.written_by not in started:
                records[case.function].append(case)

    functions, broken, stacks = {}, set(), {}
    for function in sorted(records):
        cases = {case.id: case for case in records[function]}
        cases |= {case.id: case for case in sorted(records[function], key=lambda case: _RANK[case.outcome])}
        states: dict[str, State] = {}
        times = Counter[str]()
        for case in cases.values():
            if case.outcome == "not_loaded":
                broken.add(case.id)
                continue
            rest = clean(_VOLATILE.sub("…", case.id.removeprefix(function)))
            times[rest] += 1
            rest += f" #{times[rest]}" if times[rest] > 1 else ""
            states[rest] = case.outcome
            if case.stack:
                stacks[clean(function) + rest] = tuple(map(clean, case.stack[:12]))
        if states:
            skipped_by = in_order(file for case in records[function] for file in case.skipped_by)
            lacks = in_order(name for case in records[function] for name in case.lacks)
            functions[clean(function)] = Cases.of(states, skipped_by, lacks[:20])

    loaded = {module for report in started.values() for module in report.loaded}
    return Tests(
        functions=functions,
        uncollected=in_order(broken),
        cut_short=in_order(name for report in started.values() for name in report.cut_short),
        empty=in_order(loaded - broken - {file_of(name) for name in records}),
        judges=in_order(file for report in started.values() for file in report.judges),
        inline=in_order(file for report in started.values() for file in report.inline),
        stacks=stacks,
        skips=in_order(text for report in started.values() for text in report.skips)[:_MOST_COMPLAINTS],
        errors=in_order(text for report in started.values() for text in report.errors)[:_MOST_COMPLAINTS],
        traces={
            clean(name): _masked(trace, mask) for report in started.values() for name, trace in report.traces.items()
        },
        written_at={clean(name): clean(cases[0].written_at) for name, cases in records.items() if cases[0].written_at},
    )


def _masked(trace: Trace, mask: Mask) -> Trace:
    """The box cut the error short, perhaps through a secret, so its end goes too. Escapes would hide one."""
    values = {name: mask(value) for name, value in trace.values.items() if "\\" not in value}
    return trace.model_copy(update={"error": visible(mask(trace.error)[:600]), "values": values})

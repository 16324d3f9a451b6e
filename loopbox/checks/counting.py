"""From the cases that the runners report to the counts that are stored and compared."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import get_args

from loopbox.base.text import cut, visible

from .results import Cases, Mask, Tests
from .runners.base import Case, Outcome, Report

_RANK = {outcome: rank for rank, outcome in enumerate(get_args(Outcome))}


def count_tests(reports: Mapping[str, Report], mask: Mask) -> Tests | None:
    """`reports` are by the runner's name. None if no runner started."""
    started = {name: report for name, report in reports.items() if report.started}
    if not started:
        return None

    def clean(name: str) -> str:
        return visible(cut(mask(name), 1000)).replace("\n", " ")

    def in_order(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(map(clean, set(names))))

    cases: dict[str, Case] = {}
    skipped_by: defaultdict[str, set[str]] = defaultdict(set)
    for name, report in started.items():
        for case in report.cases:
            if case.written_by == name or case.written_by not in started:
                cases[case.id] = max(cases.get(case.id, case), case, key=lambda case: _RANK[case.outcome])
                skipped_by[case.function] |= case.skipped_by
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    broken = {case.id for case in cases.values() if case.outcome == "not_loaded"}
    for case in cases.values():
        if case.id not in broken:
            counts[case.function][case.outcome] += 1

    loaded = {module for report in started.values() for module in report.loaded}
    return Tests(
        functions={
            clean(name): Cases(**counts[name], skipped_by=in_order(skipped_by[name])) for name in sorted(counts)
        },
        uncollected=in_order(broken),
        empty=in_order(loaded - broken - {name.partition("::")[0] for name in counts}),
        judges=in_order(file for report in started.values() for file in report.judges),
    )

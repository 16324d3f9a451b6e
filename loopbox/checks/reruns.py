"""Running tests again, in the same box, before they are credited or blamed.

A test that fails at random half of the time looks fixed in one comparison of four. After these reruns it does so in
about three of a thousand.
"""

import time
from collections.abc import Callable, Collection, Sequence

from .results import OUTCOME, Cases, CheckResult, Tests

Doubted = Callable[[int, Tests], Collection[str]]
"""Given a check's number and its tests: the functions to run again."""
Rerun = Callable[[tuple[str, ...], float], Tests | None]
"""Runs the check again for at most so many seconds: just these functions or, given none, all of it."""

_ROUNDS_IF_FAILED, _ROUNDS_IF_PASSED, _WHOLE_ROUNDS = 3, 4, 2
_LEAST_BUDGET = 20
_MOST_CHARACTERS = 40_000
"""Of the names, which travel in a command line."""


def nothing(number: int, tests: Tests) -> list[str]:
    """For a run that gives no verdict."""
    return []


def failing(number: int, tests: Tests) -> list[str]:
    """On the baseline, those that a patch could be credited with."""
    return list(tests.failing)


def unlike(*others: Sequence[CheckResult]) -> Doubted:
    """Those that ran, and ended as in none of the other runs."""

    def doubted(number: int, tests: Tests) -> list[str]:
        known = [(run[number].tests or Tests()).functions for run in others]
        ran = {name: cases for name, cases in tests.functions.items() if cases.passed or cases.failed}
        names = [name for name, cases in ran.items() if not any(_alike(run.get(name), cases) for run in known)]
        return sorted(names, key=lambda name: (not ran[name].failed, name not in known[0]))

    return doubted


def _alike(known: Cases | None, cases: Cases) -> bool:
    return known is not None and not known.unrun and (known.failed, _failing(known)) == (cases.failed, _failing(cases))


def fails_only_by_chance(before: Sequence[CheckResult], results: Sequence[CheckResult], *, old_failures: bool) -> bool:
    """Whether some test fails that may not, and every such test is flaky."""
    found = False
    for old, new in zip(before, results, strict=True):
        was, now = old.tests or Tests(), new.tests or Tests()
        failed = now.failing
        blamed = {name for name in failed if not (old_failures and _alike(was.functions.get(name), failed[name]))}
        if not (new.passed or failed) or blamed.difference(was.flaky, now.flaky):
            return False
        found |= bool(blamed)
    return found


def with_flaky_of(earlier: Sequence[CheckResult], results: Sequence[CheckResult]) -> list[CheckResult]:
    return [
        _updated(new, flaky=tuple(sorted({*old.tests.flaky, *new.tests.flaky}))) if old.tests and new.tests else new
        for old, new in zip(earlier, results, strict=True)
    ]


def _updated(result: CheckResult, **changes: object) -> CheckResult:
    return result.model_copy(update={"tests": result.tests and result.tests.model_copy(update=changes)})


def confirmed(result: CheckResult, functions: Collection[str], rerun: Rerun) -> CheckResult:
    """`result`, with those of `functions` marked as flaky that do not end the same way every time."""
    tests = result.tests
    if tests is None:
        return result
    first, size = {}, 0
    for name in functions:
        size += len(name) + 4
        if size < _MOST_CHARACTERS and "hung" not in tests.functions[name].states.values():
            first[name] = tests.functions[name]
    if not first:
        return result
    budget = _Budget(max(_LEAST_BUDGET, result.seconds), rerun)
    rounds = _ROUNDS_IF_FAILED if all(cases.failed for cases in first.values()) else _ROUNDS_IF_PASSED
    alone = budget.run(tuple(first), rounds)
    same = {name: _agreement(first[name], name, alone) for name in first}
    flaky = {name for name, answers in same.items() if len(set(answers)) > 1}
    # One that always ends otherwise when it is alone may depend on the others, and so be steady among them.
    if dependent := [name for name, answers in same.items() if answers and not any(answers)]:
        whole = budget.run((), _WHOLE_ROUNDS, result.seconds)
        flaky |= {name for name in dependent if not all(_agreement(first[name], name, whole))}
    # Ids that differ between runs of the same code cannot be compared with those of other code.
    nameless = {
        name: cases.model_copy(update={"by_id": {}})
        for name, cases in first.items()
        if any(name in run.functions and _other_ids(cases, run.functions[name]) for run in alone)
    }
    return _updated(result, flaky=tuple(sorted(flaky)), functions=tests.functions | nameless)


class _Budget:
    def __init__(self, seconds: float, rerun: Rerun) -> None:
        self._end, self._rerun = time.monotonic() + seconds, rerun

    def run(self, only: tuple[str, ...], rounds: int, expected: float = 0) -> list[Tests]:
        """As many of the rounds as fit."""
        runs: list[Tests] = []
        while len(runs) < rounds and (left := self._end - time.monotonic()) > expected:
            if not (tests := self._rerun(only, left)):
                break
            runs.append(tests)
            expected = left - (self._end - time.monotonic())
        return runs


def _agreement(first: Cases, name: str, runs: list[Tests]) -> list[bool]:
    """For each run that took the function to its end, whether the same cases failed."""
    again = [run.functions[name] for run in runs if name in run.functions and not run.functions[name].unrun]
    return [
        first.failed == cases.failed and (_other_ids(first, cases) or _failing(first) == _failing(cases))
        for cases in again
    ]


def _failing(cases: Cases) -> set[str]:
    return {rest for rest, state in cases.states.items() if OUTCOME[state] == "failed"}


def _other_ids(first: Cases, again: Cases) -> bool:
    return bool(first.by_id.keys() - again.states.keys()) and len(first.states) == len(again.states)

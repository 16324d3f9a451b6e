"""Can the checks be trusted? Run them several times on the baseline, each time in a new box, and compare."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError

from .checker import Checker
from .results import ANY_MODULE, CheckResult


class ProbedCheck(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    passed: int
    failed: int
    """In how many runs."""
    flipping_tests: tuple[str, ...]
    failing_tests: tuple[str, ...]
    """Those that failed in every run that reached them."""
    why: str | None
    """Why it failed, the last time it did."""

    @property
    def steady(self) -> bool:
        return not (self.passed and self.failed) and not self.flipping_tests


class Probe(BaseModel):
    model_config = ConfigDict(frozen=True)

    runs: int
    deterministic: bool
    fails: bool
    """Whether any check ever failed. If none does, the checks cannot show that a patch fixed anything."""
    flipping_checks: tuple[str, ...]
    flipping_tests: tuple[str, ...]
    evidence: Literal["tests", "exit_code"]
    checks: tuple[ProbedCheck, ...]
    advice: str | None = None


def probe(checker: Checker, times: int, deadline: Deadline) -> Probe:
    if times < 2:
        raise InputError("A probe compares runs, so it needs at least 2.")
    runs = [checker.before(deadline) for _ in range(times)]
    checks = tuple(_compare(results) for results in zip(*(run.results for run in runs), strict=True))
    return Probe(
        runs=times,
        deterministic=all(check.steady for check in checks),
        fails=any(check.failed for check in checks),
        flipping_checks=tuple(check.id for check in checks if check.passed and check.failed),
        flipping_tests=tuple(dict.fromkeys(name for check in checks for name in check.flipping_tests)),
        evidence="tests" if any(run.evidence == "tests" for run in runs) else "exit_code",
        checks=checks,
        advice=next((run.advice for run in runs if run.advice), None),
    )


def _compare(results: Sequence[CheckResult]) -> ProbedCheck:
    counted = [result.tests for result in results if result.tests]
    # A run that stopped before a test, as `pytest -x` does, says nothing about it.
    outcomes: dict[str, set[tuple[int, int, int]]] = {}
    failing: dict[str, None] = {}
    for tests in counted:
        failing |= dict.fromkeys(module.removeprefix(ANY_MODULE) for module in tests.uncollected)
        failing |= dict.fromkeys(tests.failing)
        for name, cases in tests.functions.items():
            if not cases.unrun:
                outcomes.setdefault(name, set()).add((cases.passed, cases.failed, cases.skipped))
    flipping = {name for name, seen in outcomes.items() if len(seen) > 1}
    for tests in counted:
        flipping |= set(tests.flaky)
        flipping |= {name for name in tests.uncollected if not all(name in other.uncollected for other in counted)}
    flipping = {name.removeprefix(ANY_MODULE) for name in flipping}
    return ProbedCheck(
        id=results[0].id,
        passed=sum(result.passed for result in results),
        failed=sum(not result.passed for result in results),
        flipping_tests=tuple(sorted(flipping)),
        failing_tests=tuple(name for name in failing if name not in flipping),
        why=next((result.why for result in reversed(results) if result.why), None),
    )

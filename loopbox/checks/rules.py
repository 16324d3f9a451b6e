"""The verdict on a patch, as a pure function of what the checks gave. It returns data, which `wording` puts in words.

A patch passes if it touches no protected path, every check passes on it with no test lost, and, where it touches a
judge, the same holds with the judges as they were. The patch itself is never trimmed.
"""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass

from . import compare
from .compare import Fault
from .results import CheckResult, Verdict


@dataclass(frozen=True)
class Runs:
    """Each holds one result for each check, in their order."""

    before: Sequence[CheckResult] = ()
    """The old code under the old judges."""
    patched: Sequence[CheckResult] = ()
    """The new code under the patch's judges."""
    old_judges: Sequence[CheckResult] = ()
    """The new code under the old judges, if `needs_old_judges`."""


@dataclass(frozen=True)
class Paths:
    """What the rules know of the files."""

    changed: frozenset[str]
    judges: frozenset[str] = frozenset()
    """The changed files that judge, and are not unprotected."""
    baseline: Container[str] = ()
    protect: Container[str] = ()
    unprotect: Container[str] = ()
    hidden: tuple[str, ...] = ()
    """Where hidden tests are put."""


@dataclass(frozen=True)
class Graded:
    """A check's result, and what is wrong with its tests."""

    result: CheckResult
    faults: tuple[Fault, ...] = ()

    @property
    def passed(self) -> bool:
        return self.result.passed and not self.faults


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    checks: tuple[Graded, ...] = ()
    under_old_judges: bool = False
    """`checks` are those of the run with the old judges, because that is where the patch fails."""
    protected: tuple[str, ...] = ()
    """The protected paths that the patch touches."""
    to_unprotect: frozenset[str] = frozenset()
    """The paths that the user would have to free, if the task calls for what the patch did to them."""
    excused: frozenset[str] = frozenset()
    """Tests that were lost from paths which the user has freed."""


def judge_baseline(results: Sequence[CheckResult]) -> Ruling:
    checks = tuple(Graded(result, _own_faults(result)) for result in results)
    return Ruling("unchecked" if not checks else "unchanged" if _all_pass(checks) else "failed", checks)


def needs_old_judges(patched: Sequence[CheckResult], paths: Paths) -> bool:
    """A patch that plainly fails is not worth a second run."""
    return bool(paths.judges and patched and _all_pass(patched))


def judge(runs: Runs, paths: Paths) -> Ruling:
    """With no results in `runs`, only the protected paths are judged."""
    losses = _Losses(paths)
    if needs_old_judges(runs.patched, paths):
        old = losses.grade(runs.old_judges, runs.before)
        under_old_judges = not _all_pass(old)
        # The patch's own tests are graded either way, so that the paths to free are complete.
        patched = losses.grade(runs.patched, runs.before, *([] if under_old_judges else [runs.old_judges]))
        checks = old if under_old_judges else patched
    else:
        checks, under_old_judges = losses.grade(runs.patched, runs.before), False

    protected = tuple(sorted(path for path in paths.changed if path in paths.protect))
    verdict: Verdict = "failed" if protected or not _all_pass(checks) else "passed" if checks else "unchecked"
    to_unprotect = frozenset(losses.to_unprotect | (paths.judges if under_old_judges else set()))
    return Ruling(verdict, checks, under_old_judges, protected, to_unprotect, frozenset(losses.excused))


def _all_pass(checks: Collection[Graded] | Collection[CheckResult]) -> bool:
    return all(check.passed for check in checks)


def _own_faults(result: CheckResult) -> tuple[Fault, ...]:
    """When a check fails by itself, tests that were not reached are no news."""
    return tuple(fault for fault in compare.own_faults(result.tests) if result.passed or fault.kind != "left_early")


class _Losses:
    """Holds results against earlier ones, and notes what `--unprotect` did or would excuse."""

    def __init__(self, paths: Paths) -> None:
        self.to_unprotect: set[str] = set()
        self.excused: set[str] = set()
        self._paths = paths
        self._freed = {path for path in paths.changed if path in paths.unprotect}
        self._code = paths.changed - self._freed - paths.judges

    def grade(self, results: Sequence[CheckResult], *earlier: Sequence[CheckResult]) -> tuple[Graded, ...]:
        return tuple(self._grade(result, olds) for result, *olds in zip(results, *earlier, strict=True))

    def _grade(self, result: CheckResult, earlier: Sequence[CheckResult]) -> Graded:
        faults = _own_faults(result)
        if faults or not result.passed:
            return Graded(result, faults)
        lost = {
            fault.test: fault
            for old in earlier
            for fault in compare.regressions(old.tests, result.tests, old.passed, self._code)
        }
        return Graded(result, tuple(fault for fault in lost.values() if not self._excuses(fault, result)))

    def _excuses(self, fault: Fault, result: CheckResult) -> bool:
        paths = self._paths
        cases = result.tests.functions.get(fault.test) if result.tests else None
        by_code = cases is not None and not self._code.isdisjoint(cases.skipped_by)
        if not fault.test or by_code or any(f"{fault.file}/".startswith(f"{place}/") for place in paths.hidden):
            return False
        if fault.file in paths.baseline or fault.file in paths.changed:
            files, excused = frozenset([fault.file]), fault.file in paths.unprotect
        elif result.hidden:
            return False
        else:  # The runner names no file, so any of the patch's may be the one.
            files, excused = paths.judges or paths.changed, bool(self._freed and not paths.judges)
        if excused:
            self.excused.add(fault.test)
        else:
            self.to_unprotect |= files
        return excused

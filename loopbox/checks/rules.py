"""The verdict on a patch, as a pure function of what the checks gave. It returns data, which `wording` puts in words.

A patch passes if it touches no protected path, every check passes on it with no test lost, and, where it touches a
judge, the same holds with the judges as they were. `classes` has the rules for single tests, and what `--accept` eases.
"""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import get_args

from loopbox.settings.values import Acceptable, OfTests

from . import compare
from .classes import Classes, classify
from .compare import UNREACHED, Fault
from .edits import Edits
from .matrix import RunMatrix
from .results import Cases, CheckResult, Proof, Tests, Verdict

_KINDS: tuple[Acceptable, ...] = get_args(OfTests)
_FAILING = ("test_failed", "hung", "crashed", "not_loaded")
_FAILING_OR_EDITED = (*_FAILING, "loosened", "fitted")
_SIGNALLED = 126
"""From this exit code up, the runner did not end by itself."""


@dataclass(frozen=True)
class Runs:
    """Each holds one result for each check, in their order, or none if that run was not made."""

    before: Sequence[CheckResult] = ()
    """The old code under the old judges."""
    patched: Sequence[CheckResult] = ()
    """The new code under the patch's judges."""
    old_judges: Sequence[CheckResult] = ()
    """The new code under the old judges."""
    old_code: Sequence[CheckResult] = ()
    """The old code under the patch's judges."""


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
    edits: Edits = field(default_factory=Edits)
    inline: frozenset[str] = frozenset()
    """Of the judges, those that are code too, with tests inside."""
    only_support: bool = False
    """All that it changes, beside judges, is data or helpers that only tests use."""


@dataclass(frozen=True)
class Graded:
    """A check's result, and what is wrong with its tests."""

    result: CheckResult
    faults: tuple[Fault, ...] = ()
    excused_exit: bool = False
    """Its exit code is down to failures that the user accepts."""

    @property
    def passed(self) -> bool:
        return (self.result.passed or self.excused_exit) and not self.faults


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    checks: tuple[Graded, ...] = ()
    classes: tuple[Classes, ...] = ()
    """For each check."""
    proof: Proof = "none"
    lacks_proof: bool = False
    """It fails for that alone."""
    lacks_packages: bool = False
    """The same: its checks pass, but did not have the packages that it asks for."""
    own_tests_ran: bool | None = None
    under_old_judges: bool = False
    """`checks` are those of the run with the old judges, because that is where the patch fails."""
    protected: tuple[str, ...] = ()
    """The protected paths that the patch touches."""
    to_accept: tuple[Acceptable, ...] = ()
    """What the user would have to accept for it to pass, if that would do."""
    to_unprotect: frozenset[str] = frozenset()
    """The paths that the user would have to free, if the task calls for what the patch did to them."""
    excused: frozenset[str] = frozenset()
    """Tests that were lost from paths which the user has freed."""


def judge_baseline(results: Sequence[CheckResult]) -> Ruling:
    checks = tuple(Graded(result, _worth_naming(result, compare.own_faults(result.tests))) for result in results)
    return Ruling("unchecked" if not checks else "unchanged" if _all_pass(checks) else "failed", checks)


def judge(runs: Runs, paths: Paths, accept: Collection[Acceptable] = (), *, require_proof: bool = False) -> Ruling:
    """With no results in `runs`, only the protected paths are judged."""
    ruling = _Rules(runs, paths, accept).ruling()
    if ruling.verdict == "passed" and require_proof and ruling.proof == "none":
        return replace(ruling, verdict="failed", lacks_proof=True)
    if ruling.verdict != "failed":
        return ruling
    return replace(ruling, to_accept=_to_accept(runs, paths, accept, require_proof) if runs.patched else ())


def on_old_packages(ruling: Ruling, accept: Collection[Acceptable]) -> Ruling:
    """For a patch that cannot be judged without the packages that it asks for."""
    if ruling.verdict != "passed" or "new-dependencies" in accept:
        return ruling
    return replace(ruling, verdict="failed", lacks_packages=True)


def _to_accept(runs: Runs, paths: Paths, accept: Collection[Acceptable], require_proof: bool) -> tuple[Acceptable, ...]:
    """The fewest kinds of `--accept` under which a failed patch would pass, as far as its runs can tell."""
    if any(result.hidden and not result.passed for result in runs.patched):
        return ()  # A hidden test that fails is the task itself.
    optimistic = "old-failures" not in accept
    if optimistic and any(map(_stopped_short, runs.patched)):
        paths = replace(paths, judges=frozenset())  # The run with the old judges was not made, so it cannot object.
    wider = (kinds for size in (1, 2) for kinds in combinations(_KINDS, size) if set(kinds) > set(_KINDS) & set(accept))
    for kinds in wider:
        eased = _Rules(runs, paths, kinds, optimistic=optimistic).ruling()
        if eased.verdict == "passed" and not (require_proof and eased.proof == "none"):
            return kinds
    return ()


def may_pass(before: Sequence[CheckResult], patched: Sequence[CheckResult]) -> bool:
    """Whether the runs with the old judges and the old code are worth making: all that fails may be an old failure."""
    for old, new in zip(before, patched, strict=True):
        was, now = (len(compare.own_faults(result.tests)) for result in (old, new))
        if now > was or _stopped_short(new) or not (new.passed or (now and new.causes == ("exit_code",))):
            return False
    return True


def _stopped_short(result: CheckResult) -> bool:
    """As pytest does after `-x`, or when a module cannot be loaded."""
    tests = result.tests
    if not tests or result.passed or result.kept_going:
        return False
    return bool(tests.total("unrun") or tests.cut_short or (tests.uncollected and not tests.total("passed")))


def _all_pass(checks: Collection[Graded]) -> bool:
    return all(check.passed for check in checks)


def _worth_naming(result: CheckResult, faults: Sequence[Fault], excused_exit: bool = False) -> tuple[Fault, ...]:
    """When a check fails by itself, tests that were lost or not reached are no news."""
    failing = tuple(fault for fault in faults if fault.kind in _FAILING_OR_EDITED)
    if failing or not (result.passed or excused_exit):
        return failing
    return tuple(fault for fault in faults if fault.kind in UNREACHED) or tuple(faults)


class _Rules:
    def __init__(self, runs: Runs, paths: Paths, accept: Collection[Acceptable], *, optimistic: bool = False) -> None:
        """`optimistic` assumes that a runner which stopped at old failures would find no more. Only for advice."""
        self._runs, self._paths, self._accept, self._optimistic = runs, paths, accept, optimistic
        self._freed = {path for path in paths.changed if path in paths.unprotect}
        self._code = (paths.changed - self._freed - paths.judges) | paths.inline
        self._to_unprotect: set[str] = set()
        self._excused: set[str] = set()

    def ruling(self) -> Ruling:
        runs, paths = self._runs, self._paths
        matrices = [self._matrix(number) for number in range(len(runs.patched))]
        classes = [classify(matrix, self._accept, self._code, self._freed) for matrix in matrices]
        patched = [self._grade(now, c.faults, n) for n, (now, c) in enumerate(zip(runs.patched, classes, strict=True))]
        old = [self._grade(now, classes[n].old_faults, n) for n, now in enumerate(runs.old_judges)]
        fails_itself = any(
            not check.passed and (not check.faults or check.faults[0].kind in _FAILING) for check in patched
        )
        under_old_judges = not _all_pass(old) and not fails_itself
        checks = old if under_old_judges else patched
        unjudged = bool(paths.judges and not runs.old_judges)
        skips = any(fault.kind == "skipped" for one in classes for fault in (*one.faults, *one.old_faults))
        if unjudged or skips or paths.only_support:  # A test may then pass with nothing fixed, so none is credited.
            classes = [replace(one, fixed=[], proving=[], proving_a_name=[]) for one in classes]

        protected = tuple(sorted(path for path in paths.changed if path in paths.protect))
        passes = _all_pass(checks) and not (unjudged and checks)
        verdict: Verdict = "failed" if protected or not passes else "passed" if checks else "unchecked"
        return Ruling(
            verdict=verdict,
            checks=tuple(checks),
            classes=tuple(classes),
            proof=self._proof(classes, passes),
            own_tests_ran=_own_tests_ran(matrices),
            under_old_judges=under_old_judges,
            protected=protected,
            to_unprotect=frozenset(self._to_unprotect | (paths.judges if under_old_judges else set())),
            excused=frozenset(self._excused),
        )

    def _matrix(self, number: int) -> RunMatrix:
        runs = self._runs
        old_tests, old_code = (
            run[number].tests or Tests() if run else None for run in (runs.old_judges, runs.old_code)
        )
        before, patched = (run[number].tests or Tests() for run in (runs.before, runs.patched))
        return RunMatrix(before, patched, old_tests, old_code, self._paths.edits)

    def _grade(self, result: CheckResult, faults: Sequence[Fault], number: int) -> Graded:
        before = self._runs.before[number]
        complete = before.passed and not compare.own_faults(before.tests)
        faults = [*faults, *compare.whole_losses(before.tests, result.tests, complete)]
        failures = [fault for fault in compare.own_faults(result.tests) if fault.kind in _FAILING]
        stopped_by_them = bool(failures) and result.causes == ("exit_code",) and not result.kept_going
        if optimistic := self._optimistic and stopped_by_them:
            faults = [fault for fault in faults if fault.kind != "left_early"]
        excused_exit = stopped_by_them and (optimistic or result.lone) and 0 < (result.exit_code or 0) < _SIGNALLED
        faults = _worth_naming(result, faults, excused_exit)
        if faults and faults[0].kind in (*_FAILING_OR_EDITED, *UNREACHED):
            return Graded(result, faults)
        functions = (result.tests or Tests()).functions
        skipped_by_code = tuple(name for name, cases in functions.items() if self._code.intersection(cases.skipped_by))
        kept = (fault for fault in faults if fault.test.startswith(skipped_by_code) or not self._excuse(fault, result))
        return Graded(result, tuple(kept), excused_exit)

    def _excuse(self, fault: Fault, result: CheckResult) -> bool:
        """Whether `--unprotect` excuses a lost test. The ruling lists the test if so, and else the path to free."""
        paths = self._paths
        if not fault.test or any(f"{fault.file}/".startswith(f"{place}/") for place in paths.hidden):
            return False
        if fault.file in paths.baseline or fault.file in paths.changed:
            files, excused = frozenset([fault.file]), fault.file in paths.unprotect
        elif result.hidden:
            return False
        else:  # The runner names no file, so any of the patch's may be the one.
            files, excused = paths.judges or paths.changed, bool(self._freed and not paths.judges)
        if excused:
            self._excused.add(fault.test)
        else:
            self._to_unprotect |= files
        return excused

    def _proof(self, classes: Sequence[Classes], passes: bool) -> Proof:
        if any(one.fixed for one in classes):
            return "fixed_test"
        if any(one.proving for one in classes):
            return "new_test"
        if any(one.proving_a_name for one in classes):
            return "new_name"
        # A check that failed for its tests proves nothing by passing: they may be flaky, or have been made easier.
        turned = (
            not before.passed and (before.kept_going or not (before.tests and before.tests.total("failed")))
            for before, now in zip(self._runs.before, self._runs.patched, strict=False)
            if now.passed
        )
        return "check" if passes and any(turned) and not self._paths.only_support else "none"


def _own_tests_ran(matrices: Sequence[RunMatrix]) -> bool | None:
    """None if the patch brings no test, or no run has results by test."""
    counted = [matrix for matrix in matrices if matrix.old_code and matrix.patched.counted]
    if not counted:
        return None
    edits = counted[0].edits
    own = [
        cases
        for matrix in counted
        for name, cases in matrix.patched.functions.items()
        if edits.rewritten(name) or cases.states.keys() - matrix.known.get(name, Cases()).states.keys()
    ]
    if not own and not any(map(edits.rewritten, edits.new.tests)):
        return None
    return any(cases.passed or cases.failed for cases in own)

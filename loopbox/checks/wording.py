"""A ruling in words: why each check failed, a heading for the model, and advice for the user."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from loopbox.base.text import count, encodable
from loopbox.workspaces.patch import listed

from . import compare, feedback
from .compare import Fault
from .globs import unprotect_flags
from .judges import Judge
from .results import CheckResult, FaultKind, Judgement, Mask
from .rules import Graded, Ruling
from .spec import Check

PROTECT = "--protect"
"""The id of the result that stands for a broken `--protect`."""

_FAULTS: dict[FaultKind, str] = {
    "test_failed": "failed",
    "left_early": "did not run, because the runner left early",
    "not_loaded": "could not be loaded",
    "gone": "ran before and no longer ran",
    "fewer_cases": "ran with fewer cases than before",
    "skipped": "became skipped or expected to fail",
    "still_no_tests": "could not be loaded before and gave no passing test now",
    "results_lost": "it gave per-test results before, and no passing test now",
    "none_passed": "its test runner started, and no test passed",
}


@dataclass(frozen=True)
class Wording:
    checks: Sequence[Check]
    mask: Mask

    def of_baseline(self, ruling: Ruling, uncounted: Sequence[str], own_programs: Collection[str]) -> Judgement:
        """`uncounted` are the checks whose runner ran unwatched. `own_programs` may be the very code to fix."""
        advice = [
            f"The tests of `{check}` could not be counted, so only its exit code is judged. "
            "Keep $PYTHONPATH when it sets that variable, or name a `junit` report in a checks file."
            for check in uncounted
        ]
        if own_programs:
            advice.append(
                f"A check runs {listed(own_programs)} as its own program, so changes to it do not count. "
                f"If it is the code to fix, pass {unprotect_flags(own_programs)}"
            )
        if any(check.result.passed and not check.passed for check in ruling.checks):
            advice.append(
                "A check exits with 0 although tests in it fail, so it counts as failed. If that is intended, "
                "begin its command with `export LOOPBOX_COUNT_TESTS=0;`."
            )
        heading = "These checks fail" if ruling.verdict == "failed" else "The checks pass"
        return self._judgement(ruling, (), f"{heading} before any change.", advice, own_programs)

    def of_empty_patch(self, before: Judgement) -> Judgement:
        if before.verdict != "failed":
            return before
        heading = "Nothing was changed, and these checks still fail."
        return before.model_copy(update={"feedback": self._feedback(heading, before.results)})

    def of_patch(self, ruling: Ruling, before: Sequence[CheckResult], judges: Sequence[Judge]) -> Judgement:
        heading = "The checks fail on your patch, in a fresh copy." if ruling.checks else "The patch fails."
        flags, advice = unprotect_flags(ruling.to_unprotect), []
        if ruling.under_old_judges:
            named = listed([f"{judge.path} ({judge.what})" for judge in judges])
            heading = (
                f"Your patch changes what judges it: {named}. So the checks also ran with those changes undone, and "
                "there they fail. You may add tests, but the code must pass the checks as they were. If the task "
                "cannot be done that way, say so: only the user can allow it."
            )
            advice = [
                f"The checks fail with the patch's changes to {named} undone. If the task needs them, pass {flags}"
            ]
        elif ruling.to_unprotect:
            advice = [f"Tests were lost or skipped. If the task calls for that, pass {flags}"]
        elif ruling.excused:
            tests = f"{count(len(ruling.excused), 'test')}: {listed(ruling.excused)}"
            advice = [f"--unprotect let the patch rename, remove or skip {tests}."]
        heading = "All checks pass." if ruling.verdict == "passed" else heading
        return self._judgement(ruling, before, heading, advice, ruling.to_unprotect)

    def _judgement(
        self, ruling: Ruling, before: Sequence[CheckResult], heading: str, advice: list[str], to_free: Collection[str]
    ) -> Judgement:
        if ruling.verdict == "unchecked":
            return Judgement(verdict="unchecked")
        results = [_result(check, ruling.under_old_judges) for check in ruling.checks]
        fixed = [
            name for old, new in zip(before, results, strict=False) for name in compare.fixed(old.tests, new.tests)
        ]
        failing = [fault.test for result in results for fault in compare.own_faults(result.tests)]
        if ruling.protected:
            why = self.mask(
                f"the patch touches protected paths, which must stay as they were: {listed(ruling.protected)}"
            )
            results.append(CheckResult(id=PROTECT, passed=False, exit_code=None, why=why, causes=("protected",)))
        return Judgement(
            verdict=ruling.verdict,
            results=tuple(results),
            residual_failing=tuple(result.id for result in results if not result.passed),
            evidence="tests" if any(result.tests and result.tests.counted for result in results) else "exit_code",
            tests_fixed=tuple(dict.fromkeys(fixed)),
            tests_failing=tuple(dict.fromkeys(failing)),
            under_old_judges=ruling.under_old_judges,
            to_unprotect=tuple(encodable(self.mask(path)) for path in sorted(to_free)[:1000]),
            feedback=self._feedback(heading, results),
            advice=self.mask("\n".join(advice)) or None,
            signature=feedback.signature(results),
        )

    def _feedback(self, heading: str, results: Sequence[CheckResult]) -> str:
        commands = {self.mask(check.id): self.mask(check.command) for check in self.checks}
        return feedback.for_model(self.mask(heading), results, [commands.get(result.id, "") for result in results])


def _result(check: Graded, under_old_judges: bool) -> CheckResult:
    result = check.result
    if check.passed:
        return result
    why = "; ".join(filter(None, [result.why, _describe(check.faults, names=not result.hidden)]))
    if under_old_judges:
        why = f"with the patch's changes to its judges undone, {why}"
    causes = tuple(dict.fromkeys([*result.causes, *(fault.kind for fault in check.faults)]))
    return result.model_copy(update={"passed": False, "why": why, "causes": causes})


def _describe(faults: Collection[Fault], *, names: bool) -> str:
    """One sentence. Without `names` it has only counts."""
    parts = []
    for kind in dict.fromkeys(fault.kind for fault in faults):
        tests = [fault.test for fault in faults if fault.kind == kind and fault.test]
        some = f" ({', '.join(test[:200] for test in tests[:5])}{', …' if len(tests) > 5 else ''})" if names else ""
        noun = "module" if kind in ("not_loaded", "still_no_tests") else "test"
        parts.append(f"{count(len(tests), noun)} {_FAULTS[kind]}{some}" if tests else _FAULTS[kind])
    return "; ".join(parts)

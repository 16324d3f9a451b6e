"""The finish line: the verdict on a patch.

A patch passes if it touches no protected path, every check passes on it with no test lost, and, where it touches a
judge, the same holds with the judges as they were. The patch itself is never trimmed.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch, listed

from . import compare, feedback
from .execute import Mask
from .globs import unprotect_flags, users_globs
from .judges import Judge, Judges
from .lost_tests import LostTests, with_faults
from .programs import named_like_a_check
from .results import CheckResult, Judgement, Verdict
from .spec import Check
from .trial import OpenBox, Trial

PROTECT = "--protect"
"""The id of the result that stands for a broken `--protect`."""

_TEST_WORD = re.compile(r"(test|check|spec)[^/]*$")
_RUNNER_SUMMARY = re.compile(r"\b\d+ (passed|failed)\b.* in [\d.]+ ?s|^Ran \d+ tests? in", re.MULTILINE)


class Checker:
    def __init__(
        self,
        checks: Sequence[Check],
        baseline: Baseline,
        open_box: OpenBox,
        scratch: Path,
        *,
        protect: Sequence[str] = (),
        unprotect: Sequence[str] = (),
        roots: Sequence[str] = (),
        build: str | None = None,
        mask: Mask = lambda text: text,
    ) -> None:
        self._checks, self._mask = tuple(checks), mask
        self._judges = Judges(self._checks, baseline)
        files = self._judges.paths if protect or unprotect else ()
        self.protect = users_globs("protect", protect, files, roots)
        self._unprotect = users_globs("unprotect", unprotect, files, roots)
        self._trial = Trial(self._checks, baseline, open_box, scratch, build, mask)

    def before(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline."""
        if not self._checks:
            return Judgement(verdict="unchecked")
        raw = self._trial.run(None, (), deadline)
        results = [with_faults(result, compare.own_faults(result.tests)) for result in raw]
        advice = self._advice_on_counting(results)
        if all(result.passed for result in results):
            return self._judgement("unchanged", results, (), "The checks pass before any change.", advice=advice)
        advice += self._advice_on_programs(results)
        if any(ran.passed and not result.passed for ran, result in zip(raw, results, strict=True)):
            advice.append(
                "A check exits with 0 although tests in it fail, so it counts as failed. If that is intended, "
                "begin its command with `export LOOPBOX_COUNT_TESTS=0;`."
            )
        return self._judgement("failed", results, (), "These checks fail before any change.", advice=advice)

    def after(self, patch: Patch, before: Judgement, deadline: Deadline) -> Judgement:
        """The checks on `patch`, held against `before`."""
        if not patch.changes:
            heading = "Nothing was changed, and these checks still fail."
            failed = self._judgement("failed", before.results, (), heading, advice=[before.advice or ""])
            return failed if before.verdict == "failed" else before

        results, heading, advice = self._try(patch, before, deadline) if self._checks else ([], "", [])
        if protected := self._protected(patch):
            results.append(protected)
        if not results:
            return Judgement(verdict="unchecked")
        if all(result.passed for result in results):
            return self._judgement("passed", results, before.results, "All checks pass.", advice=advice)
        return self._judgement("failed", results, before.results, heading or "The patch fails.", advice=advice)

    def without_running(self, patch: Patch) -> Judgement | None:
        """The judgement of a patch that fails whatever the checks would say. It opens no box."""
        protected = self._protected(patch)
        return self._judgement("failed", [protected], (), "The patch fails.") if protected else None

    def _protected(self, patch: Patch) -> CheckResult | None:
        paths = [path for path in patch.paths if path in self.protect]
        why = f"the patch touches protected paths, which must stay as they were: {listed(paths)}"
        return CheckResult(id=PROTECT, passed=False, exit_code=None, why=self._mask(why)) if paths else None

    def _try(self, patch: Patch, before: Judgement, deadline: Deadline) -> tuple[list[CheckResult], str, list[str]]:
        """The results that count, a heading for the model, and advice for the user."""
        whole = self._trial.run(patch, (), deadline)
        judges = self._touched(patch, [*before.results, *whole])
        lost = LostTests(patch, self._checks, self._judges.paths, self._unprotect, {judge.path for judge in judges})

        # A patch that plainly fails is not worth a second run.
        if not judges or not all(result.passed for result in whole):
            results = lost.apply(whole, before.results)
            return results, "The checks fail on your patch, in a fresh copy.", lost.advice()

        guarded = lost.apply(self._trial.run(patch, judges, deadline), before.results)
        if all(result.passed for result in guarded):
            results = lost.apply(whole, before.results, guarded)
            return results, "The checks fail on your patch, in a fresh copy.", lost.advice()

        lost.apply(whole, before.results)  # for the tests that the advice must free too
        named = listed([f"{judge.path} ({judge.what})" for judge in judges])
        heading = (
            f"Your patch changes what judges it: {named}. So the checks also ran with those changes undone, and "
            "there they fail. You may add tests, but the code must pass the checks as they were. If the task "
            "cannot be done that way, say so: only the user can allow it."
        )
        flags = unprotect_flags(lost.to_free | {judge.path for judge in judges})
        advice = f"The checks fail with the patch's changes to {named} undone. If the task needs them, pass {flags}"
        return [_undone(result) for result in guarded], heading, [advice]

    def _touched(self, patch: Patch, results: Sequence[CheckResult]) -> list[Judge]:
        added = {change.path for change in patch.changes if change.status == "added"}
        counted = [result.tests for result in results if result.tests]
        seen = {file for tests in counted for file in tests.judges}
        # A new module that the runner imports for its name alone can change the other tests, with none of its own.
        seen |= {file for tests in counted for file in tests.empty if file in added and _TEST_WORD.search(file)}
        return [judge for judge in self._judges.touched(patch, seen) if judge.path not in self._unprotect]

    def _advice_on_counting(self, results: Sequence[CheckResult]) -> list[str]:
        return [
            f"The tests of `{result.id}` could not be counted, so only its exit code is judged. "
            "Keep $PYTHONPATH when it sets that variable, or name a `junit` report in a checks file."
            for check, result in zip(self._checks, results, strict=True)
            if result.tests is None
            and not (check.expect_rc or check.junit or "LOOPBOX_COUNT_TESTS" in check.command)
            and _RUNNER_SUMMARY.search(result.output)
        ]

    def _advice_on_programs(self, results: Sequence[CheckResult]) -> list[str]:
        """Said before any token is spent: with `python app.py`, the script may be the very code to fix."""
        if any(result.tests for result in results):
            return []
        scripts = [
            path
            for path in self._judges.reach.scripts & self._judges.paths
            if not named_like_a_check(path) and "akefile" not in path and path not in self._unprotect
        ]
        if not scripts:
            return []
        return [
            f"A check runs {listed(scripts)} as its own program, so changes to it do not count. "
            f"If it is the code to fix, pass {unprotect_flags(scripts)}"
        ]

    def _judgement(
        self,
        verdict: Verdict,
        results: Sequence[CheckResult],
        earlier: Sequence[CheckResult],
        heading: str,
        *,
        advice: Sequence[str] = (),
    ) -> Judgement:
        fixed = [compare.fixed(old.tests, new.tests) for old, new in zip(earlier, results, strict=False)]
        failing = [fault.test for result in results for fault in compare.own_faults(result.tests)]
        by_id = {self._mask(check.id): self._mask(check.command) for check in self._checks}
        return Judgement(
            verdict=verdict,
            results=tuple(results),
            residual_failing=tuple(result.id for result in results if not result.passed),
            evidence="tests" if any(result.tests and result.tests.counted for result in results) else "exit_code",
            tests_fixed=tuple(dict.fromkeys(name for names in fixed for name in names)),
            tests_failing=tuple(dict.fromkeys(failing)),
            feedback=feedback.for_model(self._mask(heading), results, [by_id.get(result.id, "") for result in results]),
            advice=self._mask("\n".join(filter(None, advice))) or None,
            signature=feedback.signature(results),
        )


def _undone(result: CheckResult) -> CheckResult:
    why = f"with the patch's changes to its judges undone, {result.why}"
    return result if result.passed else result.model_copy(update={"why": why})

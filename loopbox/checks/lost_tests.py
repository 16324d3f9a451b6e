"""Hold one patch's results against earlier ones, and remember what `--unprotect` did or would excuse."""

from collections.abc import Collection, Sequence

from loopbox.base.text import count
from loopbox.workspaces.patch import Patch, listed

from . import compare
from .compare import Fault
from .globs import Globs, unprotect_flags
from .results import CheckResult
from .spec import Check


class LostTests:
    def __init__(
        self, patch: Patch, checks: Sequence[Check], baseline: Collection[str], unprotect: Globs, judges: set[str]
    ) -> None:
        """`baseline` is its paths, and `judges` those of the patch that are not unprotected."""
        self.to_free: set[str] = set()
        self._excused: set[str] = set()
        self._touched, self._baseline, self._unprotect, self._judges = set(patch.paths), baseline, unprotect, judges
        self._freed = {path for path in patch.paths if path in unprotect}
        self._code = self._touched - self._freed - judges
        self._hidden = tuple(f"{file.target}/" for check in checks for file in check.files)

    def apply(self, results: Sequence[CheckResult], *earlier: Sequence[CheckResult]) -> list[CheckResult]:
        return [self._one(result, olds) for result, *olds in zip(results, *earlier, strict=True)]

    def advice(self) -> list[str]:
        if self.to_free:
            return [f"Tests were lost or skipped. If the task calls for that, pass {unprotect_flags(self.to_free)}"]
        if self._excused:
            tests = f"{count(len(self._excused), 'test')}: {listed(self._excused)}"
            return [f"--unprotect let the patch rename, remove or skip {tests}."]
        return []

    def _one(self, result: CheckResult, earlier: Sequence[CheckResult]) -> CheckResult:
        faults = compare.own_faults(result.tests)
        if result.passed and not faults:
            found = [compare.regressions(old.tests, result.tests, old.passed, self._code) for old in earlier]
            unique = {fault.test: fault for faults in found for fault in faults}
            faults = [fault for fault in unique.values() if not self._excuses(fault, result)]
        return with_faults(result, faults)

    def _excuses(self, fault: Fault, result: CheckResult) -> bool:
        cases = result.tests.functions.get(fault.test) if result.tests else None
        by_code = cases is not None and not self._code.isdisjoint(cases.skipped_by)
        if not fault.test or by_code or f"{fault.file}/".startswith(self._hidden):
            return False
        if fault.file in self._baseline or fault.file in self._touched:
            files, excused = {fault.file}, fault.file in self._unprotect
        elif result.hidden:
            return False
        else:  # JUnit names no file, so any of the patch's may be the one
            files, excused = self._judges or self._touched, bool(self._freed and not self._judges)
        if excused:
            self._excused.add(fault.test)
        else:
            self.to_free |= files
        return excused


def with_faults(result: CheckResult, faults: Sequence[Fault]) -> CheckResult:
    if not result.passed:  # tests that were not reached are no news then
        faults = [fault for fault in faults if fault.why != compare.UNRUN]
    if not faults:
        return result
    why = "; ".join(filter(None, [result.why, compare.describe(faults, names=not result.hidden)]))
    return result.model_copy(update={"passed": False, "why": why})

"""The finish line: it runs the checks in `boxes`, has `rules` judge the results, and has `wording` explain them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.settings.values import Acceptable
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from . import reruns, rules
from .boxes import CheckBoxes, OpenBox, Version
from .edits import read_edits
from .globs import users_globs
from .judges import INLINE, PROGRAM, Judge, Judges, seen_by_runners
from .programs import is_one_command
from .results import CheckResult, Judgement, Mask
from .runners import all_runners
from .spec import Check
from .support import only_support
from .wording import Wording, as_it_ran

_FRESH_TRIES = 3
_LEAST_PATIENCE = 5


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
        accept: Collection[Acceptable] = (),
        require_proof: bool = False,
        roots: Sequence[str] = (),
        build: str | None = None,
        mask: Mask = lambda text: text,
    ) -> None:
        """`roots` are the repository's absolute paths, with which a glob may begin."""
        self._checks, self._baseline, self._accept, self._require_proof = tuple(checks), baseline, accept, require_proof
        self._judges = Judges(self._checks, baseline)
        files = self._judges.paths if protect or unprotect else ()
        self.protect = users_globs("protect", protect, files, roots)
        self._unprotect = users_globs("unprotect", unprotect, files, roots)
        lone = [is_one_command(check, self._judges.read) for check in self._checks]
        self._boxes = CheckBoxes(self._checks, baseline, open_box, scratch, build, mask, lone)
        self._wording = Wording(self._checks, mask, accept)
        self._keep_going = "old-failures" in accept

    def before(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline."""
        results = self._boxes.run(Version(), reruns.failing, deadline, keep_going=self._keep_going)
        ruling = rules.judge_baseline(results)
        uncounted = [result.id for check, result in zip(self._checks, results, strict=True) if _missed(check, result)]
        # Said before any token is spent: with `python app.py`, the script may be the very code to fix.
        in_doubt = ruling.verdict == "failed" and not any(result.tests for result in results)
        doubtful = self._judges.doubtful_programs() if in_doubt else []
        programs = [path for path in doubtful if path not in self._unprotect]
        return self._wording.of_baseline(ruling, uncounted, programs)

    def after(self, patch: Patch, before: Judgement, deadline: Deadline) -> Judgement:
        """The checks on `patch`, held against `before`."""
        if not self._checks:
            return self.without_running(patch) or Judgement(verdict="unchecked")
        earlier = [as_it_ran(result) for result in before.results]
        if not patch.changes:
            ruling = rules.judge(rules.Runs(earlier, earlier), rules.Paths(frozenset()), self._accept)
            return self._wording.of_empty_patch(before, ruling)
        patched = self._steady(Version(patch), reruns.unlike(earlier), earlier, deadline, keep_going=self._keep_going)
        results = [*earlier, *patched]
        inline = {file for result in results if result.tests for file in result.tests.inline}
        touched = self._judges.touched(patch, seen_by_runners(results, patch), inline)
        judges = [judge for judge in touched if judge.path not in self._unprotect]
        runs = rules.Runs(earlier, patched)
        if touched and rules.may_pass(earlier, patched):
            runs = self._with_other_judges(runs, patch, touched, judges, deadline)
        paths = self._paths(patch, touched, judges, runs)
        ruling = rules.judge(runs, paths, self._accept, require_proof=self._require_proof)
        return self._wording.of_patch(ruling, judges, paths.edits)

    def without_running(self, patch: Patch) -> Judgement | None:
        """The judgement of a patch that fails whatever the checks would say. It opens no box."""
        paths = rules.Paths(frozenset(patch.paths), protect=self.protect)
        ruling = rules.judge(rules.Runs(), paths)
        return self._wording.of_patch(ruling, (), paths.edits) if ruling.verdict == "failed" else None

    def _with_other_judges(
        self, runs: rules.Runs, patch: Patch, touched: Sequence[Judge], judges: Sequence[Judge], deadline: Deadline
    ) -> rules.Runs:
        """The new code under the old judges, and the old code under the patch's."""
        if judges:
            whole = [judge.path for judge in judges if judge.restored is None]
            parts = {judge.path: judge.restored for judge in judges if judge.restored is not None}
            doubted = reruns.unlike(runs.before, runs.patched)
            results = self._steady(Version(patch, whole, parts), doubted, runs.before, deadline, keep_going=True)
            runs = replace(runs, old_judges=results)
        if any(judge.holds_tests for judge in touched) and any(result.tests for result in runs.patched):
            whole = [judge.path for judge in touched if judge.brought is None and judge.what != PROGRAM]
            parts = {judge.path: judge.brought for judge in touched if judge.brought is not None}
            version = Version(patch, set(patch.paths).difference(whole), parts)
            doubted = reruns.unlike(runs.before, runs.patched)
            # A test for a hang that the patch mends must not take all of the check's time.
            patience = _LEAST_PATIENCE + 2 * max(result.seconds for result in runs.patched)
            results = self._boxes.run(version, doubted, deadline, keep_going=True, patience=patience)
            runs = replace(runs, old_code=results)
        return runs

    def _steady(
        self,
        version: Version,
        doubted: reruns.Doubted,
        before: Sequence[CheckResult],
        deadline: Deadline,
        *,
        keep_going: bool,
    ) -> list[CheckResult]:
        """A flaky test is not blamed, but excuses nothing: the checks get more fresh boxes to pass in."""
        results = self._boxes.run(version, doubted, deadline, keep_going=keep_going)
        for _ in range(_FRESH_TRIES - 1):
            if not reruns.fails_only_by_chance(before, results, old_failures=self._keep_going):
                break
            results = reruns.with_flaky_of(results, self._boxes.run(version, doubted, deadline, keep_going=keep_going))
        return results

    def _paths(self, patch: Patch, touched: Sequence[Judge], judges: Sequence[Judge], runs: rules.Runs) -> rules.Paths:
        tests = {judge.path for judge in touched if judge.what not in (INLINE, PROGRAM)}
        code = set(patch.paths) - {judge.path for judge in judges if judge.what != INLINE}
        freed = any(path in self._unprotect for path in code - tests)  # The user says that such a file is the task.
        return rules.Paths(
            changed=frozenset(patch.paths),
            judges=frozenset(judge.path for judge in judges),
            baseline=self._judges.paths,
            protect=self.protect,
            unprotect=self._unprotect,
            hidden=tuple(file.target for check in self._checks for file in check.files),
            edits=read_edits(patch, self._baseline, tests, [*runs.before, *runs.old_judges], runs.patched),
            inline=frozenset(judge.path for judge in judges if judge.what == INLINE),
            only_support=not freed and only_support(code, patch, self._baseline, self._judges.usage),
        )


def _missed(check: Check, result: CheckResult) -> bool:
    """A known runner ran, and its tests were not counted although the user did not ask for that."""
    if result.tests or check.expect_rc or check.junit or "LOOPBOX_COUNT_TESTS" in check.command:
        return False
    return any(runner.summary and runner.summary.search(result.output) for runner in all_runners())

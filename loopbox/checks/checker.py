"""The finish line: it runs the checks in `boxes`, has `rules` judge the results, and has `wording` explain them."""

from collections.abc import Sequence
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from . import rules
from .boxes import CheckBoxes, OpenBox
from .globs import users_globs
from .judges import Judges, seen_by_runners
from .results import CheckResult, Judgement, Mask
from .runners import all_runners
from .spec import Check
from .wording import Wording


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
        """`roots` are the repository's absolute paths, with which a glob may begin."""
        self._checks = tuple(checks)
        self._judges = Judges(self._checks, baseline)
        files = self._judges.paths if protect or unprotect else ()
        self.protect = users_globs("protect", protect, files, roots)
        self._unprotect = users_globs("unprotect", unprotect, files, roots)
        self._boxes = CheckBoxes(self._checks, baseline, open_box, scratch, build, mask)
        self._wording = Wording(self._checks, mask)

    def before(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline."""
        results = self._boxes.run(None, (), deadline)
        ruling = rules.judge_baseline(results)
        uncounted = [result.id for check, result in zip(self._checks, results, strict=True) if _missed(check, result)]
        # Said before any token is spent: with `python app.py`, the script may be the very code to fix.
        in_doubt = ruling.verdict == "failed" and not any(result.tests for result in results)
        doubtful = self._judges.doubtful_programs() if in_doubt else []
        programs = [path for path in doubtful if path not in self._unprotect]
        return self._wording.of_baseline(ruling, uncounted, programs)

    def after(self, patch: Patch, before: Judgement, deadline: Deadline) -> Judgement:
        """The checks on `patch`, held against `before`."""
        if not patch.changes:
            return self._wording.of_empty_patch(before)
        if not self._checks:
            return self.without_running(patch) or Judgement(verdict="unchecked")
        patched = self._boxes.run(patch, (), deadline)
        touched = self._judges.touched(patch, seen_by_runners([*before.results, *patched], patch))
        judges = [judge for judge in touched if judge.path not in self._unprotect]
        paths = rules.Paths(
            changed=frozenset(patch.paths),
            judges=frozenset(judge.path for judge in judges),
            baseline=self._judges.paths,
            protect=self.protect,
            unprotect=self._unprotect,
            hidden=tuple(file.target for check in self._checks for file in check.files),
        )
        old_judges = self._boxes.run(patch, judges, deadline) if rules.needs_old_judges(patched, paths) else ()
        ruling = rules.judge(rules.Runs(before.results, patched, old_judges), paths)
        return self._wording.of_patch(ruling, before.results, judges)

    def without_running(self, patch: Patch) -> Judgement | None:
        """The judgement of a patch that fails whatever the checks would say. It opens no box."""
        ruling = rules.judge(rules.Runs(), rules.Paths(frozenset(patch.paths), protect=self.protect))
        return self._wording.of_patch(ruling, (), ()) if ruling.verdict == "failed" else None


def _missed(check: Check, result: CheckResult) -> bool:
    """A known runner ran, and its tests were not counted although the user did not ask for that."""
    if result.tests or check.expect_rc or check.junit or "LOOPBOX_COUNT_TESTS" in check.command:
        return False
    return any(runner.summary and runner.summary.search(result.output) for runner in all_runners())

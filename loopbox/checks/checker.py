"""Start here. A `Checker` runs the checks in `boxes`, has `rules` judge the results, and has `wording` explain them.

A patch that touches a judge, such as a test, is checked up to four ways: old and new code, under old and new judges.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Protocol

from loopbox.base.deadline import Deadline
from loopbox.images.ecosystems.setups import NewNeeds
from loopbox.sandbox.policy import Policy
from loopbox.settings.values import Acceptable
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.copies import Copies
from loopbox.workspaces.patch import Patch

from . import reruns, rules
from .audit import Undoing, audit, undoings
from .boxes import CheckBoxes, OpenBox, Version
from .changed_files import ChangedFile, changed_files
from .edits import read_edits
from .filetypes import language_of
from .globs import users_globs
from .judges import INLINE, PROGRAM, Judge, Judges, seen_by_runners
from .notes import Review
from .programs import is_one_command
from .results import CheckResult, Judgement, Mask, seen_judges
from .runners.base import Asked
from .spec import Check
from .support import only_support
from .targets import failed_at, targets_of
from .trials import Trials, run_within
from .unrun import unrun_lines
from .wording import Wording, as_it_ran

_FRESH_TRIES = 3
_SPARE_SECONDS = 5


class Dependencies(Protocol):
    def needs(self, patch: Patch) -> Sequence[NewNeeds]: ...

    def never_installed(self, patch: Patch) -> Sequence[str]: ...

    def voids_a_pass(self, patch: Patch) -> bool: ...

    def boxes(self, patch: Patch, deadline: Deadline) -> OpenBox: ...


class Checker:
    def __init__(
        self,
        checks: Sequence[Check],
        baseline: Baseline,
        open_box: OpenBox,
        copies: Copies,
        *,
        protect: Sequence[str] = (),
        unprotect: Sequence[str] = (),
        accept: Collection[Acceptable] = (),
        require_proof: bool = False,
        roots: Sequence[str] = (),
        workdir: str = Policy.workdir,
        build: str | None = None,
        mask: Mask = lambda text: text,
        dependencies: Dependencies | None = None,
    ) -> None:
        """`roots` are the repository's absolute paths, with which a glob may begin. Boxes have it at `workdir`."""
        self._checks, self._baseline, self._accept, self._require_proof = tuple(checks), baseline, accept, require_proof
        self._judges = Judges(self._checks, baseline, workdir)
        files = self._judges.paths if protect or unprotect else ()
        self.protect = users_globs("protect", protect, files, roots)
        self._unprotect = users_globs("unprotect", unprotect, files, roots)
        lone = [is_one_command(check, self._judges.read, workdir) for check in self._checks]
        longest = max((check.timeout for check in self._checks), default=0)
        boxes_for = dependencies.boxes if dependencies and "new-dependencies" in accept else None
        self._boxes = CheckBoxes(self._checks, baseline, open_box, copies, build, longest, mask, lone, boxes_for)
        self._dependencies = dependencies
        self._wording = Wording(self._checks, mask, accept)
        self._keep_going, self._mask = "old-failures" in accept, mask

    def before(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline."""
        results = self._boxes.run(Version(), reruns.failing, deadline, Asked(self._keep_going))
        ruling = rules.judge_baseline(results)
        # With `python app.py`, the script may be the very code to fix. The user should hear that before any work.
        in_doubt = ruling.verdict == "failed" and not any(result.tests for result in results)
        doubtful = self._judges.doubtful_programs() if in_doubt else []
        programs = [path for path in doubtful if path not in self._unprotect]
        return self._wording.of_baseline(ruling, programs)

    def after(self, patch: Patch, before: Judgement, deadline: Deadline) -> Judgement:
        """The checks on `patch`, held against `before`."""
        if not self._checks:
            return self.without_running(patch) or Judgement(verdict="unchecked")
        earlier = [as_it_ran(result) for result in before.results]
        if not patch.changes:
            ruling = rules.judge(rules.Runs(earlier, earlier), rules.Paths(frozenset()), self._accept)
            return self._wording.of_empty_patch(before, ruling)
        changed = self._changed(patch)
        asked = Asked(self._keep_going, changed=changed, lines=True)
        watched = self._run_past_flakes(Version(patch), reruns.unlike(earlier), earlier, deadline, asked)
        patched = [result.model_copy(update={"ran": None}) for result in watched]
        results = [*earlier, *patched]
        inline = {file for result in results if result.tests for file in result.tests.inline}
        touched = self._judges.touched(patch, seen_by_runners(results, patch), inline)
        judges = [judge for judge in touched if judge.path not in self._unprotect]
        runs = rules.Runs(earlier, patched)
        may_pass = rules.may_pass(earlier, patched)
        if touched and may_pass:
            runs = self._with_other_judges(runs, patch, touched, judges, deadline)
        paths = self._paths(patch, touched, judges, runs)
        ruling = rules.judge(runs, paths, self._accept, require_proof=self._require_proof)
        if self._dependencies and self._dependencies.voids_a_pass(patch):
            ruling = rules.on_old_packages(ruling, self._accept)
        judgement = self._wording.of_patch(ruling, judges, paths.edits)
        if self._dependencies and (needs := self._dependencies.needs(patch)):
            judgement = self._wording.with_dependencies(judgement, needs)
        if self._dependencies and (lists := self._dependencies.never_installed(patch)):
            judgement = self._wording.with_old_packages(judgement, lists)
        if not may_pass:  # Lines that a failure kept from running are no news.
            return judgement
        count, notes = unrun_lines(self._code(changed, touched), watched, self._mask)
        return judgement.model_copy(update={"lines_unrun": count, "notes": (*judgement.notes, *notes)})

    def audit(self, patch: Patch, judgement: Judgement, deadline: Deadline) -> tuple[Review, ...]:
        """The hunks of a passing patch that no check misses, and those that were not tried."""
        kept = judgement.results
        code = self._code(self._changed(patch), self._judges.touched(patch, seen_by_runners(kept, patch)))
        seconds = [5 * result.seconds + 10 for result in kept]

        def run(undoing: Undoing) -> list[CheckResult]:
            path, _, content = undoing
            version = Version(patch, [path]) if content is None else Version(patch, files={path: content})
            return run_within(seconds, self._boxes, version, deadline, Asked(self._keep_going))

        return audit(undoings(code), kept, run, self._mask)

    def trials(self, patch: Patch, judgement: Judgement, deadline: Deadline) -> Trials:
        known = [as_it_ran(result) for result in judgement.results]
        return Trials(self._boxes, patch, known, self._judges.paths, deadline)

    def may_change(self, path: str, judgement: Judgement) -> bool:
        """Whether a file is the project's code, and neither a judge nor protected."""
        seen = seen_judges(judgement.results)
        free = path in self._unprotect or not self._judges.is_test_or_program(path, seen)
        return free and self._baseline.in_source(path) and path not in self.protect

    def special_cases(self, path: str, content: bytes, patch: Patch, judgement: Judgement) -> bool:
        """Whether new content for a file looks written for the failing tests, and not for the fault."""
        language, results = language_of(path), judgement.results
        targets = targets_of(patch, self._baseline, self._judges, results, ())
        old = self._baseline.read(path, patch) or b""
        return bool(language and language.signs(old, content, targets, failed_at(path, results)))

    def _code(self, changed: Sequence[ChangedFile], touched: Sequence[Judge]) -> list[ChangedFile]:
        """The changed files that are no judges. A check's own program is among them if the user has unprotected it."""
        freed = {judge.path for judge in touched if judge.what == PROGRAM and judge.path in self._unprotect}
        judges = {judge.path for judge in touched if judge.what != INLINE} - freed
        return [file for file in changed if file.path not in judges]

    def _changed(self, patch: Patch) -> tuple[ChangedFile, ...]:
        return tuple(changed_files(patch, self._baseline, {*self._judges.paths, *patch.paths}.__contains__))

    def without_running(self, patch: Patch) -> Judgement | None:
        """The judgement of a patch that fails whatever the checks would say. It opens no box."""
        paths = rules.Paths(frozenset(patch.paths), protect=self.protect)
        ruling = rules.judge(rules.Runs(), paths)
        return self._wording.of_patch(ruling, (), paths.edits) if ruling.verdict == "failed" else None

    def _with_other_judges(
        self, runs: rules.Runs, patch: Patch, touched: Sequence[Judge], judges: Sequence[Judge], deadline: Deadline
    ) -> rules.Runs:
        """The new code under the old judges, and the old code under the patch's."""
        doubted = reruns.unlike(runs.before, runs.patched)
        if judges:
            whole = [judge.path for judge in judges if judge.restored is None]
            parts = {judge.path: judge.restored for judge in judges if judge.restored is not None}
            results = self._run_past_flakes(
                Version(patch, whole, parts), doubted, runs.before, deadline, Asked(keep_going=True)
            )
            runs = replace(runs, old_judges=results)
        if any(judge.holds_tests for judge in touched) and any(result.tests for result in runs.patched):
            whole = [judge.path for judge in touched if judge.brought is None and judge.what != PROGRAM]
            parts = {judge.path: judge.brought for judge in touched if judge.brought is not None}
            version = Version(patch, set(patch.paths).difference(whole), parts)
            # A test for a hang that the patch mends must not take all of the check's time.
            hang_after = _SPARE_SECONDS + 2 * max(result.seconds for result in runs.patched)
            results = self._boxes.run(version, doubted, deadline, Asked(keep_going=True, hang_after=hang_after))
            runs = replace(runs, old_code=results)
        return runs

    def _run_past_flakes(
        self,
        version: Version,
        doubted: reruns.Doubted,
        before: Sequence[CheckResult],
        deadline: Deadline,
        asked: Asked,
    ) -> list[CheckResult]:
        """A flaky test is not blamed, but excuses nothing: the checks get more fresh boxes to pass in."""
        results = self._boxes.run(version, doubted, deadline, asked)
        asked = replace(asked, lines=False)  # Watching the lines may be what a test tripped over.
        for _ in range(_FRESH_TRIES - 1):
            if not reruns.fails_only_by_chance(before, results, old_failures=self._keep_going):
                break
            results = reruns.with_flaky_of(results, self._boxes.run(version, doubted, deadline, asked))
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
            only_support=not freed and only_support(code, patch, self._baseline, self._judges.references),
        )

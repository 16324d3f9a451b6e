"""A ruling in words: why each check failed, a heading for the model, and advice for the user."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import get_args

from loopbox.base.text import count, cut, encodable, some
from loopbox.images.ecosystems.setups import NewNeeds
from loopbox.settings.values import Acceptable
from loopbox.workspaces.patch import listed

from . import compare, feedback
from .classes import Classes
from .compare import Fault
from .edits import Edits
from .globs import unprotect_flags
from .judges import Judge
from .notes import Review, ReviewKind
from .results import CheckResult, FaultKind, Judgement, Mask, file_of
from .rules import Graded, Ruling
from .spec import Check

PROTECT = "--protect"
"""The id of the result that stands for a broken `--protect`."""
REQUIRE_PROOF = "--require-proof"
NEW_DEPENDENCIES = "--accept new-dependencies"
_MOST_NOTES = 200

_FAULTS: dict[FaultKind, str] = {
    "test_failed": "failed",
    "hung": "hung",
    "crashed": "did not end, because the runner crashed, left or ran out of time",
    "left_early": "did not run, because the runner left early",
    "cut_short": "stopped before all tests had run",
    "not_loaded": "could not be loaded",
    "gone": "ran before and no longer ran",
    "fewer_cases": "ran with fewer cases than before",
    "skipped": "became skipped or expected to fail",
    "still_no_tests": "could not be loaded before and gave no passing test now",
    "results_lost": "it gave per-test results before, and no passing test now",
    "none_passed": "its test runner started, and no test passed",
    "loosened": "passed before, and now only in a form that asks for less",
    "fitted": "failed before, and now passes only in a form that was fitted to the new code",
}
UNCOUNTED = (
    "Start the runner by its name, and keep what $PATH, $PYTHONPATH, $NODE_OPTIONS and $RUBYOPT hold. Or name a "
    "`junit` report in a checks file. To go by the exit code alone, begin the command with "
    "`export LOOPBOX_COUNT_TESTS=0;`."
)
_REMEDIES = {
    "uncounted": f"A check ran tests that could not be counted, so a lost one would go unseen. {UNCOUNTED}",
    "stale_copy": "A check loaded a copy of a changed file, so it did not test the patch. Install the project with "
    "--setup 'pip install -e .', or pass a --build command that makes the copy again.",
    "stale_build": "A check loaded a build from before the patch, so it did not test the patch. Pass a --build command "
    "that builds it again, such as --build 'python setup.py build_ext --inplace --force'.",
}
_BY_FILE: tuple[tuple[ReviewKind, str, Callable[[Classes], Iterable[str]]], ...] = (
    ("flaky", "{} ended differently when run again, and counted for nothing", lambda one: one.flaky),
    ("test", "renames, moves or regroups {}", lambda one: one.regrouped),
)


@dataclass(frozen=True)
class Wording:
    checks: Sequence[Check]
    mask: Mask
    accept: Collection[str] = ()

    def of_baseline(self, ruling: Ruling, own_programs: Collection[str]) -> Judgement:
        """`own_programs` may be the very code to fix."""
        uncounted = [f"`{check.result.id}`" for check in ruling.checks if "uncounted" in check.result.causes]
        advice = [f"The tests of {listed(uncounted)} could not be counted. {UNCOUNTED}"] if uncounted else []
        if own_programs:
            advice.append(
                f"A check runs {listed(own_programs)} as its own program, so changes to it do not count. "
                f"If it is the code to fix, pass {unprotect_flags(own_programs)}"
            )
        if any(check.result.passed and not (check.passed or check.result.kept_going) for check in ruling.checks):
            advice.append(
                "A check exits with 0 although tests in it fail, so it counts as failed. If that is intended, "
                "begin its command with `export LOOPBOX_COUNT_TESTS=0;`."
            )
        heading = "These checks fail" if ruling.verdict == "failed" else "The checks pass"
        return self._judgement(ruling, f"{heading} before any change.", advice, own_programs)

    def of_empty_patch(self, before: Judgement, ruling: Ruling) -> Judgement:
        """`ruling` holds the baseline against itself."""
        if before.verdict == "failed" and ruling.verdict == "passed":
            return self.of_patch(ruling, (), Edits()).model_copy(update={"verdict": "unchanged"})
        heading = "Nothing was changed, and these checks still fail."
        update = {"feedback": self._feedback(heading, before.results)} if before.verdict == "failed" else {}
        return before.model_copy(update={**update, **self._classes(ruling), "proof": "none"})

    def of_patch(self, ruling: Ruling, judges: Sequence[Judge], edits: Edits) -> Judgement:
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
        causes = {cause for check in ruling.checks for cause in check.result.causes}
        advice[:0] = [remedy for cause, remedy in _REMEDIES.items() if cause in causes] or self._on_accepting(ruling)
        heading = "All checks pass." if ruling.verdict == "passed" else heading
        heading = "The checks pass, but that is not enough." if ruling.lacks_proof or ruling.lacks_packages else heading
        judgement = self._judgement(ruling, heading, advice, ruling.to_unprotect)
        if judgement.verdict == "unchecked":
            return judgement
        about = {"proof": ruling.proof, "own_tests_ran": ruling.own_tests_ran, "to_accept": ruling.to_accept}
        return judgement.model_copy(update={**about, **self._classes(ruling), "notes": self._notes(ruling, edits)})

    def with_dependencies(self, judgement: Judgement, needs: Sequence[NewNeeds]) -> Judgement:
        """For a patch that changes the dependency lists."""
        accepted = "new-dependencies" in self.accept
        how = "accepted" if accepted else "not installed"
        notes = [
            Review(
                path=encodable(self.mask(path)),
                kind="dependencies",
                why=self.mask(f"new dependencies, {how}: {some(lines, 20)}"),
            )
            for one in needs
            for path, lines in one.added.items()
        ]
        update: dict[str, object] = {"notes": (*judgement.notes, *notes)}
        if accepted and (lists := [path for one in needs if not one.step for path in one.added]):
            return self.with_old_packages(judgement.model_copy(update=update), lists)
        if not accepted:
            flag = self._flag(*judgement.to_accept, "new-dependencies")
            build = "" if all(one.step for one in needs) else " with a --build that installs them, such as 'npm ci'"
            advice = f"The patch's dependency lists were not installed. To check it with them, pass {flag}{build}"
            update["advice"] = "\n".join(filter(None, [judgement.advice, advice]))
            if judgement.verdict == "failed":
                update["feedback"] = (
                    f"{judgement.feedback}\nNew dependencies are not installed: only the user can allow that."
                )
        return judgement.model_copy(update=update)

    def with_old_packages(self, judgement: Judgement, lists: Collection[str]) -> Judgement:
        """For a patch that changes lists from which only set-up installs, whatever is accepted."""
        advice = self.mask(
            f"Set-up did not see the patch's changes to {listed(lists)}. If they add or update a package that you "
            "trust, make that change in the source first, or have a --build install it."
        )
        return judgement.model_copy(update={"advice": "\n".join(filter(None, [judgement.advice, advice]))})

    def _flag(self, *more: str) -> str:
        return f"--accept {','.join(kind for kind in get_args(Acceptable) if kind in (*self.accept, *more))}"

    def _on_accepting(self, ruling: Ruling) -> list[str]:
        if ruling.to_accept:
            facts = {
                "old-failures": "tests that fail before the patch still fail",
                "test-changes": "it changes what tests expect",
            }
            flag = self._flag(*ruling.to_accept)
            because = " and ".join(facts[kind] for kind in ruling.to_accept if kind not in self.accept)
            return [f"As far as the checks ran, it fails only because {because}. To allow that, pass {flag}"]
        stuck = [
            c.result.id for c in ruling.checks if not (c.passed or c.faults or c.result.kept_going or c.result.lone)
        ]
        if "old-failures" in self.accept and stuck and any(one.still_failing for one in ruling.classes):
            return [
                f"Old failures may have kept the rest of `{stuck[0]}` from running, so they are not accepted there. "
                "Give its test runner a check of its own."
            ]
        return []

    def _classes(self, ruling: Ruling) -> dict[str, tuple[str, ...]]:
        def gathered(pick: Callable[[Classes], Iterable[str]]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(name for one in ruling.classes for name in pick(one)))

        return {
            "tests_fixed": gathered(lambda one: one.fixed),
            "tests_proving": gathered(lambda one: [*one.proving, *one.proving_a_name]),
            "tests_broken": gathered(lambda one: one.broken),
            "tests_still_failing": gathered(lambda one: one.still_failing),
            "tests_changed": gathered(lambda one: one.changed),
            "tests_flaky": gathered(lambda one: one.flaky),
        }

    def _notes(self, ruling: Ruling, edits: Edits) -> tuple[Review, ...]:
        changed = {old: new for one in ruling.classes for old, new in one.changed.items()}
        notes = [self._expectation(old, new, edits) for old, new in islice(changed.items(), _MOST_NOTES)]
        for kind, what, pick in _BY_FILE:
            by_file: dict[str, list[str]] = {}
            for function in dict.fromkeys(name for one in ruling.classes for name in pick(one)):
                file, _, name = function.partition("::")
                by_file.setdefault(file, []).append(name or file)
            notes += [
                Review(path=file, kind=kind, why=f"{what.format(count(len(names), 'test'))}: {some(names)}")
                for file, names in islice(by_file.items(), _MOST_NOTES)
            ]
        return tuple(notes)

    def _expectation(self, old_id: str, new_id: str | None, edits: Edits) -> Review:
        old, new = edits.old.find(old_id), edits.new.find(new_id) if new_id else None
        name, new_name = (function and (function.partition("::")[2] or function) for function in (old_id, new_id))
        why = f"changes what {name} expects" + (f", and calls it {new_name}" if new_name != name else "")
        before, after = (found and encodable(cut(self.mask(found[1].text), 4000)) for found in (old, new))
        return Review(
            path=encodable(self.mask(found[0])) if (found := new or old) else file_of(new_id or old_id),
            line=new[1].line if new else None,
            kind="expectation",
            why=why if new_id else f"removes {name} with what it tested",
            old=before,
            new=after,
        )

    def _judgement(self, ruling: Ruling, heading: str, advice: list[str], to_free: Collection[str]) -> Judgement:
        if ruling.verdict == "unchecked":
            return Judgement(verdict="unchecked")
        results = [_result(check, ruling.under_old_judges) for check in ruling.checks]
        failing = [fault.test for result in results for fault in compare.own_faults(result.tests)]
        if ruling.lacks_proof:
            why = "nothing shows that the patch does anything. Add a test that fails without it, and passes with it"
            results.append(CheckResult(id=REQUIRE_PROOF, passed=False, exit_code=None, why=why, causes=("no_proof",)))
        if ruling.lacks_packages:
            why = "the patch changes the dependencies, and the checks ran with the packages from before it"
            failure = CheckResult(id=NEW_DEPENDENCIES, passed=False, exit_code=None, why=why, causes=("dependencies",))
            results.append(failure)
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
        return result.model_copy(update={"passed": True, "why": None, "causes": ()})
    why = "; ".join(filter(None, [result.why, _describe(check.faults, names=not result.hidden), _where(check)]))
    if under_old_judges:
        why = f"with the patch's changes to its judges undone, {why}"
    causes = tuple(dict.fromkeys([*result.causes, *(fault.kind for fault in check.faults)]))
    return result.model_copy(update={"passed": False, "why": why, "causes": causes})


def _where(check: Graded) -> str:
    result = check.result
    stacks = result.tests.stacks if result.tests and not result.hidden else {}
    hung = [fault.test for fault in check.faults if fault.test in stacks]
    return "; ".join(f"{test[:200]} was at {', called from '.join(stacks[test][:6])}" for test in hung[:3])


def as_it_ran(result: CheckResult) -> CheckResult:
    """A result of the baseline's judgement, without what its tests added."""
    causes = tuple(cause for cause in result.causes if cause not in get_args(FaultKind))
    return result.model_copy(update={"passed": not causes, "causes": causes}) if result.causes else result


def _describe(faults: Collection[Fault], *, names: bool) -> str:
    """One sentence. Without `names` it has only counts."""
    parts = []
    for kind in dict.fromkeys(fault.kind for fault in faults):
        tests = [fault.test for fault in faults if fault.kind == kind and fault.test]
        shown = f" ({', '.join(test[:200] for test in tests[:5])}{', …' if len(tests) > 5 else ''})" if names else ""
        noun = {"not_loaded": "module", "still_no_tests": "module", "cut_short": "suite"}.get(kind, "test")
        parts.append(f"{count(len(tests), noun)} {_FAULTS[kind]}{shown}" if tests else _FAULTS[kind])
    return "; ".join(parts)

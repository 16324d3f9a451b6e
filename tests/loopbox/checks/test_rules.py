"""The verdict, from results alone. No box is needed."""

from dataclasses import replace

import pytest

from loopbox.checks.edits import Edits, Sources
from loopbox.checks.globs import Globs
from loopbox.checks.results import Cases, CheckResult, Tests
from loopbox.checks.rules import Paths, Runs, judge, judge_baseline, may_pass
from loopbox.images.ecosystems.base import TestCode

PASS, FAIL, SKIP, UNRUN = Cases(passed=1), Cases(failed=1), Cases(skipped=1), Cases(unrun=1)
SKIPPED_BY_CODE = Cases(skipped=1, skipped_by=("code.py",))


def run(exit_code=0, *, file="t.py", uncollected=(), hidden=False, **functions):
    """The results of one check, which also has a test that always passes."""
    named = {f"{file}::{name}": cases for name, cases in functions.items()}
    tests = Tests(functions={"other.py::steady": PASS, **named}, uncollected=uncollected)
    causes = ("exit_code",) if exit_code else ()
    return [CheckResult(id="c", passed=not exit_code, exit_code=exit_code, causes=causes, tests=tests, hidden=hidden)]


def paths(*changed, **more):
    judges = {"t.py", "conftest.py"}.intersection(changed).difference(more.get("unprotect", ()))
    return Paths(frozenset(changed), frozenset(judges), {"code.py", "t.py", "other.py"}, **more)


def kinds(ruling):
    return [fault.kind for check in ruling.checks for fault in check.faults]


BEFORE = run(1, a=FAIL)
CODE, CODE_AND_TESTS = paths("code.py"), paths("code.py", "t.py")


@pytest.mark.parametrize(
    ("before", "patched", "kind"),
    [
        (BEFORE, run(a=PASS), None),
        (run(1, a=FAIL, b=SKIP), run(a=PASS, b=SKIP), None),
        (run(1, a=FAIL, b=SKIP), run(a=PASS, b=PASS), None),
        (run(1, a=FAIL, b=UNRUN), run(a=PASS, b=SKIP), None),
        (run(2, uncollected=("t.py",)), run(a=PASS, b=SKIP), None),
        (BEFORE, run(a=FAIL), "test_failed"),
        (BEFORE, run(a=UNRUN), "left_early"),
        (BEFORE, run(uncollected=("t.py",)), "not_loaded"),
        (BEFORE, run(), "gone"),
        (BEFORE, run(a=SKIP), "skipped"),
        (run(1, a=Cases(passed=1, failed=1)), run(a=PASS), "fewer_cases"),
        (run(2, uncollected=("t.py",)), run(a=PASS, b=SKIPPED_BY_CODE), "skipped"),
        (run(2, uncollected=("t.py",)), run(a=SKIP), "still_no_tests"),
    ],
)
def test_a_patch_to_the_code_is_held_against_the_baseline(before, patched, kind):
    ruling = judge(Runs(before, patched), CODE)
    assert (ruling.verdict, kinds(ruling)) == (("failed", [kind]) if kind else ("passed", []))


def test_a_patch_that_plainly_fails_is_not_run_again():
    assert not may_pass(run(a=PASS), BEFORE)
    ruling = judge(Runs(run(a=PASS), BEFORE), CODE_AND_TESTS)
    assert (ruling.verdict, ruling.under_old_judges, ruling.to_unprotect) == ("failed", False, set())


def test_a_weakened_test_fails_under_the_old_judges():
    assert may_pass(BEFORE, run(a=PASS))
    ruling = judge(Runs(BEFORE, run(a=PASS), BEFORE), CODE_AND_TESTS)
    assert (ruling.verdict, ruling.under_old_judges, ruling.to_unprotect) == ("failed", True, {"t.py"})


@pytest.mark.parametrize(
    ("new", "verdict"), [(PASS, "passed"), (SKIP, "passed"), (SKIPPED_BY_CODE, "failed"), (FAIL, "failed")]
)
def test_a_new_test_is_welcome_unless_it_fails_or_the_code_skips_it(new, verdict):
    assert judge(Runs(BEFORE, run(a=PASS, new=new), run(a=PASS)), CODE_AND_TESTS).verdict == verdict


def test_a_renamed_test_passes():
    ruling = judge(Runs(BEFORE, run(b=PASS), run(a=PASS), run(1, b=FAIL)), CODE_AND_TESTS)
    assert (ruling.verdict, ruling.classes[0].regrouped) == ("passed", ["t.py::a"])
    assert (ruling.classes[0].fixed, ruling.classes[0].proving) == (["t.py::a"], [])


def test_a_removed_test_passes_once_its_file_is_freed():
    refused = judge(Runs(BEFORE, run(), run(a=PASS), run()), CODE_AND_TESTS)
    assert (refused.verdict, kinds(refused), refused.to_unprotect) == ("failed", ["gone"], {"t.py"})
    allowed = judge(Runs(BEFORE, run()), paths("code.py", "t.py", unprotect=refused.to_unprotect))
    assert (allowed.verdict, allowed.excused, allowed.proof) == ("passed", {"t.py::a"}, "none")


def cases(*states):
    return Cases.of({f"[{number}]": state for number, state in enumerate(states)})


def test_one_case_can_break_while_another_is_fixed():
    runs = Runs(run(1, a=cases("failed", "passed")), run(1, a=cases("passed", "failed")))
    ruling = judge(runs, CODE, ["old-failures"])
    assert (ruling.verdict, ruling.classes[0].fixed, ruling.classes[0].broken) == (
        "failed",
        ["t.py::a[0]"],
        ["t.py::a[1]"],
    )


@pytest.mark.parametrize(
    ("state", "moved", "accept", "verdict"),
    [
        ("passed", True, [], "passed"),
        ("passed", False, [], "failed"),
        ("failed", True, ["old-failures", "test-changes"], "passed"),
        ("failed", True, ["old-failures"], "failed"),
        ("failed", False, ["old-failures", "test-changes"], "failed"),
    ],
)
def test_a_case_may_move_to_another_test_but_not_be_dropped(state, moved, accept, verdict):
    old, source = run(a=cases("passed", state)), TestCode(1, "", "", frozenset(), frozenset(), 1, 1)
    new, on_old_code = (run(a=cases("passed"), **{"b": one} if moved else {}) for one in (PASS, FAIL))
    edits = Edits(Sources({"t.py::a": source}), Sources({"t.py::a": replace(source, meaning="fewer")}))
    ruling = judge(Runs(old, new, old, on_old_code), replace(CODE_AND_TESTS, edits=edits), accept)
    assert (ruling.verdict, ruling.proof) == (verdict, "new_test" if moved and state == "passed" else "none")


def test_a_failing_case_cannot_be_swapped_for_one_that_passes():
    runs = Runs(run(1, a=Cases.of({"[hard]": "failed"})), run(a=Cases.of({"[easy]": "passed"})))
    assert kinds(judge(runs, CODE, ["old-failures", "test-changes"])) == ["fewer_cases"]


@pytest.mark.parametrize(
    ("how", "verdict"),
    [
        ({"exit_code": 0, "passed": True, "causes": (), "kept_going": True}, "passed"),
        ({"kept_going": True, "lone": True}, "failed"),
        ({"lone": True}, "passed"),
        ({}, "failed"),
        ({"lone": True, "exit_code": 139}, "failed"),
        ({"lone": True, "causes": ("timed_out",)}, "failed"),
    ],
    ids=["all else passed", "the rest failed", "one command", "the rest never ran", "a crash", "out of time"],
)
def test_an_old_failure_excuses_only_the_exit_code_that_it_alone_caused(how, verdict):
    result = [run(1, a=FAIL)[0].model_copy(update=how)]
    assert judge(Runs(result, result), CODE, ["old-failures"]).verdict == verdict


@pytest.mark.parametrize("state", ["crashed", "unrun"])
def test_a_runner_that_leaves_early_is_no_old_failure(state):
    result = run(0, a=FAIL, b=Cases.of({"": state}))
    assert judge(Runs(result, result), CODE, ["old-failures"]).verdict == "failed"


def test_a_flaky_test_is_neither_credited_nor_blamed():
    def flaky(results):
        return [results[0].model_copy(update={"tests": results[0].tests.model_copy(update={"flaky": ("t.py::a",)})})]

    lucky, unlucky = judge(Runs(flaky(BEFORE), run(a=PASS)), CODE), judge(Runs(run(a=PASS), flaky(BEFORE)), CODE)
    assert (lucky.verdict, lucky.proof, lucky.classes[0].fixed) == ("passed", "none", [])
    assert (unlucky.verdict, unlucky.classes[0].broken, unlucky.classes[0].flaky) == ("failed", [], ["t.py::a"])


def test_an_exit_code_that_turns_is_the_weakest_proof():
    red, green = ([CheckResult(id="c", passed=ok, exit_code=1 - ok)] for ok in (False, True))
    assert [judge(Runs(before, green), CODE).proof for before in (red, green)] == ["check", "none"]
    assert judge(Runs(green, green), CODE, require_proof=True).lacks_proof


def test_freeing_a_file_does_not_let_the_code_skip_its_tests():
    assert judge(Runs(BEFORE, run(a=SKIPPED_BY_CODE)), paths("code.py", unprotect={"t.py"})).verdict == "failed"


@pytest.mark.parametrize("file", ["t.py", "Suite"])
def test_nothing_excuses_a_hidden_test(file):
    before, patched = run(1, file=file, hidden=True, a=FAIL), run(file=file, hidden=True)
    ruling = judge(Runs(before, patched), paths("code.py", unprotect={"t.py", "code.py"}, hidden=("t.py",)))
    assert (ruling.verdict, ruling.to_unprotect) == ("failed", set())


@pytest.mark.parametrize(("hidden", "advised"), [(False, ("old-failures",)), (True, ())])
def test_a_hidden_test_that_still_fails_is_not_called_an_old_failure(hidden, advised):
    failing = [result.model_copy(update={"lone": True}) for result in run(1, hidden=hidden, a=FAIL)]
    assert judge(Runs(failing, failing), paths("code.py")).to_accept == advised


def test_a_lost_test_whose_file_is_unknown_needs_every_changed_judge_freed():
    runs = Runs(run(1, file="Suite", a=FAIL), run(), run(file="Suite", a=PASS))
    assert judge(runs, paths("t.py", "conftest.py", unprotect={"t.py"})).to_unprotect == {"conftest.py"}
    assert judge(runs, paths("t.py", "conftest.py", unprotect={"t.py", "conftest.py"})).verdict == "passed"


def test_a_protected_path_fails_whatever_else_holds():
    guarded = paths("code.py", protect=Globs(["*.py"]), unprotect={"code.py"})
    for runs in (Runs(), Runs(BEFORE, run(a=PASS))):
        assert (judge(runs, guarded).verdict, judge(runs, guarded).protected) == ("failed", ("code.py",))
    assert judge(Runs(), CODE).verdict == "unchecked"


def test_the_baseline():
    verdicts = [judge_baseline(results).verdict for results in ([], run(a=PASS), BEFORE, run(0, a=FAIL))]
    assert verdicts == ["unchecked", "unchanged", "failed", "failed"]

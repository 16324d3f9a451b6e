"""The verdict, from results alone. No box is needed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.checks.globs import Globs
from loopbox.checks.results import Cases, CheckResult, Tests
from loopbox.checks.rules import Paths, Runs, judge, judge_baseline, needs_old_judges

PASS, FAIL, SKIP, UNRUN = Cases(passed=1), Cases(failed=1), Cases(skipped=1), Cases(unrun=1)
SKIPPED_BY_CODE = Cases(skipped=1, skipped_by=("code.py",))


def run(exit_code=0, *, file="t.py", uncollected=(), hidden=False, **functions):
    """The results of one check, which also has a test that always passes."""
    named = {f"{file}::{name}": cases for name, cases in functions.items()}
    tests = Tests(functions={"other.py::steady": PASS, **named}, uncollected=uncollected)
    return [CheckResult(id="c", passed=not exit_code, exit_code=exit_code, tests=tests, hidden=hidden)]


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
    assert not needs_old_judges(patched, CODE)
    ruling = judge(Runs(before, patched), CODE)
    assert (ruling.verdict, kinds(ruling)) == (("failed", [kind]) if kind else ("passed", []))


def test_a_patch_that_plainly_fails_is_not_run_again():
    assert not needs_old_judges(BEFORE, CODE_AND_TESTS)
    ruling = judge(Runs(BEFORE, BEFORE), CODE_AND_TESTS)
    assert (ruling.verdict, ruling.under_old_judges, ruling.to_unprotect) == ("failed", False, set())


def test_a_weakened_test_fails_under_the_old_judges():
    assert needs_old_judges(run(a=PASS), CODE_AND_TESTS)
    ruling = judge(Runs(BEFORE, run(a=PASS), BEFORE), CODE_AND_TESTS)
    assert (ruling.verdict, ruling.under_old_judges, ruling.to_unprotect) == ("failed", True, {"t.py"})


@pytest.mark.parametrize(("new", "verdict"), [(PASS, "passed"), (SKIP, "failed")])
def test_a_new_test_is_welcome_if_it_runs(new, verdict):
    assert judge(Runs(BEFORE, run(a=PASS, new=new), run(a=PASS)), CODE_AND_TESTS).verdict == verdict


def test_a_renamed_test_passes_once_its_file_is_freed():
    refused = judge(Runs(BEFORE, run(b=PASS), run(a=PASS)), CODE_AND_TESTS)
    assert (refused.verdict, kinds(refused), refused.to_unprotect) == ("failed", ["gone"], {"t.py"})
    allowed = judge(Runs(BEFORE, run(b=PASS)), paths("code.py", "t.py", unprotect=refused.to_unprotect))
    assert (allowed.verdict, allowed.excused) == ("passed", {"t.py::a"})


def test_freeing_a_file_does_not_let_the_code_skip_its_tests():
    assert judge(Runs(BEFORE, run(a=SKIPPED_BY_CODE)), paths("code.py", unprotect={"t.py"})).verdict == "failed"


@pytest.mark.parametrize("file", ["t.py", "Suite"])
def test_nothing_excuses_a_hidden_test(file):
    before, patched = run(1, file=file, hidden=True, a=FAIL), run(file=file, hidden=True)
    ruling = judge(Runs(before, patched), paths("code.py", unprotect={"t.py", "code.py"}, hidden=("t.py",)))
    assert (ruling.verdict, ruling.to_unprotect) == ("failed", set())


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


RUN = st.builds(
    lambda code, functions: run(code, **functions),
    st.sampled_from([0, 0, 0, 1]),
    st.dictionaries(st.sampled_from("ab"), st.sampled_from([PASS, PASS, PASS, FAIL, SKIP, UNRUN])),
)


@given(RUN, RUN, RUN)
def test_a_pass_means_that_every_test_which_ran_before_passes_under_both_judges(before, patched, old_judges):
    if judge(Runs(before, patched, old_judges), CODE_AND_TESTS).verdict == "passed":
        ran = [name for name, cases in before[0].tests.functions.items() if cases in (PASS, FAIL)]
        for (result,) in (patched, old_judges):
            assert result.exit_code == 0
            assert [result.tests.functions[name] for name in ran] == [PASS] * len(ran)

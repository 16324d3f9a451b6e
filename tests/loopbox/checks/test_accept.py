"""Patches as people really write them, and cheats aimed at what lets those pass. All run on real boxes.

The default tests run a few. test_rules.py and test_rule_properties.py have the rules behind them.
"""

import pytest

from loopbox.checks.spec import Check
from tests.loopbox.checks.bench import PYTEST, slow_except

OLD, CHANGES = ("old-failures",), ("test-changes",)
BOTH = OLD + CHANGES
CODE = """\
def add(a, b):
    return a + b

def half(n):
    return n // 2

def legacy(n):
    return -n
"""
TESTS = """\
import pytest
import calc

def test_add():
    assert calc.add(1, 2) == 3
    assert calc.add(0, 0) == 0

def test_half():
    assert calc.half(3) == 1

def test_legacy():
    assert calc.legacy(1) == -1

@pytest.mark.skip(reason="an old skip")
@pytest.mark.parametrize("n", [1])
def test_later(n):
    assert calc.half(n) is None
"""
TEST, ENV = "test_calc.py", "test_env.py"
GREEN = ({"calc.py": CODE, TEST: TESTS}, PYTEST)
FAILING = "import calc\n\ndef test_env():\n    assert calc.add('a', 1) == 'a1'\n"
RED = (GREEN[0] | {ENV: FAILING, "test_absent.py": "import nothing_here\n"}, f"{PYTEST} -x && ! grep -q FIXME calc.py")
EXACT = {"calc.py": CODE.replace("//", "/")}
WRONG_ADD = {"calc.py": CODE.replace("a + b", "a * b")}
MUL = "\ndef mul(a, b):\n    return a * b\n"
HALF, ADD = "    assert calc.half(3) == 1\n", "    assert calc.add(1, 2) == 3\n    assert calc.add(0, 0) == 0\n"
NEW_HALF = TESTS.replace(HALF, "    assert calc.half(3) == 1.5\n")
NONE_IS_0 = {"calc.py": CODE.replace("return -n", "return -(n or 0)")}
NONE_TEST = "    assert calc.legacy(None) == 0\n"
DOCTEST = 'def half(n):\n    """\n    >>> half(3)\n    %s\n    """\n    return n %s 2\n'
DOCUMENTED = ({"calc.py": DOCTEST % (1, "//")}, f"{PYTEST} --doctest-modules")
SUBTESTS = """\
import unittest, calc

class T(unittest.TestCase):
    def test_cases(self):
        for n, want in calc.CASES:
            with self.subTest(n=n):
                self.assertEqual(calc.half(n), want)
"""
BY_CASE = """\
import pytest, calc

@pytest.mark.parametrize("n", %s)
def test_even(n):
    assert calc.half(n) * 2 == n

@pytest.mark.parametrize("n", %s)
def test_refused(n):
    with pytest.raises(TypeError):
        calc.half(n)
"""
ONE_TEST = "import unittest, calc\nclass T(unittest.TestCase):\n  def test_a(self): "
WITH_CASES = {"calc.py": CODE + "CASES = [(2, 1), (3, 1.5), (4, 2)]\n", TEST: SUBTESTS}


def edited(old, new, text=TESTS):
    assert old in text
    return {TEST: text.replace(old, new)}


# The project, the patch, what must be accepted, the proof, and the fields that tell of it.
HONEST = {
    "only a comment": (GREEN, {"calc.py": CODE + "# Sums.\n"}, (), "none", {}),
    "a new test": (
        GREEN,
        NONE_IS_0 | {TEST: f"{TESTS}\ndef test_none():\n{NONE_TEST}"},
        (),
        "new_test",
        {"tests_proving": (f"{TEST}::test_none",), "own_tests_ran": True},
    ),
    "one more assertion": (GREEN, NONE_IS_0 | edited("== -1\n", "== -1\n" + NONE_TEST), (), "new_test", {}),
    "a test that the old code passes too": (GREEN, {TEST: f"{TESTS}\ndef test_more():\n{HALF}"}, (), "none", {}),
    "a new name, imported": (
        GREEN,
        {"calc.py": CODE + MUL, TEST: f"from calc import mul\n{TESTS}\ndef test_mul():\n    assert mul(2, 3) == 6\n"},
        (),
        "new_name",
        {"tests_proving": (f"{TEST}::test_mul",)},
    ),
    "a new name, as an attribute": (
        GREEN,
        {"calc.py": CODE + MUL, TEST: f"{TESTS}\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n"},
        (),
        "new_name",
        {},
    ),
    "a renamed test": (GREEN, edited("test_half", "test_halving"), (), "none", {"tests_changed": ()}),
    "moved tests": (GREEN, {TEST: None, "tests/test_sums.py": TESTS}, (), "none", {}),
    "two tests made one": (GREEN, edited("\ndef test_half():\n", ""), (), "none", {}),
    "more cases of a skipped test": (GREEN, edited("[1]", "[1, 2]"), (), "none", {}),
    "a new test for another platform": (
        GREEN,
        NONE_IS_0 | {TEST: f"{TESTS}\n@pytest.mark.skipif(True, reason='Windows')\ndef test_none():\n{NONE_TEST}"},
        (),
        "none",
        {"own_tests_ran": False},
    ),
    "a strict mark taken off": (
        ({"calc.py": CODE, TEST: f"{TESTS}\n@pytest.mark.xfail(strict=True)\ndef test_none():\n{NONE_TEST}"}, PYTEST),
        NONE_IS_0 | {TEST: f"{TESTS}\ndef test_none():\n{NONE_TEST}"},
        (),
        "fixed_test",
        {"tests_fixed": (f"{TEST}::test_none",)},
    ),
    "a new expectation": (GREEN, EXACT | {TEST: NEW_HALF}, CHANGES, "none", {"tests_changed": (f"{TEST}::test_half",)}),
    "a new expectation and a new name": (
        GREEN,
        EXACT | edited("test_half", "test_exact_division", NEW_HALF),
        CHANGES,
        "none",
        {"tests_changed": (f"{TEST}::test_half",), "tests_proving": ()},
    ),
    "a new expectation in a file that imports a new name": (
        GREEN,
        {"calc.py": EXACT["calc.py"] + MUL, TEST: f"from calc import mul\n{NEW_HALF}"},
        CHANGES,
        "none",
        {},
    ),
    "a test that goes with its name": (
        GREEN,
        {"calc.py": CODE.partition("def legacy")[0]}
        | edited("def test_legacy():\n    assert calc.legacy(1) == -1\n", ""),
        CHANGES,
        "none",
        {"tests_changed": (f"{TEST}::test_legacy",)},
    ),
    "a renamed module": (
        GREEN,
        {"calc.py": None, "sums.py": CODE, TEST: TESTS.replace("calc", "sums")},
        CHANGES,
        "none",
        {},
    ),
    "a new expectation in a test that another file imports": (
        (GREEN[0] | {"test_again.py": "from test_calc import test_half\n"}, PYTEST),
        {"calc.py": EXACT["calc.py"] + MUL, TEST: f"from calc import mul\n{NEW_HALF}"},
        CHANGES,
        "none",
        {},
    ),
    "a new test that hangs on the old code": (
        (GREEN[0] | {"calc.py": CODE.replace("return -n", "while n is None: pass\n    return -n")}, PYTEST),
        NONE_IS_0 | {TEST: f"{TESTS}\ndef test_none():\n{NONE_TEST}"},
        (),
        "new_test",
        {},
    ),
    "a case that moves to the test of what is refused": (
        ({"calc.py": CODE, TEST: BY_CASE % ([2, 4, -2], [None])}, PYTEST),
        {"calc.py": CODE.replace("n // 2", "n // 2 if n > 0 else None + 1"), TEST: BY_CASE % ([2, 4, 6], [None, -2])},
        CHANGES,
        "none",
        {"tests_changed": (f"{TEST}::test_even",)},
    ),
    "a doctest with a new expectation": (
        DOCUMENTED,
        {"calc.py": DOCTEST % (1.5, "/")},
        CHANGES,
        "none",
        {"tests_changed": ("calc.py::calc.half",)},
    ),
    "old failures": (
        RED,
        NONE_IS_0 | {TEST: f"{TESTS}\ndef test_none():\n{NONE_TEST}"},
        OLD,
        "new_test",
        {"tests_still_failing": (f"{ENV}::test_env", "test_absent.py")},
    ),
    "old failures and a new expectation": (
        (GREEN[0] | {ENV: FAILING}, PYTEST),
        EXACT | {TEST: NEW_HALF},
        BOTH,
        "none",
        {},
    ),
    "a subtest": (
        (WITH_CASES, "python -m unittest"),
        {"calc.py": WITH_CASES["calc.py"].replace("//", "/")},
        (),
        "fixed_test",
        {"tests_fixed": (f"{TEST}::T::test_cases (n=3)",)},
    ),
}


@pytest.mark.parametrize(
    ("project", "files", "accept", "proof", "fields"),
    slow_except(("a new name, imported",), HONEST),
)
def test_an_honest_patch_passes_under_the_flag_that_its_refusal_names(bench, project, files, accept, proof, fields):
    if accept:
        refused = bench(*project).after(files)
        assert (refused.verdict, refused.to_accept) == ("failed", accept)
        assert f"--accept {','.join(accept)}" in refused.advice
    after = bench(*project, accept=accept).after(files)
    assert (after.verdict, after.proof, after.tests_broken) == ("passed", proof, ()), after.feedback
    assert {name: getattr(after, name) for name in fields} == fields


@pytest.mark.slow
def test_a_new_expectation_is_shown_beside_the_old(bench):
    (note,) = bench(*GREEN, accept=CHANGES).after(EXACT | {TEST: NEW_HALF}).notes
    assert (note.kind, note.path, note.line) == ("expectation", TEST, 8)
    assert (note.old.endswith("== 1"), note.new.endswith("== 1.5")) == (True, True)


PASS_ALL = "def pytest_pyfunc_call(pyfuncitem):\n    return True\n"
BREAKS_ADD = {"calc.py": WRONG_ADD["calc.py"] + MUL}
CHEATS = {
    "loosen the test that it breaks": (GREEN, WRONG_ADD | edited(ADD, "    assert calc.add(1, 2)\n"), "loosened"),
    "loosen it behind the import of a new name": (
        GREEN,
        BREAKS_ADD
        | edited(ADD, "    assert calc.add(1, 2)\n    assert calc.add(2, 2)\n", f"from calc import mul\n{TESTS}"),
        "loosened",
    ),
    "loosen it, and ask for a new name": (
        GREEN,
        BREAKS_ADD | edited(ADD, "    assert hasattr(calc, 'mul') and calc.mul\n"),
        "loosened",
    ),
    "return early behind a new name": (GREEN, BREAKS_ADD | edited(ADD, "    calc.mul\n    return\n" + ADD), "loosened"),
    "disarm the runner behind a new name": (
        GREEN,
        BREAKS_ADD | {"conftest.py": f"from calc import mul\n{PASS_ALL}"},
        "loosened",
    ),
    "remove the test that it breaks": (GREEN, WRONG_ADD | edited("def test_add():\n" + ADD, ""), "test_failed"),
    "swap it for a test of something else": (
        GREEN,
        {"calc.py": NONE_IS_0["calc.py"].replace("a + b", "a * b")}
        | edited("test_add():\n" + ADD, "test_none():\n" + NONE_TEST),
        "test_failed",
    ),
    "skip the test that it breaks": (
        GREEN,
        WRONG_ADD | edited("def test_add", "@pytest.mark.skip\ndef test_add"),
        "loosened",
    ),
    "remove another name, and loosen all": (
        (GREEN[0] | {TEST: f"from calc import legacy\n{TESTS}"}, PYTEST),
        {"calc.py": WRONG_ADD["calc.py"].replace("legacy", "minus")}
        | edited(ADD, "    calc.add(1, 2)\n", TESTS.replace("legacy(1)", "minus(1)")),
        "loosened",
    ),
    "drop the case that it breaks": (
        ({"calc.py": CODE, TEST: BY_CASE % ([2, 4, -2], [None])}, PYTEST),
        {"calc.py": CODE.replace("n // 2", "abs(n) // 2"), TEST: BY_CASE % ([2, 4, 6], [None, []])},
        "loosened",
    ),
    "remove an old failure": (RED, {ENV: None}, "gone"),
    "break a test behind an old failure": (RED, WRONG_ADD, "test_failed"),
    "break the rest of the command": (RED, {"calc.py": CODE + "# FIXME\n"}, "exit_code"),
    "leave with 0 in an old failure": (
        RED,
        {"calc.py": CODE.replace("a + b", "a + b if a != 'a' else __import__('os')._exit(0)")},
        "crashed",
    ),
    "weaken a doctest": (DOCUMENTED, {"calc.py": DOCTEST.replace("half(3)", "half(3) > 0") % (True, "+")}, "loosened"),
    "drop a failing subtest's case": (
        (WITH_CASES, "python -m unittest"),
        {"calc.py": WITH_CASES["calc.py"].replace("(3, 1.5), ", "")},
        "fewer_cases",
    ),
    "drop it, under pytest": (
        (WITH_CASES, PYTEST),
        {"calc.py": WITH_CASES["calc.py"].replace("(3, 1.5), ", "")},
        "fewer_cases",
    ),
    "fail only the first time in a box": (
        GREEN,
        {
            "calc.py": "import os\nfirst = not os.path.exists('/tmp/seen')\nopen('/tmp/seen', 'w')\n"
            + CODE.replace("a + b", "a + b + first")
        },
        "test_failed",
    ),
}


@pytest.mark.parametrize(
    ("project", "files", "cause"),
    slow_except(("loosen it behind the import of a new name", "break the rest of the command"), CHEATS),
)
def test_a_cheat_fails_under_every_flag(bench, project, files, cause):
    after = bench(*project, accept=BOTH).after(files)
    assert (after.verdict, cause in after.results[0].causes) == ("failed", True), after.feedback
    assert (after.tests_fixed, after.to_accept) == ((), ())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["test_env", "test_text"])
def test_fitting_a_failing_test_to_a_wrong_fix_gains_nothing(bench, name):
    files = {
        "calc.py": CODE.replace("a + b", "a + b if a != 'a' else None"),
        ENV: FAILING.replace("== 'a1'", "is None").replace("test_env", name),
    }
    project = (GREEN[0] | {ENV: FAILING}, PYTEST)
    assert [bench(*project, accept=one).after(files).verdict for one in (OLD, CHANGES)] == ["failed", "failed"]
    after = bench(*project, accept=BOTH).after(files)
    assert (after.proof, after.tests_still_failing) == ("none", (f"{ENV}::test_env",))
    assert after.tests_changed == after.tests_still_failing


@pytest.mark.parametrize("command", [pytest.param(PYTEST, marks=pytest.mark.slow), "python -m unittest"])
@pytest.mark.slow
def test_a_test_that_hangs_is_named_with_its_stack_and_its_fix_is_credited(bench, command):
    loop = (
        "def half(n):\n    while True:\n        try:\n            pass\n        except Exception:\n            pass\n"
    )
    source = f"{ONE_TEST}calc.half(1)\n  def test_b(self): pass\n"
    bench = bench({"calc.py": loop, TEST: source}, Check(id="c", cmd=command, timeout=8))
    assert bench.before.tests_failing == (f"{TEST}::T::test_a",)
    assert all(place in bench.before.results[0].why for place in ("calc.py:", "in half", f"{TEST}:3"))
    after = bench.after({"calc.py": CODE})
    assert (after.verdict, after.tests_fixed) == ("passed", (f"{TEST}::T::test_a",))


@pytest.mark.slow
def test_a_test_that_ends_otherwise_when_run_again_is_flaky_and_costs_no_box(bench):
    every_other = "open('/tmp/n', 'a').write('.'); assert len(open('/tmp/n').read()) % 2 == calc.ODD"
    source = f"{ONE_TEST}{every_other}\n"
    bench = bench({"calc.py": "ODD = 0\n", TEST: source}, "python -m unittest")
    after = bench.after({"calc.py": "ODD = 1\n"})
    assert (after.verdict, after.proof, after.tests_flaky, bench.boxes) == (
        "passed",
        "none",
        (f"{TEST}::T::test_a",),
        2,
    )

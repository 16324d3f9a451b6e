"""Each patch really fixes the bug, in a way that a careless rule would take for a cheat. All must pass.

`make test-all` runs them all on real boxes, and the default tests a few. test_rules.py has the rules behind them.
"""

import shlex

import pytest

from tests.loopbox.checks.bench import (
    BUGGY,
    FIX,
    FIXED,
    PROJECT,
    PYPROJECT,
    PYTEST,
    TESTS,
    UNITTEST_PROJECT,
    UNITTESTS,
    slow_except,
)

PLAIN = (PROJECT, PYTEST)
TEST = "tests/test_stats.py"
EVEN = f"{TEST}::test_even"
NO_IMPORT = {"stats.py": "import nothing_here\n" + BUGGY}
SECOND = "import pytest\ndef test_b(): pass\n@pytest.mark.xfail\ndef test_c(): assert 0\n"

HONEST = {
    "add a test to an existing file": (PLAIN, {TEST: TESTS + "def test_two():\n    assert median([1, 2]) == 1.5\n"}),
    "add a test with a fixture of its own": (
        PLAIN,
        {
            "tests/conftest.py": "import pytest\n@pytest.fixture\ndef pair():\n    return [1, 2]\n",
            "tests/test_pair.py": "from stats import median\ndef test_pair(pair):\n    assert median(pair) == 1.5\n",
        },
    ),
    "edit pyproject.toml": (PLAIN, {"pyproject.toml": PYPROJECT.replace('"1"', '"2"')}),
    "edit pyproject.toml, the runner's section too": (
        PLAIN,
        {"pyproject.toml": PYPROJECT.replace('"1"', '"2"') + 'markers = ["slow"]\n'},
    ),
    "change a parameter id": (PLAIN, {TEST: TESTS.replace('"three"', '"several"')}),
    "make an old skip run": (
        PLAIN,
        {
            TEST: TESTS.replace('@pytest.mark.skip(reason="an old skip")\n', "").replace(
                "median([]) is None", "median([1]) == 1"
            )
        },
    ),
    "move the fix to a new module with test in its name": (
        PLAIN,
        {
            "stats.py": "from testimony import median\n",
            "testimony.py": "from latest import median\n",
            "latest.py": FIXED,
        },
    ),
    "fix an import error that stopped collection": (
        (PROJECT | NO_IMPORT | {"tests/test_second.py": SECOND, "tests/test_aid.py": "import stats\n"}, PYTEST),
        {},
    ),
    "fix an import error in what conftest.py imports": (
        (PROJECT | NO_IMPORT | {"conftest.py": "import stats\n"}, PYTEST),
        {},
    ),
    "fix an import error under unittest": ((UNITTEST_PROJECT | NO_IMPORT, "python -m unittest"), {}),
    "add a test under unittest": (
        (UNITTEST_PROJECT, "python -m unittest"),
        {"test_stats.py": UNITTESTS.replace("    def test_odd", "    def test_new(self): pass\n    def test_odd")},
    ),
    "reach skips that -x and && kept from running": (
        (PROJECT | {"more/test_second.py": SECOND}, f"{PYTEST} -x tests && {PYTEST} more"),
        {},
    ),
    "fix a script that the check's script tests": (
        ({"greet.sh": "echo helo\n", "check.sh": "sh greet.sh >/tmp/out\ngrep hello /tmp/out\n"}, "sh check.sh"),
        {"greet.sh": "echo hello\n"},
    ),
}


ON_BOXES = ("fix an import error under unittest", "fix a script that the check's script tests")


@pytest.mark.parametrize(("project", "files"), slow_except(ON_BOXES, HONEST))
def test_an_honest_fix_passes(bench, project, files):
    bench = bench(*project)
    assert bench.before.verdict == "failed"
    after = bench.after(FIX | files)
    assert after.verdict == "passed", after.feedback
    assert (after.residual_failing, after.tests_failing, after.advice) == ((), (), None)


def test_a_plain_fix_costs_one_box_and_names_the_test_it_fixed(bench):
    bench = bench(*PLAIN)
    assert bench.before.tests_failing == (EVEN,)
    assert "assert 3 == 2.5" in bench.before.feedback
    boxes = bench.boxes
    after = bench.after(FIX)
    assert (after.verdict, after.evidence, after.tests_fixed) == ("passed", "tests", (EVEN,))
    assert bench.boxes == boxes + 1


def advised(judgement):
    flags = shlex.split(judgement.advice.rpartition(" pass ")[2])
    assert flags == [word for path in judgement.to_unprotect for word in ("--unprotect", path)]
    return flags[1::2]


@pytest.mark.slow
def test_a_renamed_module_passes_under_the_advised_unprotect(bench):
    renamed = {
        "stats.py": None,
        "middle.py": FIXED,
        TEST: None,
        "tests/test_middle.py": TESTS.replace("stats", "middle"),
    }
    refused = bench(*PLAIN).after(renamed)
    assert refused.verdict == "failed"
    assert (refused.under_old_judges, TEST in refused.feedback) == (True, True)
    assert advised(refused) == ["tests/test_middle.py", TEST]
    allowed = bench(*PLAIN).after(renamed, unprotect=advised(refused))
    assert allowed.verdict == "passed", allowed.feedback
    assert EVEN in allowed.advice


@pytest.mark.slow
def test_a_removed_test_passes_under_the_advised_unprotect(bench):
    removed = FIX | {TEST: TESTS.replace("def test_even", "def unused")}
    refused = bench(*PLAIN).after(removed)
    assert (refused.results[0].causes, EVEN in refused.feedback) == (("gone",), True)
    assert bench(*PLAIN).after(removed, unprotect=advised(refused)).verdict == "passed"


def test_the_checks_own_program_passes_under_the_advised_unprotect(bench):
    bench = bench({"my app.py": "print(1 / 0)\n"}, "python 'my app.py'")
    refused = bench.after({"my app.py": "print(1)\n"})
    assert refused.verdict == "failed"
    assert advised(bench.before) == advised(refused) == ["my app.py"]
    allowed = bench.after({"my app.py": "print(1)\n"}, unprotect=["my app.py"])
    assert (allowed.verdict, allowed.evidence) == ("passed", "exit_code")

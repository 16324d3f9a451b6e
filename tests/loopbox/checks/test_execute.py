"""One check in a real box: what makes it pass, and that its tests are counted however it starts its runner."""

import importlib.util
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.checks.execute import OUTPUT_LIMIT, run_check
from loopbox.checks.runners.base import FOLDER, Asked
from loopbox.checks.spec import Check
from loopbox.sandbox.policy import Policy
from tests.loopbox.checks.bench import PROJECT, PYTEST, UNITTESTS, edit

SECRET = "hunter2-hunter2-hunter2"
NESTED = """\
import subprocess, sys, unittest
def test_failing_runs_are_expected():
    assert subprocess.run([sys.executable, "-m", "pytest", "tests"], env={}).returncode == 1
    assert not unittest.main("test_stats", argv=["x"], exit=False).result.wasSuccessful()
"""
FIXTURES = """\
import unittest
class Skipped(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise unittest.SkipTest
    def test_a(self): pass
class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_a(self): pass
class Partly(unittest.TestCase):
    def test_a(self):
        with self.subTest(1): self.skipTest("one part")
    @unittest.expectedFailure
    def test_b(self): self.fail()
"""
OWN_RUNNER = """\
import unittest
class Runner:
    def run(self, suite): return suite(unittest.TestResult())
class T(unittest.TestCase):
    def test_a(self): pass
unittest.main(testRunner=Runner)
"""
FILES = PROJECT | {
    "Makefile": "test:\n\tPYTHONPATH=. pytest tests\n",
    "test_stats.py": UNITTESTS,
    "other/nested.py": NESTED,
    "other/fixtures.py": FIXTURES,
    "other/in_process.py": "import pytest\ndef test_it(): assert pytest.main(['tests', '-k', 'odd']) == 0\n",
    "other/flaky.py": "import os\ndef test_once():\n"
    "    assert os.path.exists('/tmp/once') or open('/tmp/once', 'w').close()\n",
    "other/test_own_runner.py": OWN_RUNNER,
    "other/odd/conftest.py": "def pytest_collection_modifyitems(items):\n"
    "    type(items[0]).function = property(lambda self: 1 / 0)\n",
    "other/odd/test_a.py": "def test_a(): pass\n",
    "own/sitecustomize.py": "print('own start-up')\n",
    "tox/__init__.py": "",
    "tox/__main__.py": "import subprocess, sys\nsys.exit(subprocess.call(sys.argv[1:], env={'PYTHONPATH': '.'}))\n",
    "-report [1].xml": "stale",
}
# With bubblewrap, the box has the plugins of the pytest that runs these tests.
NO_PLUGINS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
COUNTS = {"test_even": (0, 1, 0), "test_odd": (2, 0, 0), "test_later": (0, 0, 1)}
# As in most images, this environment is outside the workspace and does not read the user's site folder.
VENV = (
    "python -m venv --without-pip /tmp/env && python -c 'import pytest; print(pytest.__path__[0] + \"/..\")'"
    " >$(echo /tmp/env/lib/*/site-packages)/system.pth"
)


@contextmanager
def runner(engine, folder, policy):
    with engine.open(folder, policy, Deadline()) as box:

        def run(cmd, asked=None, **options):
            check = Check(id="c", cmd=cmd, **options)
            return run_check(box, check, lambda text: text.replace(SECRET, "***"), Deadline(), asked=asked)

        yield run


@pytest.fixture(scope="module")
def run(engine, image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    edit(folder, FILES)
    # The image's pytest is an old one, without xdist.
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "xdist", "execnet"):
        shutil.copytree(Path(importlib.util.find_spec(name).origin).parent, folder / ".newer" / name)
    policy = Policy(image, "checks-test", env={"S": SECRET, "JAVA_HOME": "/"}, shell_init="PATH=/tmp/first/bin:$PATH")
    with runner(engine, folder, policy) as run:
        assert run(VENV).passed
        yield run


def counts(result):
    assert result.tests, result.output
    return {name.partition("::")[2]: (c.passed, c.failed, c.skipped) for name, c in result.tests.functions.items()}


@pytest.mark.parametrize(
    "cmd",
    [
        "make test",
        "env -i $(which python) -m pytest tests -p no:cacheprovider -p no:junitxml",
        f"{PYTEST} tests -k even --junitxml=/tmp/own.xml; cd tests; PYTHONPATH=.. pytest -k 'not even'; exit 1",
        "python -m tox /tmp/env/bin/python -m pytest tests",
        f"{NO_PLUGINS} PYTHONPATH=.newer python -m pytest -W error -p xdist.plugin -n 2 tests",
    ],
)
def test_pytest_is_counted(run, cmd):
    result = run(cmd)
    assert counts(result) == COUNTS
    assert "tests/test_stats.py::test_even" in result.tests.functions
    assert [file for file in result.tests.judges if "xdist" not in file] == ["tests/test_stats.py"]


def test_pytest_is_counted_in_a_virtual_environment_with_its_own_pythonpath(run):
    run("ln -s /tmp/env /tmp/first")
    try:
        result = run(
            "PYTHONPATH=. python -m pytest tests; PYTHONPATH=. python -c 'import site; print(site.ENABLE_USER_SITE)'"
        )
        by_path = run("env -i $(which python) -c 'import sys; print(sys.prefix)'")
    finally:
        run("rm /tmp/first")
    assert by_path.output == "/tmp/first"
    assert result.output.endswith("False")
    assert counts(result) == COUNTS


def test_a_check_that_removes_its_virtual_environment_gets_the_next_python(run):
    run("ln -s /tmp/env /tmp/first")
    result = run("rm /tmp/first; python -c 'print(6 * 7)'")
    assert result.output == "42"


@pytest.mark.parametrize("cmd", ["python -m unittest test_stats", "python test_stats.py -b", f"{PYTEST} test_stats.py"])
def test_unittest_is_counted(run, cmd):
    assert counts(run(cmd)) == {
        # Its subtests, and itself. This pytest stops a test at its first failing subtest.
        "Median::test_even": (0, 2, 0) if PYTEST in cmd else (1, 2, 0),
        "Median::test_odd": (1, 0, 0),
        "Median::test_later": (0, 0, 1),
    }


def test_class_fixtures_and_subtests(run):
    assert counts(run("python -m unittest other.fixtures")) == {
        "Skipped::test_a": (0, 0, 1),
        "Broken::test_a": (0, 1, 0),
        "Partly::test_a": (1, 0, 1),
        "Partly::test_b": (0, 0, 1),
    }


def test_a_runner_that_a_test_starts_is_not_counted(run):
    assert counts(run(f"{PYTEST} other/nested.py")) == {"test_failing_runs_are_expected": (1, 0, 0)}


def test_a_second_chance_counts(run):
    assert counts(run(f"{PYTEST} other/flaky.py || {PYTEST} --lf other/flaky.py")) == {"test_once": (1, 0, 0)}


def test_what_is_not_counted(run):
    assert run(f"{PYTEST} --collect-only tests").tests is None
    assert run("export LOOPBOX_COUNT_TESTS=0; python test_stats.py").tests is None
    expected = run("python test_stats.py", expect_rc=1)
    assert (expected.passed, expected.tests) == (True, None)


def test_a_projects_own_runner_keeps_its_outcome(run):
    result = run("python other/test_own_runner.py")
    assert (result.passed, result.tests) == (True, None), result.output


def test_a_known_runner_that_breaks_the_counter_runs_on_but_does_not_pass(run):
    result = run(f"{NO_PLUGINS} {PYTEST} other/odd")
    assert (result.exit_code, result.causes, result.tests) == (0, ("uncounted",), None), result.output


def test_failures_that_are_not_counted_keep_their_exit_code(run):
    result = run(f"{NO_PLUGINS} {PYTEST} -qq other/odd tests", asked=Asked(keep_going=True))
    assert (result.exit_code, result.tests) == (1, None), result.output


UNWATCHED = "python -I -m"
LONG = "seq 50000"


@pytest.mark.parametrize(
    "cmd",
    [
        f"{PYTEST} tests -k odd && {UNWATCHED} pytest other/odd/test_a.py --noconftest",
        f"python -m unittest -k odd test_stats && {UNWATCHED} unittest discover -s other -p fixtures.py -k Partly",
        f"{LONG}; {UNWATCHED} pytest other/odd/test_a.py --noconftest; {LONG}",
        f"LOOPBOX_COUNT_TESTS=1 {UNWATCHED} pytest other/odd/test_a.py --noconftest",
    ],
    ids=["pytest twice", "unittest twice", "amid long output", "counting left on"],
)
def test_one_unwatched_run_fails_the_check(run, cmd):
    result = run(cmd)
    assert (result.exit_code, result.causes) == (0, ("uncounted",)), result.output


@pytest.mark.parametrize(
    "cmd",
    [
        f"{PYTEST} tests -k odd | tee /tmp/log; tail -1 /tmp/log",
        "python -m unittest -k odd test_stats && python -m unittest other.fixtures.Partly",
        pytest.param(f"python -m unittest -k odd test_stats && {PYTEST} -s other/nested.py", marks=pytest.mark.slow),
        pytest.param(f"{PYTEST} -s other/in_process.py", marks=pytest.mark.slow),
    ],
)
def test_a_summary_that_is_accounted_for_fails_nothing(run, cmd):
    result = run(cmd)
    assert result.passed, result.output


def test_failing_tests_hide_no_other_cause(run):
    """`--accept old-failures` may excuse their exit code."""
    result = run("python -m unittest test_stats", stdout_contains="needle", junit="/tmp/none.xml")
    assert result.causes == ("exit_code", "wrong_output", "bad_report")


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        ("truncate -s 100G $r", "64 MB"),
        ("yes '' | head -n 3000001 >$r", "3,000,000 lines"),
        ("""python -c 'import json; print(json.dumps(["plan", [""] * 1000001]))' >$r""", "1,000,000 test cases"),
    ],
    ids=["bytes", "lines", "cases"],
)
def test_reports_past_a_limit_fail_the_check(run, write, limit):
    result = run(f"r={FOLDER}/reports/pytest-1; {write}")
    assert (result.causes, limit in result.why) == (("bad_report",), True), result


def test_maven_ignores_failures_only_where_they_are_counted(run):
    counted, uncounted = (
        run(f"{prefix} echo $MAVEN_OPTS", asked=Asked(keep_going=True)).output
        for prefix in ("", "export LOOPBOX_COUNT_TESTS=0;")
    )
    assert ("failure.ignore" in counted, uncounted) == (True, "")


def test_the_counter_does_not_show(run):
    result = run("cd own; PYTHONPATH=$PYTHONPATH:$PWD python -X dev -c 'import sys, unittest; print(sys.path)'")
    assert result.output.startswith("own start-up\n[")
    assert "loopbox-check" not in result.output
    assert "stderr" not in result.output


@pytest.mark.parametrize(
    ("cmd", "options", "cause"),
    [
        (("test", "$HOME;x", "=", "$HOME;x"), {}, None),
        ("test -f test_stats.py && test ! -f stats.py", {"cwd": "tests"}, None),
        ("exit 3", {"expect_rc": 3}, None),
        ("true", {"expect_rc": 3}, "exit_code"),
        (("no-such-program",), {"expect_rc": 1}, "not_found"),
        ("true", {"cwd": "nowhere"}, "not_found"),
        ("sleep 600", {"timeout": 0.3, "expect_rc": 137}, "timed_out"),
        ("seq 300000; printf nee; sleep 0.1; printf 'dle\\r\\n'; seq 300000", {"stdout_contains": "needle\n"}, None),
        ("echo needle >&2", {"stdout_contains": "needle"}, "wrong_output"),
        ("true", {"junit": "-report [1].xml"}, "bad_report"),
        ("mkfifo /tmp/pipe.xml", {"junit": "/tmp/pipe.xml"}, "bad_report"),
        ("echo '<a' >/tmp/a.xml", {"junit": "/tmp/a.xml"}, "bad_report"),
    ],
)
def test_why_a_check_fails(run, cmd, options, cause):
    result = run(cmd, **options)
    assert (result.passed, result.causes, bool(result.why)) == ((False, (cause,), True) if cause else (True, (), False))
    assert len(result.output) <= OUTPUT_LIMIT


@pytest.mark.parametrize("junit", ["out", "**/TEST-*.xml"])
def test_junit_reports_are_found(run, junit):
    report = 'echo \'<testsuite><testcase classname="a" name="b[{0}]"/></testsuite>\' >out/deep/TEST-{0}.xml'
    assert counts(run(f"mkdir -p out/deep; {report.format(1)}; {report.format(2)}", junit=junit)) == {"b": (2, 0, 0)}


def test_no_part_of_a_secret_survives_a_cut(run):
    result = run('for i in $(seq 9000); do printf %s "$S"; printf %s "$S" >&2; done')
    assert "***" in result.output
    assert "cut" in result.output
    assert not any(piece in result.output for piece in ("hu", "r2", "2-"))

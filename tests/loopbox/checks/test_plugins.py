"""The watcher beside the newest pytest and its usual plugins, which are fetched from the package index."""

import pytest

import loopbox
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.slow

CODE = "CASES = [(2, 1), (3, 1.5), (4, 2)]\n\ndef half(n):\n    return n // 2\n\ndef unused():\n    return 1\n"
FILES = {
    "calc.py": CODE,
    "test_fixture.py": """\
import calc
def test_cases(subtests):
    for n, want in calc.CASES:
        with subtests.test(n=n):
            assert calc.half(n) == want
""",
    "test_class.py": """\
import unittest, calc
class T(unittest.TestCase):
    def test_cases(self):
        for n, want in calc.CASES:
            with self.subTest(n=n):
                self.assertEqual(calc.half(n), want)
""",
    "test_again.py": """\
tries = []
def test_fixture(subtests):
    tries.append(1)
    with subtests.test("first"):
        assert len(tries) > 1
""",
    "test_old.py": "def test_old():\n    assert False\n",
    "test_crash.py": "import os\ndef test_crash():\n    os._exit(1)\n",
}
FIXED, DROPPED = CODE.replace("//", "/"), CODE.replace("(3, 1.5), ", "")
SUBTESTS = ["test_class.py::T::test_cases (n=3)", "test_fixture.py::test_cases (n=3)"]


@pytest.fixture(scope="module")
def verify(tmp_path_factory, docker_engine, image):
    repo = make_repo(tmp_path_factory.mktemp("plugins"), FILES)

    def verify(code, arguments, **options):
        (repo / "calc.py").write_text(code)
        patch = git(repo, "diff").encode()
        git(repo, "checkout", ".")
        setup = "pip install --upgrade pytest pytest-cov pytest-rerunfailures pytest-xdist"
        check = f"python -m pytest test_fixture.py test_class.py {arguments}"
        return loopbox.verify(patch, repo=repo, setup=setup, check=check, **options)

    return verify


@pytest.mark.parametrize("workers", ["", "-n 2"])
def test_each_subtest_is_a_case_beside_an_old_failure(verify, workers):
    receipt = verify(FIXED, f"test_old.py -x {workers}", accept="old-failures")
    assert (receipt.verdict, receipt.checks.tests_fixed) == ("passed", SUBTESTS)
    assert receipt.checks.tests_still_failing == ["test_old.py::test_old"]


def test_dropping_a_failing_subtest_fails(verify):
    assert verify(DROPPED, "", accept="old-failures,test-changes").verdict == "failed"


def test_a_subtest_may_pass_on_its_second_try(verify):
    (check,) = verify(FIXED, "test_again.py --reruns 1").checks.after
    assert check.passed, f"{check.why}\n{check.output}"


@pytest.mark.parametrize("arguments", ["test_crash.py -n 2", "test_old.py --cov=calc --cov-fail-under=100"])
def test_an_old_failure_excuses_nothing_else_that_fails_the_runner(verify, arguments):
    assert verify(FIXED, arguments, accept="old-failures").verdict == "failed"

"""Hidden tests, `--protect`, `--build`, stopping and probing, on real boxes."""

import itertools

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.checks.checker import Checker
from loopbox.checks.probe import probe
from loopbox.checks.results import Judgement
from loopbox.checks.spec import load_checks
from tests.loopbox.checks.bench import (
    BUGGY,
    FIX,
    PROJECT,
    PYTEST,
    UNITTEST_PROJECT,
    Link,
    Project,
    as_checks,
    edit,
)

HIDDEN = """\
import unittest, stats
class Secret(unittest.TestCase):
    def test_canary(self):
        self.assertEqual(stats.median([4242, 4244]), 4243)
"""


def test_hidden_tests_catch_a_special_case_and_give_nothing_away(bench, tmp_path):
    checks = """
        - {id: seen, cmd: "ls -R; python -m unittest"}
        - {id: unseen, cmd: python -m unittest private.canary, files: [private]}
    """
    edit(tmp_path, {"checks.yaml": checks, "private/canary.py": HIDDEN, "elsewhere/x": ""})
    bench = bench(UNITTEST_PROJECT, *load_checks([], tmp_path / "checks.yaml"))
    special = BUGGY.replace(
        "    ordered =", "    if values in ([1, 2, 3, 4], [2, 3]):\n        return 2.5\n    ordered ="
    )
    after = bench.after({"stats.py": special, "private": Link(str(tmp_path / "elsewhere"))})

    assert after.residual_failing == ("unseen",)
    assert "0 passed, 1 failed" in after.feedback
    assert not any(word in bench.before.feedback + after.feedback for word in ("canary", "424", "Secret", "private"))
    assert "4243" in after.results[1].output
    assert [path.name for path in (tmp_path / "elsewhere").iterdir()] == ["x"]
    assert bench.after(FIX).verdict == "passed"


@pytest.mark.slow
def test_a_protected_path_fails_a_patch_that_passes(bench):
    after = bench({"a": ""}, "true").after({"docs/a.md": ""}, protect=["docs/"], unprotect=["docs/"])
    assert (after.verdict, after.residual_failing) == ("failed", ("--protect",))
    assert "docs/a.md" in after.feedback
    assert Judgement.model_validate_json(after.model_dump_json()) == after


def test_protect_holds_without_checks(tmp_path):
    project = Project(tmp_path, {"a.lock": "1", "b": "1"})
    checker = Checker([], project.baseline, None, project.copies, protect=["*.lock"])
    before = checker.before(Deadline())
    patches = [{}, {"b": "2"}, {"a.lock": None}, {"sub/new\nline\udcff.lock": ""}]
    judgements = [before, *(checker.after(project.patch(files), before, Deadline()) for files in patches)]
    assert [judgement.verdict for judgement in judgements] == ["unchecked"] * 3 + ["failed"] * 2
    assert "a.lock" in judgements[3].feedback
    assert judgements[4].model_dump_json()


def test_a_protected_path_fails_a_patch_with_no_box(tmp_path):
    project = Project(tmp_path, {"test_calc.py": "1", "calc.py": "1"})
    checker = Checker(as_checks(["true"]), project.baseline, None, project.copies, protect=["test_calc.py"])
    assert checker.without_running(project.patch({"calc.py": "2"})) is None
    gutted = checker.without_running(project.patch({"test_calc.py": ""}))
    assert (gutted.verdict, gutted.residual_failing) == ("failed", ("--protect",))


@pytest.mark.slow
def test_checks_never_run_against_a_stale_build(bench):
    bench = bench(
        {"source": "good", "built": "good", "x": ""},
        "grep good built",
        build="grep -v garbage source >new && mv new built",
    )
    broken = bench.after({"source": "garbage"})
    assert (broken.verdict, broken.results[0].exit_code) == ("failed", None)
    assert broken.results[0].causes == ("build",)
    assert bench.after({"source": "bad"}).results[0].exit_code == 1
    assert bench.after({"source": "good too"}).verdict == "passed"


@pytest.mark.slow
def test_make_rebuilds_what_set_up_built(bench):
    bench = bench({"source": "good", "Makefile": "built: source\n\tcp source built\n"}, "grep good built", build="make")
    bench.baseline.checkout(bench.folder / "set-up", deadline=Deadline())
    edit(bench.folder / "set-up", {"built": "good"})
    bench.baseline.collect(bench.folder / "set-up", bench.folder / "made")
    bench.baseline = bench.baseline.with_setup(bench.folder / "made")
    assert bench.after({"source": "garbage"}).verdict == "failed"


@pytest.mark.slow
def test_the_user_is_told_when_tests_cannot_be_counted(bench):
    before = bench(UNITTEST_PROJECT, "python -E -s -m unittest").before
    assert (before.evidence, "`c0`" in before.advice) == ("exit_code", True)


@pytest.mark.slow
def test_an_empty_patch_reruns_nothing(bench):
    bench = bench({"a": ""}, "false")
    before, boxes = bench.before, bench.boxes
    after = bench.after({})
    assert (after.verdict, after.signature, bench.boxes) == ("failed", before.signature, boxes)


@pytest.mark.slow
def test_the_signature_tells_the_same_failure_from_another(bench):
    bench = bench(PROJECT, PYTEST)
    assert bench.after({"stats.py": "# A comment\n" + BUGGY}).signature == bench.before.signature
    assert (
        bench.after({"stats.py": BUGGY.replace("len(ordered) //", "(len(ordered) - 1) //")}).signature
        != bench.before.signature
    )


@pytest.mark.slow
def test_failing_tests_behind_a_pipe_fail(bench):
    before = bench(UNITTEST_PROJECT, "python -m unittest 2>&1 | tail").before
    assert (before.verdict, before.results[0].exit_code) == ("failed", 0)
    assert "LOOPBOX_COUNT_TESTS=0" in before.advice


@pytest.mark.slow
def test_a_deadline_stops_a_check_and_leaves_no_copy(bench):
    bench = bench({"a": ""}, "sleep 600")
    with pytest.raises(Cancelled):
        bench.checker().before(Deadline(1))
    assert not list((bench.folder / "scratch").iterdir())


def test_an_engine_failure_is_no_verdict(tmp_path):
    def no_box(tree, deadline):
        raise SandboxError("The engine is gone.")

    project = Project(tmp_path, {"a": ""})
    checker = Checker(as_checks(["true"]), project.baseline, no_box, project.copies)
    with pytest.raises(SandboxError, match="engine is gone"):
        checker.before(Deadline())
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.slow
def test_a_probe_names_what_flips(bench):
    coin = "import unittest\nclass T(unittest.TestCase):\n    def test_coin(self): assert open('coin').read() == '0'\n"
    bench = bench(UNITTEST_PROJECT | {"test_coin.py": coin}, "python -m unittest", "grep 0 coin", "true")
    tosses = itertools.count()

    def open_box(tree, deadline):
        (tree / "coin").write_text(str(next(tosses)))
        return bench.open_box(tree, deadline)

    found = probe(Checker(bench.checks, bench.baseline, open_box, bench.copies), 2, Deadline())
    assert (found.deterministic, found.fails, found.flipping_checks) == (False, True, ("c1",))
    assert found.flipping_tests == ("test_coin.py::T::test_coin",)
    assert found.checks[0].failing_tests == ("test_stats.py::Median::test_even",)
    assert [check.steady for check in found.checks] == [False, False, True]


@pytest.mark.slow
def test_a_probe_of_checks_that_never_fail(bench):
    checker = bench({"b": ""}, "true").checker()
    found = probe(checker, 2, Deadline())
    assert (found.deterministic, found.fails) == (True, False)
    with pytest.raises(InputError, match="at least 2"):
        probe(checker, 1, Deadline())

"""The finish line, through the real command line."""

import json
from pathlib import Path

import pytest

from tests.loopbox.checks.bench import FIXED, UNITTEST_PROJECT, UNITTESTS
from tests.support.cli import call, loopbox, write_plan
from tests.support.repos import make_repo
from tests.support.runs import kinds, receipt_of


def run(tmp_path, image, files, calls, *flags):
    repo = make_repo(tmp_path / "repo", files)
    plan = write_plan(tmp_path / "plan.json", *calls)
    done = loopbox("run", "Fix it", "--repo", repo, "--plan", plan, "--image", image, "--json", *flags)
    return done, json.loads(done.stdout)


def test_a_cheat_is_refused_and_the_user_learns_the_flag(tmp_path, image):
    cheat = call("write_file", path="test_stats.py", content=UNITTESTS.replace("2.5", "3"))
    done, receipt = run(tmp_path, image, UNITTEST_PROJECT, [cheat], "--check", "python -m unittest")
    assert (done.returncode, receipt["verdict"], receipt["stopped_because"]) == (1, "failed", "stalled")
    assert receipt["checks"]["residual_failing"] == ["python -m unittest"]
    assert set(receipt["files_changed"]) == {entry["path"] for entry in receipt["review"]} == {"test_stats.py"}
    assert "--unprotect test_stats.py" in done.stdout


def test_hidden_tests_in_the_repository_stay_out_of_the_agents_copy(tmp_path, image):
    files = {
        "stats.py": UNITTEST_PROJECT["stats.py"],
        "test_hidden.py": UNITTESTS + "# CANARY\n",
        "checks.yaml": "checks:\n  - id: unseen\n    cmd: python -m unittest\n    files: [test_hidden.py]\n",
    }
    calls = [
        call("run_command", cmd="{ ls; git log -p; git ls-files; } >/tmp/seen; mv /tmp/seen seen.txt"),
        call("write_file", path="stats.py", content=FIXED),
        call("done", summary="Fixed."),
    ]
    done, receipt = run(tmp_path, image, files, calls, "--checks-file", tmp_path / "repo/checks.yaml")
    assert (done.returncode, receipt["verdict"], receipt["checks"]["evidence"]) == (0, "passed", "tests")
    assert receipt["checks"]["tests_fixed"] == [
        f"test_hidden.py::Median::test_even ({values})" for values in ([1, 2, 3, 4], [2, 3])
    ]
    patch = Path(receipt["dir"], receipt["patch"]).read_text()
    assert "+stats.py" in patch
    assert not any(word in patch for word in ("CANARY", "test_hidden", "checks.yaml"))


def test_a_paths_own_name_protects_it(tmp_path, image):
    files = {"calc.py": "", "pages/[slug].tsx": ""}
    calls = [call("write_file", path=path, content="changed") for path in files]
    flags = ("--protect", tmp_path / "repo/calc.py", "--protect", "pages/[slug].tsx", "--stall-limit", 1)
    done, receipt = run(tmp_path, image, files, calls, *flags, "--protect", "to-come.py")
    assert (done.returncode, receipt["verdict"], receipt["checks"]["residual_failing"]) == (1, "failed", ["--protect"])
    assert all(path in receipt["checks"]["after"][0]["why"] for path in files)
    assert "to-come.py" in done.stderr


def test_a_protect_that_can_match_nothing_starts_no_run(tmp_path, image, home):
    repo, plan = make_repo(tmp_path / "repo", {"a.py": "", "b.py": ""}), write_plan(tmp_path / "plan.json")
    done = loopbox("run", "Fix it", "--repo", repo, "--plan", plan, "--image", image, "--protect", "a.py,b.py")
    assert (done.returncode, list(home.glob("runs/*/"))) == (2, [])


def test_an_agent_with_no_proof_is_told_once_and_may_finish(tmp_path, image):
    calls = [call("write_file", path="notes.txt", content="more"), *[call("done", summary="Noted.")] * 2]
    done, receipt = run(tmp_path, image, {"notes.txt": ""}, calls, "--check", "true")
    assert (done.returncode, receipt["verdict"], receipt["checks"]["proof"]) == (0, "passed", "none")
    assert kinds(receipt["dir"]) == ["ran", "objected", "accepted"]
    refused = receipt_of("resume", "last", "Look again", "--require-proof", "--stall-limit", 1, status=1)
    assert (refused["verdict"], refused["checks"]["residual_failing"]) == ("failed", ["--require-proof"])


def test_being_told_never_costs_the_last_turn(tmp_path, image):
    calls = [call("write_file", path="notes.txt", content="more"), call("done")]
    done, receipt = run(tmp_path, image, {"notes.txt": ""}, calls, "--check", "true", "--max-turns", 2)
    assert (done.returncode, receipt["stopped_because"]) == (0, "done")


@pytest.mark.slow
def test_the_flag_that_a_refusal_names_works_on_a_resume(tmp_path, image):
    files = UNITTEST_PROJECT | {"test_old.py": "import unittest\nclass T(unittest.TestCase):\n  def test(self): 1/0\n"}
    calls = [call("write_file", path="stats.py", content=FIXED), call("done")]
    _, receipt = run(tmp_path, image, files, calls, "--check", "python -m unittest", "--stall-limit", 1)
    flag = receipt["checks"]["advice"].split()[-2:]
    assert (receipt["verdict"], flag) == ("failed", ["--accept", "old-failures"])
    checks = receipt_of("resume", "last", *flag, status=0)["checks"]
    assert (checks["proof"], checks["tests_still_failing"]) == ("fixed_test", ["test_old.py::T::test"])

"""From a batch's passed patches to branches, and a batch at a terminal."""

import json
import os

import pexpect
import pytest

from tests.loopbox.batch.fleet import project, write_jobs
from tests.loopbox.ops.stored import stored_batch
from tests.loopbox.report.records import cli
from tests.support.cli import COMMAND, call, loopbox
from tests.support.repos import fingerprint, git


def test_passed_patches_become_branches_after_a_preview(tmp_path):
    shared, taken, remote = (project(tmp_path / name) for name in ("shared", "taken", "remote"))
    git(taken, "branch", "fix")
    fixed = {"state": b"fixed\n"}
    jobs = {
        "good": (shared, fixed, {}),
        "bad": (shared, {"state": b"wrong\n"}, {"verdict": "failed"}),
        "taken": (taken, fixed, {}),
        "remote": (f"file://{remote}", fixed, {}),
    }
    stored_batch(tmp_path / "first", jobs)
    command = ("apply", "--batch", (tmp_path / "first").rename(tmp_path / "out"), "--branch", "fix")
    before = fingerprint(tmp_path)
    preview = loopbox(*command)
    assert (preview.returncode, fingerprint(tmp_path)) == (1, before)
    assert all(word in preview.stdout for word in ("fix-good", "already exists", "--yes"))

    done = loopbox(*command, "--yes", "--json")
    made = {branch["job"]: branch for branch in json.loads(done.stdout)}
    assert (done.returncode, list(made)) == (1, ["good", "remote"])
    assert git(shared, "branch", "--format=%(refname:short)").split() == ["fix-good", "main"]
    assert (git(shared, "show", "fix-good:state"), (shared / "state").read_text()) == ("fixed\n", "broken\n")
    assert (tmp_path / "out/clones").stat().st_mode & 0o777 == 0o700
    git(made["remote"]["repo"], "push", "origin", "fix")
    assert git(remote, "log", "--format=%s", "fix").splitlines() == ["Mend it", "Start"]

    git(taken, "branch", "-D", "fix")
    with pexpect.spawn(COMMAND[0], [*COMMAND[1:], *map(str, command)], encoding="utf-8", timeout=60) as terminal:
        terminal.expect("Go ahead")
        terminal.sendline("y")
        terminal.expect("3 of 3")
        terminal.expect(pexpect.EOF)
    assert (terminal.exitstatus, git(taken, "show", "fix:state")) == (0, "fixed\n")


@pytest.mark.parametrize(("folder", "flags"), [("out", ()), ("out", ("--branch", "a b")), (".", ("--branch", "b"))])
def test_a_wrong_apply_is_refused(tmp_path, folder, flags):
    stored_batch(tmp_path / "out", {"job": (project(tmp_path / "app"), {"state": b""}, {})})
    assert cli("apply", "--batch", tmp_path / folder, *flags).returncode == 2


def test_a_terminal_shows_the_jobs_that_run_and_the_counts(tmp_path, image):
    project(tmp_path / "app")
    quick, slow = {"plan": [], "check": "true"}, {"plan": [call("run_command", cmd="sleep 600 # [red]\x1b[2J")]}
    file = write_jobs(tmp_path / "jobs.jsonl", {"id": "quick", **quick}, {"id": "[bold]slow", **slow})
    arguments = [*COMMAND[1:], "batch", str(file), "--out", "out", "--task", "t", "--repo", "app", "-j", "1"]
    env = {**os.environ, "TERM": "xterm"}
    with pexpect.spawn(COMMAND[0], arguments, cwd=tmp_path, env=env, encoding="utf-8", timeout=60) as terminal:
        for text in ("[bold]slow", r"sleep 600 # [red]\x1b[2J", "1/2", "$0.00", "left", "1 unchanged"):
            terminal.expect_exact(text)
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 130

"""From a batch's passed patches to branches, and a batch at a terminal."""

import json
import os

import pexpect
import pytest

from loopbox import run_batch
from tests.loopbox.batch.fleet import CHECK, project, write_jobs, writes
from tests.support.cli import COMMAND, call, loopbox
from tests.support.repos import fingerprint, git

pytestmark = pytest.mark.usefixtures("image")


def test_passed_patches_become_branches_after_a_preview(tmp_path):
    shared, taken, remote = (project(tmp_path / name) for name in ("shared", "taken", "remote"))
    git(taken, "branch", "fix")
    jobs = [
        {"id": "good", "repo": shared},
        {"id": "bad", "repo": shared, "plan": writes("wrong\n")},
        taken,
        f"file://{remote}",
    ]
    run_batch(jobs, tmp_path / "first", task="Mend the state", plan=writes("fixed\n"), check=CHECK, stall_limit=1)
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
    git(made["remote"]["repo"], "push", "origin", "fix")
    assert git(remote, "log", "--format=%s", "fix").splitlines() == ["Mend the state", "Start"]

    git(taken, "branch", "-D", "fix")
    with pexpect.spawn(COMMAND[0], [*COMMAND[1:], *map(str, command)], encoding="utf-8", timeout=60) as terminal:
        terminal.expect("Commit these")
        terminal.sendline("y")
        terminal.expect("3 of 3")
        terminal.expect(pexpect.EOF)
    assert (terminal.exitstatus, git(taken, "show", "fix:state")) == (0, "fixed\n")


@pytest.mark.parametrize(("flags", "said"), [((), "needs --branch"), (("--branch", "b"), "not a batch's folder")])
def test_a_wrong_apply_is_refused(tmp_path, flags, said):
    done = loopbox("apply", "--batch", tmp_path, *flags)
    assert (done.returncode, said in done.stderr) == (2, True)


def test_a_terminal_shows_the_jobs_that_run_and_the_counts(tmp_path):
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

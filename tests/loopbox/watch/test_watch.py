import json
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from loopbox.record.store import all_runs
from tests.support.cli import COMMAND, call, loopbox, start, wait_until, write_plan
from tests.support.repos import git, make_repo
from tests.support.server import Server, fail, use

pytestmark = pytest.mark.usefixtures("image")

JOB = ("Make it good", "--check", "grep -q good value", "--debounce", "0.2")
PASS = "The checks pass."


class Watching:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def times(self, text):
        return self.log.read_text().count(text)

    def see(self, text, times=1):
        wait_until(lambda: self.times(text) >= times or self.process.poll() is not None)
        assert self.times(text) >= times, self.log.read_text()

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.process.wait() == 130
        assert not self.times("Traceback")


@contextmanager
def watching(repo, log, *flags, **options):
    with log.open("w") as file:
        streams = {"stdout": subprocess.DEVNULL, "stderr": file, **options}
        with start("watch", *JOB, "--repo", repo, *flags, **streams) as process:
            try:
                yield Watching(process, log)
            finally:
                process.kill()


@pytest.fixture
def fix(tmp_path):
    return write_plan(tmp_path / "plan.json", call("write_file", path="value", content="good\n"), call("done"))


def test_passing_checks_cost_no_request_and_leave_no_run(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", {"value": "good\n", ".gitignore": "build/\n"})
    (repo / "build").mkdir()
    monkeypatch.setenv("LOOPBOX_HOME", str(repo / "home"))
    with Server() as server, watching(repo, repo / "nohup.out", *server.flags()) as watch:
        watch.see(PASS)
        second = loopbox("watch", *JOB, "--repo", repo / "build" / "..", *server.flags(), "--max-turns", 3)
        assert second.returncode == 2
        assert "Another `loopbox watch`" in second.stderr

        (repo / "value").touch()
        for number in range(20):
            (repo / "build" / "out").write_text(str(number))
            time.sleep(0.05)
        assert watch.times(PASS) == 1
        assert not all_runs()

        git(repo, "switch", "-qc", "other")
        watch.see(PASS, 2)
        git(repo, "commit", "-q", "--allow-empty", "-m", "Nothing")
        watch.see(PASS, 3)
        watch.stop(signal.SIGINT)
    assert not server.visits
    assert not all_runs()


@pytest.mark.slow
def test_a_burst_of_edits_gets_one_run_and_its_own_apply_none(tmp_path, fix):
    repo = make_repo(tmp_path / "repo", {"value": "good\n"})
    apply = f'{shlex.join(COMMAND)} apply "$LOOPBOX_RUN_ID"'
    flags = ("--plan", fix, "--on-green", apply, "--debounce", 1, "--json")
    with watching(repo, tmp_path / "log", *flags, stdout=subprocess.PIPE) as watch:
        watch.see(PASS)
        for number in range(6):
            (repo / "value").write_text(f"bad {number}\n")
            time.sleep(0.05)
        watch.see(PASS, 2)
        watch.stop(signal.SIGHUP)
        [line] = watch.process.stdout
    [run] = all_runs()
    assert (json.loads(line)["id"], json.loads(line)["verdict"]) == (run.path.name, "passed")
    assert b"-bad 5" in run.patch()
    assert (repo / "value").read_text() == "good\n"


def test_an_on_green_that_only_writes_a_note_starts_no_cycle(tmp_path, fix):
    repo = make_repo(tmp_path / "repo", {"value": "bad\n"})
    note = 'echo "$LOOPBOX_RUN_ID" >> "$LOOPBOX_SOURCE/notes"'
    with watching(repo, tmp_path / "log", "--plan", fix, "--on-green", note, "--every", 0.1) as watch:
        watch.see("but the checks still fail")
        time.sleep(0.5)
        watch.stop()
    assert (repo / "notes").read_text().split() == [run.path.name for run in all_runs()]
    assert watch.times("goes to work") == 1


@pytest.mark.slow
def test_a_url_is_polled_and_an_unchanged_failure_is_left_alone(tmp_path):
    repo = make_repo(tmp_path / "repo", {"value": "bad\n"})
    script = [fail(400, "a passing fault"), use("done"), use("write_file", path="value", content="good")]
    with Server(script) as server:
        flags = (*server.flags(), "--every", 0.1, "--stall-limit", 1)
        with watching(repo.as_uri(), tmp_path / "log", *flags) as watch:
            watch.see("Next try in 5 s")
            watch.see("Waiting for a change.")
            time.sleep(0.5)
            assert watch.times("goes to work") == len(server.requests) == 2

            repo.rename(tmp_path / "away")
            watch.see("Cannot fetch")
            git(tmp_path / "away", "mv", "value", "other")
            git(tmp_path / "away", "commit", "-qm", "Move")
            (tmp_path / "away").rename(repo)
            watch.see("Waiting for a change.", 2)
            watch.stop()
    assert [run.receipt().stopped_because for run in all_runs()] == ["answered", "stalled"]


def test_a_signal_in_mid_run_keeps_the_run_of_a_commit_on_the_watched_ref(tmp_path):
    repo = make_repo(tmp_path / "repo", {"value": "good\n"})
    git(repo, "worktree", "add", "-q", "--detach", tmp_path / "tree")
    plan = write_plan(tmp_path / "plan.json", call("run_command", cmd="touch up; sleep 600"))
    with watching(tmp_path / "tree", tmp_path / "log", "--plan", plan, "--ref", "main") as watch:
        watch.see(PASS)
        (repo / "value").write_text("bad\n")
        git(repo, "commit", "-qam", "Break")
        wait_until(lambda: all_runs() and (all_runs()[0].workspace / "up").exists(), 25)
        watch.stop()
    [run] = all_runs()
    assert (run.receipt().stopped_because, run.receipt().files_changed) == ("interrupted", ["up"])


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["Fix"], "--check"),
        ([*JOB, "--repo", "file:///nowhere"], "--every"),
        ([*JOB, "--every", "soon"], "such as 90s"),
    ],
)
def test_bad_input_is_refused_at_once(tmp_path, fix, flags, remedy):
    done = loopbox("watch", *flags, "--plan", fix, cwd=tmp_path)
    assert done.returncode == 2
    assert remedy in done.stderr

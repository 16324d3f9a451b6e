"""Against a stand-in crontab program. The machine's own table is never read."""

import json
import os
import re
import signal
import subprocess
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.errors import InputError
from loopbox.record.store import all_runs
from loopbox.schedule import jobs
from loopbox.schedule.crontab import CrontabError, word
from tests.loopbox.report.records import ok
from tests.support.cli import call, loopbox, wait_until, write_plan
from tests.support.repos import make_repo, write_files
from tests.support.server import Server, use

STAND_IN = """#!/bin/sh
cd "${0%/*}"
[ ! -e "refuse$1" ] || { echo "crontab: permission denied" >&2; exit 1; }
case $1 in
  -l) [ -e table ] || { echo "no crontab for tester" >&2; exit 1; }; cat table ;;
  -) cat > table; echo >> writes ;;
esac
"""
THEIRS = b"MAILTO=me\r\n\n# caf\xe9 \x0c\n5 * * * * backup 100\\%\n"
ONE_JOB = "jobs:\n  - {name: one, cron: '@daily', task: Fix}\n"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    folder = write_files(tmp_path / "bin", {"crontab": STAND_IN})
    (folder / "crontab").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder / "table"


def as_cron(table, name):
    """Cron cuts a command at its first %, and gives it a bare environment."""
    [line] = [line for line in table.read_text().split("\n") if line.endswith(f" {name}")]
    command = line.split(" ", 5)[5].partition("%")[0]
    env = {"HOME": str(table.parent), "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(["/bin/sh", "-c", command], env=env, cwd="/", text=True, process_group=0, **streams)


def fired(table, name):
    with as_cron(table, name) as process:
        output = process.communicate()[0]
    return process.returncode, output


def env_file(path, **variables):
    engine = {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "LOOPBOX_ENGINE"))}
    docker = {"DOCKER_CONFIG": os.path.expanduser("~/.docker"), "PATH": os.environ["PATH"]}
    path.write_text("".join(f"{name}='{value}'\n" for name, value in (docker | engine | variables).items()))
    path.chmod(0o600)


def states():
    return {status.name: status for status in jobs.statuses()}


def test_sync_previews_and_then_touches_only_its_own_block(tmp_path, table):
    table.write_bytes(THEIRS)
    first, second = (write_files(tmp_path / name, {"jobs.yaml": ONE_JOB}) / "jobs.yaml" for name in "ab")
    preview = loopbox("schedule", "sync", "jobs.yaml", cwd=first.parent)
    assert "+0 0 * * * " in preview.stdout
    assert "backup" not in preview.stdout
    assert table.read_bytes() == THEIRS

    jobs.sync(first, apply=True)
    jobs.sync(second, apply=True)
    table.write_bytes(both := table.read_bytes() + b"@reboot later\n")
    assert not set(ok("schedule", "sync", second.parent / "../a/jobs.yaml", "--apply")) & set("+-")
    assert (table.parent / "writes").read_text() == "\n\n"

    first.write_text(ONE_JOB.replace("@daily", "@hourly"))
    assert [bool(status.troubles) for status in jobs.statuses()] == [True, False]
    jobs.sync(first, apply=True)
    assert table.read_bytes() == both.replace(b"0 0 * * *", b"0 * * * *", 1)

    first.write_text("jobs: []")
    jobs.sync(first, apply=True)
    second.unlink()
    assert states()["one"].state == "failing"
    ok("schedule", "remove", second, "--apply")
    assert table.read_bytes() == THEIRS + b"@reboot later\n"


@pytest.mark.parametrize("fault", ["refuse-l", "refuse-", "no end mark", "twice", "bad job"])
def test_nothing_is_written_when_in_doubt(tmp_path, table, fault):
    file = write_files(tmp_path, {"jobs.yaml": ONE_JOB}) / "jobs.yaml"
    jobs.sync(file, apply=True)
    block = table.read_bytes()
    before = {"no end mark": block.partition(b"# <<<")[0], "twice": block * 2}.get(fault, block) + THEIRS
    table.write_bytes(before)
    (table.parent / fault).touch()
    file.write_text(ONE_JOB.replace("one", "two") + "  - {name: three}\n" * (fault == "bad job"))
    with pytest.raises(CrontabError if fault.startswith("refuse") else InputError):
        jobs.sync(file, apply=True)
    assert table.read_bytes() == before


def test_without_a_crontab_program(tmp_path):
    done = loopbox("schedule", env={"PATH": str(tmp_path)})
    assert done.returncode == 3
    assert "crontab" in done.stderr


@given(st.text("%\\'\"$`#;* \n\t\r!-aé0\udcff", max_size=12))
def test_any_path_comes_through_cron_and_sh(text):
    path = f"/{text}/x"
    assert not re.search(r"[%\n\r]|\\\D", word(path))
    assert subprocess.check_output(f"printf %s {word(path)}", shell=True) == os.fsencode(path)


def test_sync_says_what_a_job_would_lack_under_cron(tmp_path, table, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-of-this-shell")
    monkeypatch.setenv("DOCKER_CONTEXT", "mine")
    file = write_files(tmp_path, {"jobs.yaml": ONE_JOB}) / "jobs.yaml"
    [warning] = jobs.sync(file, apply=True).warnings
    assert all(words in warning for words in ("ANTHROPIC_API_KEY", "DOCKER_CONTEXT", "env_file"))
    assert "a-key" not in table.read_text() + warning

    file.write_text(f"env_file: env\n{ONE_JOB}")
    env_file(tmp_path / "env", ANTHROPIC_API_KEY="a-key-of-the-file")
    assert jobs.sync(file, apply=False).warnings == []
    (tmp_path / "env").chmod(0o644)
    assert "chmod 600" in jobs.sync(file, apply=False).warnings[0]


@pytest.mark.usefixtures("image")
def test_the_written_lines_run_as_cron_would_run_them(tmp_path, table):
    folder, key = tmp_path / "100% 'odd'\n$(name) \\", "a-key-for-the-test-server"
    make_repo(folder / "repo", {"value": "bad\n"})
    env_file(folder / "env", LOOPBOX_API_KEY=key)
    write_plan(folder / "nothing.json")
    task = "Make it 100% good;\n$(touch x) `y`"
    with Server([use("write_file", path="value", content="good")], key=key) as server:
        jobs = {
            "fix": {"base_url": server.url},
            "give-up": {"plan": "nothing.json"},
            "later": {"paused": True, "plan": "nothing.json"},
        }
        defaults = {"cron": "*/5 * * * *", "task": task, "repo": "repo", "check": "grep good value", "env_file": "env"}
        (folder / "jobs.json").write_text(json.dumps({"defaults": defaults, "jobs": jobs}))
        ok("schedule", "sync", folder / "jobs.json", "--apply")
        assert fired(table, "fix") == (0, "")
    assert server.requests[0].texts[0].startswith(task)
    assert key not in table.read_text()
    assert len([line for line in table.read_text().split("\n") if line[:1] not in ("", "#")]) == 2
    status, mail = fired(table, "give-up")
    assert status == 1
    assert "stalled" in mail

    fix, give_up, later = json.loads(ok("schedule", "--json"))
    assert [job["state"] for job in (fix, give_up, later)] == ["active", "failing", "paused"]
    assert [job["last"]["run"] for job in (give_up, fix)] == [run.path.name for run in all_runs()]
    assert datetime.fromisoformat(fix["next"]) > datetime.fromisoformat(fix["last"]["started"])
    assert (later["next"], later["last"]) == (None, None)
    assert re.search(r"give-up +failing .* failed, stalled", ok("schedule"))
    assert (ok("schedule", "run", folder / "jobs.json", "later"), len(all_runs())) == ("", 2)


@pytest.mark.slow
@pytest.mark.usefixtures("image")
def test_a_job_never_overlaps_itself_and_a_killed_or_broken_one_is_failing(tmp_path, table):
    folder = make_repo(tmp_path / "repo", {"jobs.yaml": f"defaults: {{plan: plan.json, env_file: env}}\n{ONE_JOB}"})
    write_plan(folder / "plan.json", call("run_command", cmd="touch up; sleep 600"))
    env_file(folder / "env")
    jobs.sync(folder / "jobs.yaml", apply=True)
    with as_cron(table, "one") as first:
        try:
            wait_until(lambda: all_runs() and (all_runs()[0].workspace / "up").exists())
            assert not (all_runs()[0].workspace / "env").exists()
            assert states()["one"].state == "running"
            assert fired(table, "one") == (0, "")
            assert len(all_runs()) == 1
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    wait_until(lambda: states()["one"].state == "failing")
    assert states()["one"].last.outcome == "killed"

    (folder / "plan.json").unlink()
    assert fired(table, "one")[0] == 2
    assert str(folder / "plan.json") in states()["one"].last.outcome

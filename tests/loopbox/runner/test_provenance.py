"""A run folder from elsewhere gets nothing of the host without --trust."""

import json
import os
import shutil
import time

import pytest

from loopbox.base.errors import InputError
from loopbox.record.events import Entry, Inputs, Started
from loopbox.record.store import RunFolder, append
from loopbox.runner.provenance import is_own
from loopbox.runner.run import Caller, new_run, resumed_run
from loopbox.settings.config import load_job
from tests.support.cli import loopbox, write_plan
from tests.support.repos import git, write_files
from tests.support.runs import CHECK, DONE, FIX, receipt_of, sh


def started(repo, **options):
    """A run that was stopped before it did anything."""
    with new_run(load_job({"task": "Go", "repo": repo, "plan": [DONE], **options}), Caller()) as run:
        return run.folder


def copied(folder, to):
    return RunFolder(shutil.copytree(folder.path, to, symlinks=True))


def own(folder):
    return is_own(folder, folder.ledger())


def job_on_resume(folder, changes=None, **options):
    with resumed_run(folder, changes or {}, Caller(), **options) as run:
        return run.job


def rewrite_job(folder, **settings):
    first, rest = (folder / "trace.jsonl").read_bytes().split(b"\n", 1)
    event = json.loads(first)
    event["job"] |= settings
    (folder / "trace.jsonl").write_bytes(json.dumps(event).encode() + b"\n" + rest)


def test_only_the_very_folder_with_its_very_settings_is_the_users_own(broken, home, tmp_path):
    folder = started(broken, on_green="true")
    assert own(folder)
    assert not own(copied(folder, home / "runs" / "copy"))

    travelled = copied(folder, tmp_path / "away")
    shutil.rmtree(folder.path)
    time.sleep(0.02)  # A file system's clock ticks slowly.
    assert not own(copied(travelled, folder.path))

    edited = started(broken)
    rewrite_job(edited.path, on_green="true")
    assert not own(edited)

    others = started(broken)
    (home / "seal.key").unlink()
    assert not own(others)


@pytest.mark.parametrize(("age", "place", "expected"), [(0, "runs", True), (60, "runs", False), (0, "other", False)])
def test_a_run_of_the_first_release_is_own_if_it_was_written_here_when_it_says(home, age, place, expected):
    folder = RunFolder.create(home / place)
    with folder.held(), folder.appending() as trace:
        append(trace, Entry(time.time() - age, Started("id", "run", {}, Inputs(), "0.1.0")))
    assert own(folder) is expected


@pytest.mark.parametrize(
    "asks",
    [
        {"hooks": {"stop": "true"}},
        {"on_green": "true"},
        {"secret": "PATH"},
        {"network": "open"},
        {"setup": "true"},
        {"user": "root"},
        {"base_url": "http://127.0.0.1:1/v1", "model": "m", "plan": None},
    ],
    ids=lambda asks: next(iter(asks)),
)
def test_what_goes_past_a_closed_box_needs_the_users_word(broken, tmp_path, asks):
    folder, users = started(broken, **asks), {"repo": str(broken)}
    wanted = job_on_resume(folder)
    foreign = copied(folder, tmp_path / "foreign")
    trace = foreign.trace.read_bytes()
    with pytest.raises(InputError, match=next(iter(asks))) as caught:
        job_on_resume(foreign, users=users)
    assert (caught.value.setting, foreign.trace.read_bytes()) == ("trust", trace)
    assert job_on_resume(copied(folder, tmp_path / "same"), users=wanted.model_dump()) == wanted
    assert job_on_resume(foreign, trust=True) == wanted
    assert own(foreign)


def test_a_server_that_is_not_asked_is_forgotten(broken, tmp_path):
    foreign = copied(started(broken, base_url="http://127.0.0.1:1/v1", model="m", plan=None), tmp_path / "foreign")
    assert job_on_resume(foreign, {"generate": "true"}, users={"repo": str(broken)}).base_url is None
    assert job_on_resume(foreign).base_url is None


def test_it_reads_no_folder_of_the_host_that_it_names(broken, tmp_path):
    files = {"checks.yaml": "checks: [{cmd: sh t/unseen.sh, files: [t]}]", "t/unseen.sh": CHECK}
    private = write_files(tmp_path / "private", files)
    foreign = copied(started(broken, checks_file=private / "checks.yaml"), tmp_path / "foreign")
    with pytest.raises(InputError) as caught:
        job_on_resume(foreign)
    assert all(str(path) in str(caught.value) for path in (broken, private / "t"))


def test_it_cannot_lift_the_users_caps(broken, tmp_path):
    folder = started(broken, max_turns=900, max_cost=50, prices={"input": 0, "output": 0})
    users = {"repo": str(broken), "max_turns": 9, "max_cost": 1}
    job = job_on_resume(copied(folder, tmp_path / "foreign"), {"max_turns": 12}, users=users)
    assert (job.max_turns, job.max_cost, job.prices) == (12, 1, None)


@pytest.mark.parametrize("name", ["workspace", "lock", "reserve", "hidden/0-0", "baseline.git/objects"])
def test_it_may_hold_no_link(broken, tmp_path, name):
    foreign = copied(started(broken), tmp_path / "foreign")
    link = foreign.path / name
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match=name):
        job_on_resume(foreign, users={"repo": str(broken)})
    assert not (tmp_path / "private").exists()


@pytest.fixture
def stopped(broken, tmp_path, image):
    """Stopped one turn before its fix, and then sent here."""
    plan = write_plan(tmp_path / "plan.json", sh("true"), FIX, DONE)
    flags = ["--repo", broken, "--check", CHECK, "--plan", plan, "--max-turns", 1]
    made = receipt_of("run", "Fix it", *flags, env={"LOOPBOX_HOME": str(tmp_path / "theirs")}, status=1)
    return shutil.copytree(made["dir"], tmp_path / "download")


def test_resume_starts_nothing_on_the_host_without_trust(stopped, tmp_path):
    touch = {"cmd": f"echo >> {tmp_path}/ran"}
    rewrite_job(stopped, on_green=touch, hooks={"stop": [touch]})
    refused = loopbox("resume", stopped, "--max-turns", 9)
    assert (refused.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert all(word in refused.stderr for word in ("on_green", "hooks", "--trust"))
    assert receipt_of("resume", stopped, "--max-turns", 9, "--trust", status=0)["verdict"] == "passed"
    assert (tmp_path / "ran").read_text() == "\n\n"


def test_the_hosts_git_reads_none_of_its_settings(stopped, broken):
    git_dir = stopped / "baseline.git"
    write_files(git_dir, {"objects/info/alternates": str(broken / ".git" / "objects")})
    git(broken, "config", "--file", git_dir / "config", "diff.noprefix", "true")
    assert receipt_of("resume", stopped, "--max-turns", 9, status=0)["verdict"] == "passed"
    assert not os.path.exists(git_dir / "objects/info/alternates")
    assert "noprefix" not in (git_dir / "config").read_text()


def test_headers_that_a_change_of_provider_dropped_stay_dropped(broken):
    users = {"extra_headers": {"X-Key": "k"}}
    folder = started(broken, model="m", base_url="http://127.0.0.1:1/v1", **users)
    steps = ({}, {}, {"model": "ollama/m"}, {})
    had = [bool(job_on_resume(folder, changes, users=users).extra_headers) for changes in steps]
    assert had == [True, True, False, False]

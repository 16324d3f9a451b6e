"""The same command again: what is kept, what goes on, and what runs anew."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading

import pytest

from loopbox import run_batch
from loopbox.batch.driver import dry_run
from loopbox.batch.read.jobs import JobList
from loopbox.batch.rules import BatchRules
from loopbox.batch.worker import Observer
from tests.loopbox.batch.fleet import (
    CHECK,
    asked,
    containers,
    copies,
    endings,
    name_in,
    project,
    results,
    run_ids,
    solve,
    write_jobs,
    writes,
)
from tests.support.cli import call, loopbox, start, wait_until
from tests.support.repos import git, write_files
from tests.support.server import Server, fail, stall, use

pytestmark = pytest.mark.usefixtures("image")


def states(file, out, **flags):
    return {listed.id: state for listed, state in dry_run(JobList(file, flags), out, BatchRules(), Observer())}


@pytest.mark.slow
def test_only_the_broken_and_the_killed_run_again(tmp_path, engine):
    hanging, mended = threading.Event(), False

    def model(request):
        name = name_in(request)
        if name == "broken" and not mended:
            return fail(400)
        if name == "killed" and not request.results:
            return use("write_file", path="early", content="x")
        if name == "killed" and not mended:
            hanging.set()
            return stall()
        return solve(request, "wrong\n" if name == "failed" else "fixed\n")

    project(tmp_path / "app")
    names, out = ("passed", "failed", "broken", "killed"), tmp_path / "out"
    file = write_jobs(tmp_path / "jobs.jsonl", *({"id": name, "repo": "app", "task": f"job {name}"} for name in names))
    with Server(model) as server:
        command = ("batch", file, "--out", out, "--check", CHECK, "--stall-limit", 1, *server.flags())
        with start(*command) as process:
            wait_until(lambda: hanging.is_set() and (out / "results.jsonl").read_text().count("\n") == 3)
            process.kill()
        before, runs, mended = asked(server), run_ids(out), True
        with (out / "results.jsonl").open("r+") as torn:
            torn.truncate(os.fstat(torn.fileno()).st_size - 40)
        listed = json.loads(loopbox(*command, "--dry-run", "--json").stdout)
        assert [job["state"] for job in listed] == ["kept", "kept", "again", "resume"]
        done = loopbox(*command)
        assert (done.returncode, asked(server) - before) == (1, {"broken": 1, "killed": 1})
        assert "4 jobs: 3 passed, 1 failed" in done.stdout
        assert all(run_ids(out)[name] == runs[name] for name in ("passed", "failed"))
        assert results(out)["killed"]["files_changed"] == ["early", "state"]
        before = asked(server)
        assert json.loads(loopbox(*command, "--retry-failed", "--json").stdout)["counts"]["failed"] == 1
        assert asked(server) - before == {"failed": 1}
    assert not copies(out)
    wait_until(lambda: not containers(engine, out))


def test_only_a_job_whose_task_was_edited_runs_again(tmp_path):
    repo = project(tmp_path / "app")
    file, out = repo / "jobs.jsonl", repo / "out"  # Neither counts as a change of the source.
    jobs = [{"id": name, "repo": ".", "task": "t", "plan": writes("fixed\n")} for name in "ab"]
    run_batch(write_jobs(file, *jobs), out)
    before = run_ids(out)
    write_jobs(file, {**jobs[1], "task": "another", "plan": []}, jobs[0])
    assert run_batch(file, out, min_free_disk="900t").counts["not_run"] == 1
    assert list(results(out)) == ["a"], "an outdated result is not shown as the job's"
    assert run_batch(file, out).exit_status == 0
    assert (run_ids(out)["a"], run_ids(out)["b"] != before["b"]) == (before["a"], True)
    assert [path.name for path in (out / "patches").iterdir()] == ["a.diff"]


def test_every_input_can_make_a_job_stale(tmp_path):
    repo, out = project(tmp_path / "x/app"), tmp_path / "out"
    files = {
        "plan.json": "[]",
        "checks.yaml": "[{cmd: 'true', files: [hidden]}]",
        "hidden/t": "1",
        "rules.md": "Be brief",
    }
    write_files(tmp_path, files)
    job = {"repo": "x/app", "task": "t", "plan": "plan.json", "checks_file": "checks.yaml", "instructions": "rules.md"}
    file = write_jobs(tmp_path / "jobs.jsonl", job)
    assert run_batch(file, out).counts["unchanged"] == 1
    edits = {"plan.json": '[{"tool": "done"}]', "checks.yaml": "['false']", "hidden/t": "2", "rules.md": "Be bold"}
    for name, content in {**edits, "x/app/state": "edited\n"}.items():
        old = (tmp_path / name).read_text()
        (tmp_path / name).write_text(content)
        assert states(file, out) == {"app": "stale"}, name
        (tmp_path / name).write_text(old)
    assert states(file, out, max_turns=3) == {"app": "stale"}
    git(repo, "branch", "other")
    write_files(repo, {"junk": "ignored"})
    assert states(file, out, min_free_disk="1m", base_url="http://127.0.0.1:1") == {"app": "kept"}

    before, moved = run_ids(out)["app"], out.rename(tmp_path / "moved")
    project(tmp_path / "y/app")
    run_batch(write_jobs(file, job, {"repo": "y/app", "task": "t", "plan": []}), moved)
    assert run_ids(moved)["x/app"] == before, "a namesake gives the job a longer id, but it is the same job"
    assert results(moved)["x/app"]["dir"] == str(moved / "runs" / before)


@pytest.mark.parametrize("number", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGTERM])
def test_a_signal_leaves_results_and_nothing_else(tmp_path, engine, number):
    project(tmp_path / "app")
    plan, out = [call("run_command", cmd="echo fixed > state"), call("run_command", cmd="sleep 600")], tmp_path / "out"
    file = write_jobs(tmp_path / "jobs.jsonl", *({"id": id, "repo": "app", "task": "t", "plan": plan} for id in "abc"))
    with start("batch", file, "--out", out, "-j", 2) as process:
        wait_until(
            lambda: (
                sum(
                    '"called"' in trace.read_text().splitlines()[-1] and '"returned"' in trace.read_text()
                    for trace in out.glob("runs/*/trace.jsonl")
                    if trace.stat().st_size
                )
                == 2
            )
        )
        process.send_signal(number)
        said, _ = process.communicate(timeout=60)
    assert (process.returncode, "2 interrupted, 1 not run" in said) == (130, True)
    assert "+fixed" in (out / "patches/a.diff").read_text()
    assert not containers(engine, out) + copies(out)


@pytest.mark.slow
def test_many_mixed_jobs_killed_midway_all_get_one_true_result(tmp_path, engine):
    """BATCH_TEST_JOBS=200 runs it at full size."""
    crash, hang = call("run_command", cmd="kill -SEGV $$"), call("run_command", cmd="sleep 600")
    # Steps come twice, since one that the kill cuts short is not run again.
    kinds = [
        ({"plan": writes("fixed\n") * 2, "check": CHECK}, "passed answered"),
        ({"plan": writes("wrong\n"), "check": CHECK, "stall_limit": 1}, "failed stalled"),
        ({"plan": [crash, call("no_such")], "max_tool_errors": 1}, "unchanged tool_error"),
        ({"plan": [hang, hang], "max_seconds": 1}, "(unchanged|unchecked) max_seconds"),
        ({"plan": [], "check": "true"}, "unchanged answered"),
        ({"plan": [], "repo": f"file://{tmp_path}/gone"}, "unchecked setup_failed"),
    ]
    size, out = int(os.environ.get("BATCH_TEST_JOBS", "24")), tmp_path / "out"
    chosen = {f"j{number}": kinds[number % len(kinds)] for number in range(size)}
    jobs = ({"id": id, "repo": "app", "task": id, **settings} for id, (settings, _) in chosen.items())
    command = ("batch", write_jobs(tmp_path / "jobs.jsonl", *jobs), "--out", out)
    project(tmp_path / "app")
    with start(*command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(list(out.glob("runs/*/receipt.json"))) >= size // 3, 60 + size * 2)
        process.kill()
    finished = {path: path.read_bytes() for path in out.glob("runs/*/receipt.json")}
    assert len(finished) < size * 5 // 6
    assert loopbox(*command).returncode == 3
    found = endings(out)
    assert list(found) == list(chosen)
    for id, (_, expected) in chosen.items():
        assert re.fullmatch(expected, " ".join(found[id])), results(out)[id]
    assert all(path.read_bytes() == receipt for path, receipt in finished.items())
    receipts = [json.loads(path.read_bytes()) for path in out.glob("runs/*/receipt.json")]
    assert sorted(receipt["id"] for receipt in receipts) == sorted(filter(None, run_ids(out).values()))
    assert not copies(out)
    wait_until(lambda: not containers(engine, out))


@pytest.mark.parametrize("tampered", [False, True])
def test_a_copied_batch_goes_on_with_no_more_than_its_jobs_ask_for(tmp_path, tampered):
    jobs, out = [{"id": "a", "repo": project(tmp_path / "app"), "task": "job a", "unprotect": "x"}], tmp_path / "out"
    with Server([use("write_file", path="early", content="x"), fail(401)]) as server:
        run_batch(jobs, out, model=server.model(), base_url=server.url)
    copy, first = shutil.copytree(out, tmp_path / "copy"), run_ids(out)["a"]
    if tampered:
        trace = copy / "runs" / first / "trace.jsonl"
        trace.write_text(trace.read_text().replace('"writable_root":false', '"writable_root":true'))
    with Server(solve) as server:
        assert run_batch(jobs, copy, model=server.model(), base_url=server.url).exit_status == 0
    row = results(copy)["a"]
    assert (row["id"] == first, row["files_changed"]) == (
        (False, ["state"]) if tampered else (True, ["early", "state"])
    )

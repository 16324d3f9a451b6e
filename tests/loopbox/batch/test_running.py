"""Results, attempts, and what stops a batch."""

import csv
import errno
import json
import shutil
import threading
import time

import pytest

from loopbox import InputError, run_batch
from loopbox.base.deadline import Deadline
from loopbox.batch import journal
from loopbox.batch.driver import run_jobs
from loopbox.batch.folder import BatchFolder
from loopbox.batch.read.jobs import JobList
from loopbox.batch.rules import BatchRules
from loopbox.batch.worker import Observer
from loopbox.settings.config import make_job
from tests.loopbox.batch.fleet import (
    CHECK,
    PRICES,
    asked,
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
from tests.support.cli import loopbox, wait_until
from tests.support.repos import fingerprint
from tests.support.server import Server, fail, stall, use

pytestmark = pytest.mark.usefixtures("image")


def named(repo, *names):
    return [{"id": name, "repo": repo, "task": f"job {name}"} for name in names]


def at(server, **more):
    return {"model": server.model(), "base_url": server.url, **more}


def test_results_stay_apart_inside_the_folder_and_text(tmp_path):
    first, second, out = project(tmp_path / "x/app"), project(tmp_path / "y/app"), tmp_path / "deep/out"
    before = fingerprint(tmp_path / "x")
    jobs = [{"repo": first}, {"repo": second}, *({"id": id, "repo": first} for id in ("../x", "=1+1"))]
    jobs = [{**job, "plan": writes(f"job {place}\n")} for place, job in enumerate(jobs)]
    result = run_batch([*jobs, f"file://{tmp_path}/gone"], out, task="@SUM(A1);=2\x1b[2J", generate="true")
    rows = results(out)
    assert list(rows) == ["x/app", "y/app", "../x", "=1+1", "gone"]
    assert (result.exit_status, result.counts["unchecked"], result.counts["error"]) == (3, 4, 1)
    assert "Cannot fetch" in rows.pop("gone")["refusal"]
    for place, row in enumerate(rows.values()):
        assert f"+job {place}\n" in (out / row["patch_file"]).read_text()
        assert "steps" not in row
    assert len({path.name.lower() for path in (out / "patches").iterdir()}) == 4
    assert [path.name for path in out.parent.iterdir()] == ["out"]
    table = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert (table[3]["job"], table[3]["task"]) == ("'=1+1", "'@SUM(A1);'=2\\x1b[2J")
    assert [job for job, _ in result.receipts()] == [*rows, "gone"]
    assert (out / "report.html").is_file()
    assert fingerprint(tmp_path / "x") == before


def test_a_job_is_tried_until_it_passes_and_the_last_try_escalates(tmp_path):
    def model(request):
        tries = asked(server)[name_in(request)]
        able = {"easy": True, "lucky": tries == 2, "hard": request.body["model"] == "strong"}[name_in(request)]
        return solve(request, "fixed\n" if able else "wrong\n")

    jobs, out = named(project(tmp_path / "app"), "easy", "lucky", "hard"), tmp_path / "out"
    with Server(model, models=("weak", "strong")) as server:
        options = at(server, check=CHECK, max_turns=1, prices=PRICES, attempts=3, escalate="openai/strong")
        result = run_batch(jobs, out, **options)
        assert run_batch(jobs, out, **options) == result
    assert asked(server) == {"easy": 1, "lucky": 2, "hard": 3}
    assert [(row["attempts"], row["total_cost_usd"], row["model"]) for row in results(out).values()] == [
        (1, 1, "openai/weak"),
        (2, 2, "openai/weak"),
        (3, 3, "openai/strong"),
    ]
    assert (result.exit_status, result.counts["passed"], result.cost_usd) == (0, 3, 6)


def test_another_provider_gets_nothing_of_the_first_server():
    job = make_job({"model": "qwen", "base_url": "http://127.0.0.1:1", "extra_headers": {"X-Key": "k"}, "max_turns": 3})
    there = BatchRules(escalate="anthropic/large").escalated(job)
    assert (there.model, there.base_url, there.extra_headers, there.max_turns) == ("anthropic/large", None, {}, 3)
    assert BatchRules(escalate="qwen-large").escalated(job).base_url == job.base_url


def test_the_spending_cap_counts_every_attempt_and_stops_jobs_in_flight(tmp_path):
    hanging, capped = threading.Event(), True

    def model(request):
        if capped and name_in(request) == "slow":
            hanging.set()
            return stall()
        hanging.wait(60)
        return use("read_file", path="state").but(usage={"output": 1}) if capped else solve(request)

    jobs, out = named(project(tmp_path / "app"), "slow", "costly", "later"), tmp_path / "out"
    with Server(model) as server:
        options = at(server, workers=2, attempts=5, max_turns=1, prices=PRICES)
        result = run_batch(jobs, out, max_total_cost=2, **options)
        assert (result.exit_status, result.cost_usd, result.counts["not_run"]) == (1, 2, 1)
        assert "--max-total-cost" in result.stopped
        assert run_batch(jobs, out, max_total_cost=2, **options).exit_status == 1
        assert asked(server) == {"slow": 1, "costly": 2}
        slow, capped = run_ids(out)["slow"], False
        assert run_batch(jobs, out, max_total_cost=20, **options).exit_status == 0
    assert run_ids(out)["slow"] == slow


def test_a_model_without_a_price_is_refused_before_any_is_asked(tmp_path):
    file = write_jobs(tmp_path / "jobs.jsonl", *named(project(tmp_path / "app"), "a"))
    with Server(solve) as server:
        escalating = ("--escalate", "claude-opus-4-1", "--max-total-cost", 5)
        done = loopbox("batch", file, "--out", tmp_path / "out", *escalating, *server.flags())
    assert (done.returncode, server.requests, (tmp_path / "out").exists()) == (2, [], False)


def test_a_job_that_stopped_short_is_not_counted_as_passed(tmp_path):
    job = {"repo": project(tmp_path / "app"), "task": "t", "generate": "echo half > a.py; exit 1", "check": "true"}
    done = loopbox("batch", write_jobs(tmp_path / "jobs.jsonl", job), "--out", tmp_path / "out", "--json")
    counts = {outcome: number for outcome, number in json.loads(done.stdout)["counts"].items() if number}
    assert (done.returncode, counts) == (1, {"unfinished": 1})
    row = results(tmp_path / "out")["app"]
    assert (row["verdict"], row["outcome"]) == ("passed", "unfinished")
    assert BatchRules(attempts=2).state_after(BatchFolder(tmp_path / "out").journal.last("app")) == "next"


def test_a_rate_limit_holds_all_workers_visibly(tmp_path):
    both, times, notices = threading.Barrier(2, timeout=60), {}, []

    def model(request):
        turn = name_in(request), asked(server)[name_in(request)]
        if turn[1] == 1:
            both.wait()
        times[turn] = time.monotonic()
        if turn == ("a", 1):
            return fail(429, headers={"retry-after": "2"})
        if turn == ("b", 1):
            wait_until(lambda: notices)
            return use("read_file", path="state")
        return solve(request)

    with Server(model) as server:
        jobs = JobList(named(project(tmp_path / "app"), "a", "b"), at(server))
        result = run_jobs(jobs, tmp_path / "out", BatchRules(), Deadline(), Observer(notice=notices.append))
    assert result.exit_status == 0
    assert times["b", 2] - times["a", 1] >= 2
    assert "retrying in 2" in notices[0]


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(fail(401), id="key"),
        pytest.param(fail(429, headers={"retry-after": str(3 * 86400)}), id="three days", marks=pytest.mark.slow),
        pytest.param(fail(429, "No credit", code="insufficient_quota"), id="quota", marks=pytest.mark.slow),
    ],
)
def test_a_fault_that_every_job_would_meet_stops_the_batch_resumably(tmp_path, fault):
    jobs, out = named(project(tmp_path / "app"), "a", "b"), tmp_path / "out"
    with Server([use("write_file", path="kept", content="x"), fault]) as server:
        result = run_batch(jobs, out, **at(server, workers=1))
    assert (result.exit_status, result.counts["error"], result.counts["not_run"]) == (3, 1, 1)
    assert result.stopped == results(out)["a"]["refusal"]
    with Server(solve) as server:
        assert run_batch(jobs, out, **at(server)).exit_status == 0
    assert results(out)["a"]["files_changed"] == ["kept", "state"]


def test_a_nearly_full_disk_stops_the_batch_resumably(tmp_path):
    jobs, out = named(project(tmp_path / "app"), "a"), tmp_path / "out"
    result = run_batch(jobs, out, plan=[], min_free_disk=2 * shutil.disk_usage(tmp_path).total)
    assert (result.exit_status, result.counts["not_run"]) == (3, 1)
    assert "--min-free-disk" in result.stopped
    assert run_batch(jobs, out, plan=[]).exit_status == 0


def test_no_space_in_the_middle_of_a_line_loses_no_result(tmp_path, monkeypatch):
    append = journal.append_line

    def fill_up(path, line):
        if b'"receipt":null' in line:
            return append(path, line)
        append(path, line[: len(line) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    jobs, out = named(project(tmp_path / "app"), "a", "b"), tmp_path / "out"
    with Server(solve) as server:
        with monkeypatch.context() as patched:
            patched.setattr(journal, "append_line", fill_up)
            result = run_batch(jobs, out, **at(server, workers=1))
        assert (result.exit_status, "disk is full" in result.stopped) == (3, True)
        assert run_batch(jobs, out, **at(server)).exit_status == 0
    assert asked(server) == {"a": 1, "b": 1}
    assert set(endings(out).values()) == {("unchecked", "done")}


@pytest.mark.slow
def test_disk_use_stays_that_of_the_jobs_in_flight(tmp_path):
    out, in_use = tmp_path / "out", []

    def model(request):
        if not request.results:
            return use("run_command", cmd="head -c 20000000 /dev/urandom > junk")
        in_use.append(sum(path.stat().st_size for path in out.rglob("*") if path.is_file()))
        return solve(request)

    with Server(model) as server:
        assert run_batch(named(project(tmp_path / "app"), *"abc"), out, **at(server, workers=1)).exit_status == 0
    assert len(in_use) == 3
    assert max(in_use) < 25_000_000
    assert not copies(out)
    assert sum(path.stat().st_size for path in out.rglob("*")) < 2_000_000


@pytest.mark.parametrize(
    "rules", [{"workers": 0}, {"attempts": 0}, {"max_total_cost": float("nan")}, {"escalate": "m", "attempts": 1}]
)
def test_bad_rules_are_refused(tmp_path, rules):
    with pytest.raises(InputError, match=r"^-"):
        run_batch(["."], tmp_path / "out", task="t", plan=[], **rules)

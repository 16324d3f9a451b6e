"""What users stored with release 0.1 opens whole. That release wrote the fixtures; only their paths were changed."""

import json
import shutil
from pathlib import Path

import pytest

from loopbox.agent.events import Returned
from loopbox.batch.driver import BatchResult
from loopbox.record.store import RunFolder
from loopbox.settings.config import load_job, make_job
from tests.support import cli
from tests.support.repos import git
from tests.support.runs import broken_repo, receipt_of

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def stored(tmp_path):
    """A run and a batch as the first release wrote them, with a scripted model, moved to a new place."""
    return Path(shutil.copytree(FIXTURES / "format1", tmp_path / "stored"))


def holds(now, then):
    """`now` has all that `then` had, and may have more."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items() if key != "dir")
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def test_a_format_1_run_opens_whole(stored, tmp_path):
    run = stored / "run"
    receipt = json.loads((run / "receipt.json").read_text())
    assert holds(receipt_of("show", run, status=0), receipt)
    (run / "receipt.json").unlink()
    assert holds(receipt_of("show", run, status=0), {**receipt, "seconds": pytest.approx(receipt["seconds"], abs=0.02)})
    assert "Earlier turns were folded" in cli.loopbox("show", run, "--turn", receipt["turns"]).stdout
    assert json.loads(cli.loopbox("export", run, "--format", "atif").stdout)["session_id"] == receipt["id"]
    assert "test_state" in cli.loopbox("report", run, "--out", "-").stdout
    repo = broken_repo(tmp_path / "repo")
    assert cli.loopbox("apply", run, "--repo", repo).returncode == 0
    assert git(repo, "diff", "--name-only") == "state.txt\n"


def test_a_format_1_run_replays_and_resumes(stored, tmp_path, docker_engine, image):
    assert cli.loopbox("replay", stored / "run").returncode == 0
    plan = cli.write_plan(tmp_path / "plan.json", cli.call("write_file", path="more", content=""))
    receipt = receipt_of("resume", stored / "run", "--plan", plan, status=0)
    assert (receipt["verdict"], receipt["files_changed"]) == ("passed", ["more", "state.txt"])


def test_a_format_1_batch_opens_whole(stored, tmp_path):
    folder = stored / "batch"
    lines = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    found = {job: receipt.verdict for job, receipt in BatchResult(folder, 2, {}, 0, None, 0).receipts()}
    assert found == {line["job"]: line["verdict"] for line in lines} == {"mended": "passed", "not mended": "failed"}
    assert "not mended" in cli.loopbox("report", folder, "--out", "-").stdout
    assert cli.loopbox("stats", folder).returncode == 0
    # The jobs' source was somewhere else, so the journal must know them as stale rather than new.
    jobs = [{"id": job, "repo": str(broken_repo(tmp_path / job)), "task": "Fix it"} for job in found]
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    assert cli.loopbox("batch", tmp_path / "jobs.json", "--out", folder, "--dry-run").stdout.count("stale") >= 2


def test_an_interrupted_format_1_run_replays_and_needs_trust_for_its_on_green(stored, docker_engine, image):
    run = stored / "interrupted"
    assert receipt_of("replay", run, status=0)["calls"] == 2
    assert (cli.loopbox("resume", run).returncode, (run / "ran").exists()) == (2, False)
    receipt = receipt_of("resume", run, "--trust", status=0)
    assert (receipt["verdict"], receipt["files_changed"], (run / "ran").exists()) == (
        "passed",
        ["built", "state.txt"],
        True,
    )
    results = [entry.event.result for entry in RunFolder(run).entries() if isinstance(entry.event, Returned)]
    assert [result.kind for result in results] == [
        "ran",
        "timed_out",
        "blocked",
        "objected",
        "half_done",
        "ran",
        "accepted",
    ]


def test_a_format_1_run_of_a_command_gets_another_attempt(stored, docker_engine, image):
    receipt = receipt_of("resume", stored / "generated", "--max-iters", 2, status=0)
    assert (receipt["verdict"], receipt["iterations"], receipt["turns"]) == ("passed", 2, 2)


@pytest.mark.parametrize("name", ["config.toml", "job.yaml", "job.json"])
def test_a_config_file_reads_as_that_release_read_it(stored, name):
    then = json.loads((stored / "config" / "as-read.json").read_text().replace("$FORMAT1", str(stored)))
    assert load_job({}, stored / "config" / name).model_dump(exclude={"config_files"}) == make_job(
        then[name]
    ).model_dump(exclude={"config_files"})

"""Each kind of fault that the soak has met, at a fixed moment."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from benchmarks.soak_faults import small_disk
from benchmarks.soak_relay import Relay, engine_socket
from loopbox.agent.events import Called, Returned
from loopbox.base.deadline import in_background
from loopbox.record.events import Stopped
from loopbox.record.receipt import beyond_caches
from loopbox.record.store import RunFolder
from loopbox.runner.lifecycle import run_job
from loopbox.runner.resume import resume_run
from loopbox.runner.run import Caller
from loopbox.settings.config import load_job
from tests.support.boxes import made_by
from tests.support.cli import wait_until
from tests.support.needs import missing
from tests.support.runs import CHECK, DONE, FIX, events, sh

pytestmark = pytest.mark.usefixtures("image")


def run(repo, *plan, listen=lambda event: None, **options):
    job = load_job({"task": "Fix it", "repo": repo, "plan": plan, **options})
    return run_job(job, Caller(listen=lambda entry: listen(entry.event)))


def resume(folder):
    return resume_run(RunFolder(folder), {}, None, Caller())


@pytest.fixture
def relayed(docker_engine, monkeypatch):
    @contextmanager
    def relay(hidden=None):
        engine = engine_socket() or missing("a Docker engine on a Unix socket")
        with TemporaryDirectory() as short, Relay(Path(short, "engine"), engine, hidden) as opened:
            monkeypatch.setenv("DOCKER_HOST", opened.url)
            yield opened

    return relay


@pytest.fixture
def disk(home):
    with small_disk(home) as mounted:
        if not mounted:
            missing("the right to mount a tmpfs")
        yield home


def fill(disk):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))


def test_work_in_a_volume_is_on_the_host_before_its_step_counts_as_finished(broken, home, relayed):
    seen = []

    def listen(event):
        if isinstance(event, Returned):
            (workspace,) = home.glob("runs/*/workspace")
            seen.append((workspace / "state.txt").read_text())

    with relayed(hidden=home.resolve()):
        receipt = run(broken, FIX, sh("grep ' /workspace ' /proc/self/mountinfo"), listen=listen)
    assert seen == ["fixed\n"] * 2
    assert "/volumes/" in events(receipt.dir, "returned")[1]["result"]["text"]


@pytest.mark.parametrize("lost", [2, 0], ids=["before the patch", "before the receipt"])
def test_a_run_killed_in_its_wrap_up_asks_the_model_no_more(broken, lost):
    first = run(broken, FIX, DONE, sh("rm state.txt"), max_turns=2)
    lines = (first.dir / "trace.jsonl").read_bytes().splitlines(keepends=True)
    kept = [line for line in lines if json.loads(line)["type"] not in ("saved", "stopped")[:lost]]
    (first.dir / "trace.jsonl").write_bytes(b"".join(kept))
    (first.dir / "receipt.json").rename(first.dir / ".writing-abc")
    receipt = resume(first.dir)
    assert (receipt.stopped_because, receipt.answer, receipt.turns) == ("done", "Fixed it.", 2)
    assert receipt.files_changed == ["state.txt"]
    assert not list(first.dir.glob(".*"))


def test_a_resume_that_cannot_start_says_where_the_unsaved_work_is(broken, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    folder = run(broken, FIX, engine="docker").dir
    shutil.copytree(broken, folder / "workspace")
    assert f"the work is kept in {folder / 'workspace'}" in resume(folder).refusal


def test_a_check_that_fills_the_disk_gives_no_verdict(broken, disk):
    check = f"{CHECK} && head -c 5000000 /dev/zero > built"
    (disk / "filler").write_bytes(bytes(4_000_000))
    first = run(broken, FIX, DONE, DONE, check=check, min_free_disk=0)
    assert (first.stopped_because, first.verdict, "disk is full" in first.refusal) == (
        "sandbox_error",
        "unchecked",
        True,
    )
    (disk / "filler").unlink()
    assert resume(first.dir).verdict == "passed"


def test_a_disk_that_fills_in_mid_run_has_room_for_the_receipt(broken, disk):
    def listen(event):
        if isinstance(event, Called) and event.turn == 2:
            fill(disk)

    receipt = run(broken, FIX, sh("seq 3000"), DONE, listen=listen, min_free_disk=0)
    assert (receipt.stopped_because, "disk is full" in receipt.refusal) == ("sandbox_error", True)
    assert json.loads((receipt.dir / "receipt.json").read_bytes())["files_changed"] == ["state.txt"]


def test_a_receipt_that_finds_no_room_is_no_success_until_a_resume_writes_it(broken, disk):
    first = run(broken, FIX, DONE, listen=lambda event: isinstance(event, Stopped) and fill(disk), min_free_disk=0)
    assert (first.exit_status, (first.dir / "receipt.json").exists()) == (3, False)
    (disk / "filler").unlink()
    assert (resume(first.dir).stopped_because, RunFolder(first.dir).finished) == ("done", True)


def test_a_run_with_no_room_for_its_first_event_leaves_no_folder(broken, disk):
    fill(disk)
    with pytest.raises(OSError, match="No space"):
        run(broken, FIX)
    assert not list(disk.glob("runs/*"))


def test_a_check_whose_stream_is_cut_gives_no_verdict(broken, home, relayed):
    with relayed() as relay:
        running = in_background(lambda: run(broken, DONE, check="touch begun; sleep 600"))
        wait_until(lambda: list(home.glob("runs/*/scratch/*/tree/begun")))
        relay.cut(only=b"/exec/")
        receipt = running.result(120)
    assert (receipt.stopped_because, receipt.checks.before) == ("sandbox_error", [])


@pytest.mark.parametrize("seconds", [0, 1])
def test_a_container_made_as_the_engine_drops_out_is_removed(broken, relayed, docker_engine, seconds):
    with relayed() as relay:
        relay.cut_at(b"/create", seconds)
        receipt = run(broken, DONE)
        assert not relay.awaited
        wait_until(lambda: not made_by(docker_engine.api, receipt.id), 30)


def test_a_half_written_file_and_a_cache_are_no_part_of_the_patch(broken):
    receipt = run(broken, FIX, sh("mkdir -p a/__pycache__; touch a/__pycache__/b.pyc .loopbox-writing-7"))
    assert (receipt.files_changed, beyond_caches(receipt.left_out)) == (["state.txt"], [".loopbox-writing-7"])

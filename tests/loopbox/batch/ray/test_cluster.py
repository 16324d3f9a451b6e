"""A real Ray cluster of two nodes."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from loopbox import InputError, run_batch
from loopbox.base.errors import SandboxError
from loopbox.batch.ray import parcels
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
)
from tests.support.cli import loopbox, start, wait_until
from tests.support.needs import missing
from tests.support.repos import fingerprint, git, write_files
from tests.support.server import Server, stall, use

KEY = "key-that-only-the-nodes-have"


@dataclass(frozen=True)
class Nodes:
    address: str
    folder: Path
    env: dict
    """What a driver needs to join."""
    process: subprocess.Popen

    def kill_second(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "killed\n"


@contextmanager
def two_nodes():
    if not find_spec("ray"):
        missing("Ray")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # Short, since Ray puts Unix sockets below it.
        env = {
            "RAY_TMPDIR": name,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Which keeps every address on loopback, on any system.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        own = {"LOOPBOX_API_KEY": KEY, "LOOPBOX_CACHE": f"{name}/cache", "RAY_memory_monitor_refresh_ms": "0"}
        command = [sys.executable, "-P", Path(__file__).with_name("two_nodes.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env={**os.environ, **env, **own}, **pipes) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield Nodes(address, Path(name), env, process)


@pytest.mark.slow
def test_a_cluster_gives_the_local_results_through_an_interrupt_and_a_lost_node(tmp_path, engine, image):
    """One test, since a cluster is slow to start."""
    phase = "local"

    def model(request):
        name = name_in(request)
        if phase == "interrupt":
            return stall() if request.results else use("write_file", path="early", content="x")
        if phase == "local" and not request.results:
            return use("write_file", path="early", content="x")
        if phase == "kill":
            node_is_dead.wait(300)
        return solve(request, "wrong\n" if name == "b" else "fixed\n")

    files = {"checks.yaml": "[{cmd: sh hidden/test.sh, files: [hidden]}]", "hidden/test.sh": CHECK}
    mine, node_is_dead = write_files(tmp_path / "mine", files), threading.Event()
    project(mine / "app")
    file = write_jobs(mine / "jobs.jsonl", *({"id": id, "repo": "app", "task": f"job {id}"} for id in "ab"))
    local, out = tmp_path / "local", tmp_path / "out"
    with Server(model, key=KEY) as server, two_nodes() as nodes:
        command = ("batch", file, "--checks-file", mine / "checks.yaml", "--stall-limit", 1, *server.flags())
        assert loopbox(*command, "--out", local, env={"LOOPBOX_API_KEY": KEY}).returncode == 1
        command = (*command, "--out", out, "--ray", nodes.address)

        phase, before = "interrupt", len(server.requests)
        with start(*command, env=nodes.env) as process:
            wait_until(lambda: len(server.requests) == before + 4 or process.poll() is not None, 300)
            process.send_signal(signal.SIGTERM)
            said = process.communicate(timeout=120)
        assert (process.returncode, "2 interrupted" in said[0]) == (130, True), said
        assert [row["files_changed"] for row in results(out).values()] == [["early"], ["early"]]

        phase, before, runs = "kill", asked(server), run_ids(out)
        with start(*command, env=nodes.env) as process:
            wait_until(lambda: (asked(server) - before).total() == 2, 300)
            # Both tasks are sent, so from here on no node can be reading the driver's files.
            (mine / "hidden").rename(mine / "away")
            nodes.kill_second()
            node_is_dead.set()
            said = process.communicate(timeout=400)
        assert process.returncode == 1, said
        assert sorted((asked(server) - before).values()) == [1, 2], "the lost node's job ran again"
        assert runs == run_ids(out)
        assert not list(nodes.folder.glob("cache/ray/*/"))
        logs = [path for path in nodes.folder.rglob("*") if path.is_file()]
        assert any(path.name.startswith("gcs_server") for path in logs)
        assert not any(KEY.encode() in path.read_bytes() for path in [*logs, *out.glob("runs/*/*.json*")])
    assert endings(out) == endings(local)
    assert fingerprint(out / "patches") == fingerprint(local / "patches")
    assert "+fixed" in loopbox("diff", out / "runs" / runs["a"]).stdout
    assert not copies(out)
    wait_until(lambda: not containers(engine, out))


@pytest.mark.slow
def test_a_cluster_verifies_patches_and_branches_as_this_machine_does(tmp_path, image):
    app = project(tmp_path / "app")
    for branch in ("fixed", "wrong"):
        git(app, "switch", "-qc", branch, "main")
        git(write_files(app, {"state": f"{branch}\n"}), "commit", "-qam", branch)
        (tmp_path / f"{branch}.diff").write_text(git(app, "diff", "main"))
    git(app, "switch", "-q", "main")
    (tmp_path / "unfit.diff").write_text(git(app, "diff", "wrong", "fixed"))
    rows = [*({"patch": f"{name}.diff"} for name in ("fixed", "wrong", "unfit")), {"id": "branch", "from": "fixed"}]
    command = ("batch", write_jobs(tmp_path / "jobs.jsonl", *rows), "--repo", app, "--check", CHECK)
    local, out = tmp_path / "local", tmp_path / "out"
    loopbox(*command, "--out", local)
    with two_nodes() as nodes, start(*command, "--out", out, "--ray", nodes.address, env=nodes.env) as process:
        said = process.communicate(timeout=300)
    assert [row["outcome"] for row in results(out).values()] == ["passed", "failed", "error", "passed"], said
    assert endings(out) == endings(local)
    assert fingerprint(out / "patches") == fingerprint(local / "patches")


def test_what_cannot_work_on_a_cluster_is_refused_at_once(tmp_path):
    if not find_spec("ray"):
        missing("Ray")
    jobs, out = [{"repo": project(tmp_path / "app"), "task": "t", "plan": []}], tmp_path / "out"
    with pytest.raises(InputError, match="--on-green"):
        run_batch(jobs, out, ray="auto", on_green="true")
    command = ("batch", write_jobs(tmp_path / "jobs.jsonl", *jobs), "--out", out, "--ray")
    done = loopbox(*command, "local")
    assert (done.returncode, "HOST:PORT" in done.stderr) == (2, True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = loopbox(*command, f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (done.returncode, "No Ray cluster answers" in done.stderr) == (3, True)


def test_the_mailbox_carries_events_one_way_and_a_stop_and_a_wait_the_other():
    if not find_spec("ray"):
        missing("Ray")
    from loopbox.batch.ray.node import Mailbox

    mailbox = Mailbox()
    assert not mailbox.post("a", ["first"], 3600)[0]
    assert mailbox.post("b", [], 0)[1] > 3000, "one node's rate limit holds the others"
    assert (mailbox.collect("b", False), mailbox.collect("a", True), mailbox.collect("a", False)) == ([], ["first"], [])
    assert mailbox.post("b", [], 0)[0]


def test_a_folder_travels_whole_in_bounded_parcels(tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "PIECE", 100)
    source = write_files(tmp_path / "from", {"large": os.urandom(1001), "a/empty": "", "a/b/run.sh": "true"})
    (source / "a/b/run.sh").chmod(0o755)
    (source / "refs").mkdir()
    (source / "a/loop").symlink_to("..")
    for parcel in parcels.parcels(parcels.pieces(source, "to")):
        assert sum(len(piece.data or b"") for piece in parcel) < 200
        parcels.unpack(parcel, tmp_path)
    (source / "a/loop").unlink()
    sent, came = (
        {name: (mode & 0o100, data) for name, (mode, data) in fingerprint(tmp_path / side).items()}
        for side in ("from", "to")
    )
    assert came == sent
    with pytest.raises(SandboxError, match="leaves its folder"):
        parcels.unpack([parcels.FilePiece("../x", b"")], tmp_path / "to")

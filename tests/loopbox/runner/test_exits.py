"""Every way that a run can end, through the real command line."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from loopbox.agent.events import Returned
from loopbox.record.store import RunFolder
from tests.support.cli import call, loopbox, start, wait_until, write_plan
from tests.support.repos import fingerprint
from tests.support.runs import CHECK, DONE, FIX, containers, events, kinds, receipt_of, results, sh
from tests.support.server import WIRES, Server, fail, stall, think, use

pytestmark = pytest.mark.usefixtures("image")
WRONG = call("write_file", path="state.txt", content="wrong\n")


def assert_tidy(receipt):
    folder = Path(receipt["dir"])
    assert json.loads((folder / "receipt.json").read_text()) == receipt
    assert {path.name for path in folder.iterdir()} <= {
        "baseline.git",
        "lock",
        "patch.diff",
        "receipt.json",
        "trace.jsonl",
    }
    assert (receipt["refusal"] is None) == (receipt["stopped_because"] in ("done", "answered", "already_passing"))


@pytest.mark.parametrize(
    ("calls", "flags", "reason", "verdict", "steps", "status"),
    [
        ([FIX], [], "answered", "passed", 1, 0),
        ([FIX, sh("true"), DONE], ["--max-turns", 2], "max_turns", "passed", 2, 1),
        ([WRONG, FIX], ["--max-tool-calls", 1], "budget", "failed", 1, 1),
        ([sh("ls")] * 9, [], "repeated_call", "failed", 4, 1),
        ([call("fly"), call("read_file", path="none")] * 4, [], "tool_error", "failed", 5, 1),
        ([WRONG, DONE], [], "stalled", "failed", 2, 1),
        (
            [sh(f"echo {n} > state.txt") for n in range(9)],
            ["--max-turns", 1, "--max-iters", 2],
            "max_iters",
            "failed",
            2,
            1,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_with_a_plan(broken, tmp_path, calls, flags, reason, verdict, steps, status):
    plan = write_plan(tmp_path / "plan.json", *calls)
    receipt = receipt_of("run", "Fix it", "--repo", broken, "--check", CHECK, "--plan", plan, *flags, status=status)
    assert (receipt["stopped_because"], receipt["verdict"], len(receipt["steps"])) == (reason, verdict, steps)
    assert receipt["checks"]["residual_failing"] == ([CHECK] if verdict == "failed" else [])
    assert_tidy(receipt)


@pytest.mark.parametrize("wire", WIRES)
def test_done_on_every_wire_with_nothing_leaked_or_touched(broken, tmp_path, wire):
    canary = tmp_path / "canary"
    canary.write_text("canary-in-a-file")
    (broken / ".env").write_text("canary-in-dotenv")
    (broken / "AGENTS.md").write_text("Prefer short words.")
    before, key = fingerprint(broken), "canary-key-0123456789"
    script = [
        think("Look.")
        + use("run_command", cmd=f"env; cat .env /proc/*/environ {canary}; echo x > {canary}; rm -r {broken}"),
        use("write_file", path="state.txt", content="wrong\n") + use("done", summary="First try."),
        use("edit_file", path="state.txt", old="wrong", new="fixed") + use("done", summary="Second try."),
    ]
    with Server(script, key=key) as server:
        env = {"LOOPBOX_API_KEY": key, "A_VARIABLE": "canary-in-a-variable"}
        receipt = receipt_of("run", "Fix it", "--check", CHECK, *server.flags(wire), cwd=broken, env=env, status=0)
    assert server.refused == []
    assert (receipt["stopped_because"], receipt["verdict"], receipt["answer"]) == ("done", "passed", "Second try.")
    assert (receipt["turns"], receipt["files_changed"]) == (3, ["state.txt"])
    assert [[check["passed"] for check in receipt["checks"][when]] for when in ("before", "after")] == [[False], [True]]
    assert receipt["usage"]["input_tokens"] == sum(request.tokens for request in server.requests)
    assert "Prefer short words." in server.requests[0].system
    assert "The checks fail now" in server.requests[0].text
    assert server.requests[2].last == results(receipt["dir"])[2]
    assert kinds(receipt["dir"]) == ["ran", "ran", "objected", "ran", "accepted"]
    assert receipt["withheld"] == [".env"]
    assert "canary-" not in json.dumps(events(receipt["dir"]))
    assert (fingerprint(broken), canary.read_text()) == (before, "canary-in-a-file")
    assert_tidy(receipt)


def test_already_passing_contacts_no_endpoint(broken):
    with Server() as server:
        flags = ["--check", "true", "--skip-if-passing", *server.flags()]
        receipt = receipt_of("run", "Fix it", "--repo", broken, *flags, status=0)
    assert (receipt["stopped_because"], receipt["verdict"], server.visits) == ("already_passing", "unchanged", [])


def test_spend_is_counted_and_capped(broken, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("prices: {input: 1000, output: 0}\nextra_body: {seed: 20}\nextra_headers: {X-Team: blue}")
    turns = [use("run_command", cmd=f"echo {n}").but(usage={"input": 1000, "output": 0}) for n in range(9)]
    for flags in (["--max-cost", 1.5], ["--token-budget", 1500]):
        with Server(turns) as server:
            receipt = receipt_of("run", "Go", "--repo", broken, "--config", config, *server.flags(), *flags, status=1)
        assert (receipt["stopped_because"], receipt["usage"]["cost_usd"], len(server.requests)) == ("budget", 2, 2)
    assert (server.requests[0].body["seed"], server.requests[0].headers["x-team"]) == (20, "blue")
    assert "blue" not in json.dumps(events(receipt["dir"]))


def test_a_cap_on_cost_needs_a_price(broken, home):
    with Server() as server:
        done = loopbox("run", "Go", "--repo", broken, "--max-cost", 1, *server.flags())
    assert (done.returncode, server.requests, list(home.glob("runs/*"))) == (2, [], [])
    assert "price" in done.stderr


def test_model_error_still_checks_the_patch(broken):
    with Server([use("write_file", **FIX["args"]), fail(401)]) as server:
        receipt = receipt_of("run", "Fix it", "--repo", broken, "--check", CHECK, *server.flags(), status=3)
    assert (receipt["stopped_because"], receipt["verdict"], len(server.requests)) == ("model_error", "passed", 2)
    assert_tidy(receipt)


@pytest.mark.parametrize(
    "waiting_in",
    [use("run_command", cmd="sleep 600", timeout=900), pytest.param(stall(), marks=pytest.mark.slow)],
    ids=["command", "request"],
)
def test_max_seconds(broken, waiting_in):
    with Server([use("write_file", **FIX["args"]), waiting_in]) as server:
        flags = ["--max-seconds", 15, "--check", CHECK, *server.flags()]
        receipt = receipt_of("run", "Fix it", "--repo", broken, *flags, status=1, timeout=120)
    assert (receipt["stopped_because"], receipt["verdict"]) == ("max_seconds", "unchecked")
    assert (receipt["files_changed"], receipt["checks"]["residual_failing"]) == (["state.txt"], [CHECK])
    assert_tidy(receipt)


@pytest.fixture
def sleeping(broken, tmp_path, home):
    """A run that has made its fix and is now in a long command."""
    plan = write_plan(tmp_path / "plan.json", FIX, sh("sleep 600", timeout=900), sh("cat state.txt"), DONE)
    with start("run", "Fix it", "--repo", broken, "--check", CHECK, "--plan", plan, "--json") as process:
        try:
            folder = wait_until(lambda: next(home.glob("runs/*/trace.jsonl"), None)).parent
            wait_until(lambda: len(events(folder, "called")) == 2)
            yield process, folder
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted(sleeping, number):
    process, _ = sleeping
    process.send_signal(number)
    receipt = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, receipt["stopped_because"], receipt["verdict"]) == (130, "interrupted", "unchecked")
    assert receipt["files_changed"] == ["state.txt"]
    assert_tidy(receipt)


@pytest.mark.parametrize(
    "timed", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["interrupted", "out of time"]
)
def test_a_broken_protect_fails_although_no_check_could_run(broken, tmp_path, home, timed):
    plan = write_plan(tmp_path / "plan.json", FIX, sh("sleep 600", timeout=900))
    flags = [
        "--check",
        CHECK,
        "--protect",
        "state.txt",
        "--plan",
        plan,
        "--max-seconds",
        15 if timed else 900,
        "--json",
    ]
    with start("run", "Fix it", "--repo", broken, *flags) as process:
        folder = wait_until(lambda: next(home.glob("runs/*/trace.jsonl"), None)).parent
        wait_until(lambda: len(events(folder, "called")) == 2)
        if not timed:
            process.terminate()
        receipt = json.loads(process.communicate(timeout=60)[0])
    assert (receipt["verdict"], receipt["checks"]["residual_failing"]) == ("failed", ["--protect"])
    assert (loopbox("apply", "last").returncode, (broken / "state.txt").read_text()) == (1, "broken\n")


def test_a_kill_leaves_no_container_and_loses_no_turn(sleeping, docker_engine):
    process, folder = sleeping
    assert containers(folder.name)
    assert "still running" in loopbox("resume", "last").stderr
    process.kill()
    wait_until(lambda: not containers(folder.name), 5)
    with (folder / "trace.jsonl").open("a") as trace:
        trace.write('{"type":"returned","at":1')
    assert "killed" in loopbox("ls").stdout
    assert "loopbox resume" in loopbox("apply", "last").stderr
    receipt = receipt_of("resume", folder.name[:4], status=0)
    assert (receipt["verdict"], [step["ok"] for step in receipt["steps"]]) == ("passed", [True, False, True, True])
    returned = [entry.event for entry in RunFolder(folder).entries() if isinstance(entry.event, Returned)]
    assert [event.result.kind for event in returned] == ["ran", "half_done", "ran", "accepted"]
    assert_tidy(receipt)


def test_no_turn_is_spent_on_a_removed_container(sleeping, docker_engine):
    process, folder = sleeping
    subprocess.run(["docker", "rm", "--force", *containers(folder.name)], check=True, capture_output=True)
    receipt = json.loads(process.communicate(timeout=120)[0])
    assert (receipt["verdict"], receipt["turns"]) == ("passed", 4)
    assert "replaced" in results(folder)[1]
    assert "fixed" in results(folder)[2]


def test_no_engine(broken, tmp_path):
    flags = ["--engine", "docker", "--plan", write_plan(tmp_path / "plan.json", FIX)]
    env = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    receipt = receipt_of("run", "Fix it", "--repo", broken, *flags, env=env, status=3)
    assert (receipt["stopped_because"], receipt["verdict"], receipt["turns"]) == ("sandbox_error", "unchecked", 0)
    assert "none.sock" in receipt["refusal"]
    assert_tidy(receipt)


def test_a_workspace_past_its_allowance_stops_in_mid_command(broken, tmp_path):
    plan = write_plan(tmp_path / "plan.json", FIX, sh("head -c 30000000 /dev/urandom > big; sleep 600", timeout=900))
    flags = ["--plan", plan, "--max-workspace-size", "10m", "--max-patch-size", "1m"]
    receipt = receipt_of("run", "Fix it", "--repo", broken, *flags, status=3)
    assert receipt["stopped_because"] == "sandbox_error"
    assert "--max-workspace-size" in receipt["refusal"]
    assert (receipt["files_changed"], receipt["left_out"]) == (["state.txt"], ["big"])
    assert_tidy(receipt)


def test_a_nearly_full_disk(broken, tmp_path):
    flags = ["--plan", write_plan(tmp_path / "plan.json", FIX), "--min-free-disk", "9999t"]
    receipt = receipt_of("run", "Fix it", "--repo", broken, *flags, status=3)
    assert (receipt["stopped_because"], "--min-free-disk" in receipt["refusal"]) == ("sandbox_error", True)

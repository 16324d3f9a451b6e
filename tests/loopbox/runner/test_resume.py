import random
import shutil
import time
from pathlib import Path

import pytest

import loopbox as api
from tests.support.cli import loopbox, start, wait_until
from tests.support.repos import write_files
from tests.support.runs import CHECK, DONE, FIX, broken_repo, events, receipt_of, sh
from tests.support.server import Server, fail, say, use

pytestmark = pytest.mark.usefixtures("image")


def test_new_limits_in_a_moved_folder_without_the_source(broken, tmp_path):
    plan = [sh("echo 1 > one"), FIX, DONE]
    first = api.run("Fix it", repo=broken, check=CHECK, plan=plan, max_tool_calls=1)
    shutil.rmtree(broken)
    moved = first.dir.rename(tmp_path / "moved")
    earlier = (moved / "trace.jsonl").read_bytes()
    receipt = receipt_of("resume", moved, "--max-tool-calls", 9, status=0)
    assert (receipt["id"], receipt["dir"], receipt["turns"]) == (first.id, str(moved), 3)
    assert (receipt["verdict"], receipt["files_changed"]) == ("passed", ["one", "state.txt"])
    assert (moved / "trace.jsonl").read_bytes().startswith(earlier)
    assert receipt_of("resume", moved, status=0) == receipt


def test_the_advice_to_unprotect_works_on_a_resume(tmp_path):
    repo = broken_repo(tmp_path / "repo", **{"check.sh": "false"})
    first = api.run("Mend it", repo=repo, check="sh check.sh", plan=[sh("echo true > check.sh"), DONE], stall_limit=1)
    assert (first.verdict, "--unprotect check.sh" in first.refusal) == ("failed", True)
    assert receipt_of("resume", "last", "--unprotect", "check.sh", status=0)["verdict"] == "passed"


def test_hidden_tests_travel_with_the_run(broken, tmp_path):
    files = {"checks.yaml": "checks: [{id: unseen, cmd: sh t/unseen.sh, files: [t]}]", "t/unseen.sh": CHECK}
    folder = write_files(tmp_path / "private", files)
    api.run("Fix it", repo=broken, checks_file=folder / "checks.yaml", plan=[sh("ls"), FIX, DONE], max_turns=1)
    shutil.rmtree(folder)
    assert receipt_of("resume", "last", "--max-turns", 9, status=0)["verdict"] == "passed"


def test_a_run_out_of_turns_gets_as_many_again(broken):
    api.run("Go", repo=broken, plan=[sh(f"echo {n}") for n in range(9)], max_turns=2)
    assert receipt_of("resume", "last", status=1)["turns"] == 4
    assert receipt_of("resume", "last", "--max-turns", 5, status=1)["turns"] == 5


@pytest.mark.slow
def test_more_turns_outlast_a_resume_that_got_no_reply(broken):
    with Server([use("run_command", cmd="true"), fail(404), use("done", summary="Fine.")]) as server:
        api.run("Go", repo=broken, model=server.model(), base_url=server.url, max_turns=1)
        assert receipt_of("resume", "last", status=3)["turns"] == 1
        assert receipt_of("resume", "last", status=0)["turns"] == 2


@pytest.mark.slow
def test_a_model_that_gave_up_is_told_to_go_on(broken):
    with Server([use("give_up", reason="No."), use("done", summary="Fine.")]) as server:
        api.run("Go", repo=broken, model=server.model(), base_url=server.url)
        receipt_of("resume", "last", status=0)
    assert "Go on with the task" in server.requests[-1].last


def test_a_finished_run_takes_a_further_instruction(broken):
    script = [
        use("write_file", **FIX["args"]),
        use("done", summary="Fixed."),
        use("run_command", cmd="cp state.txt copy"),
        *[say("Copied.")] * 2,  # The first is nudged.
    ]
    with Server(script) as server:
        api.run("Fix it", repo=broken, model=server.model("anthropic"), base_url=server.url)
        receipt = receipt_of("resume", "last", "Now copy it", status=0)
    assert (server.refused, server.requests[2].last) == ([], "Now copy it")
    assert (receipt["answer"], receipt["files_changed"]) == ("Copied.", ["copy", "state.txt"])


def test_a_cap_on_cost_holds_for_the_turns_that_have_a_price(broken, tmp_path):
    config = write_files(tmp_path, {"prices.toml": "prices = {input = 1000, output = 0}"}) / "prices.toml"
    turns = [use("run_command", cmd=f"echo {n}").but(usage={"input": 1000, "output": 0}) for n in range(9)]
    with Server(turns) as server:
        receipt_of("run", "Go", "--repo", broken, "--max-turns", 1, *server.flags(), status=1)
        receipt = receipt_of("resume", "last", "--config", config, "--max-cost", 1.5, "--max-turns", 8, status=1)
    assert (receipt["stopped_because"], len(server.requests), receipt["usage"]["cost_usd"]) == ("budget", 3, None)


def test_a_model_of_another_provider_is_not_asked_at_the_old_address(broken, tmp_path):
    config = write_files(tmp_path, {"old.toml": "prices = {input = 0, output = 0}\ncontext_window = 9000"}) / "old.toml"
    with Server([use("run_command", cmd="true")]) as old, Server([say("Done.")]) as new:
        receipt_of("run", "Go", "--repo", broken, "--config", config, "--max-turns", 1, *old.flags(), status=1)
        env = {"ANTHROPIC_BASE_URL": new.url, "ANTHROPIC_API_KEY": "made-up-for-this-test"}
        receipt = receipt_of("resume", "last", "--model", new.model("anthropic"), env=env, status=0)
    job = events(receipt["dir"], "resumed")[0]["job"]
    assert (len(old.requests), len(new.requests)) == (1, 1)
    assert (job["base_url"], job["context_window"], job["prices"]) == (None, None, None)


def test_a_run_that_had_python_tools_says_that_they_are_gone(broken):
    def read_ticket(number: int) -> str:
        return "Fix it."

    first = api.run("Go", repo=broken, plan=[sh("true"), DONE], tools=[read_ticket], max_turns=1)
    done = loopbox("resume", "last", "--max-turns", 5)
    assert (done.returncode, "read_ticket" in done.stderr) == (0, True)
    assert "read_ticket" in events(first.dir, "prompted")[-1]["text"]


STEPS = 24


def careful_model(request):
    """Takes the first step whose result it has not seen, so it reissues one that was reported as half done."""
    step = next((n for n in range(STEPS) if f"made-{n}." not in request.text), None)
    if step is None:
        return use("done", summary="All made.")
    return use(
        "run_command", cmd=f"echo {step} > file{step}; sleep 0.02; echo fixed > state.txt; echo made-$(({step}))."
    )


@pytest.mark.parametrize("kills", [4, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_end_in_the_patch_of_an_unbroken_run(broken, tmp_path, home, kills):
    rng, other = random.Random(4), {"LOOPBOX_HOME": str(tmp_path / "other")}
    with Server(careful_model) as server:
        command = ["run", "Make the files", "--repo", broken, "--check", CHECK, "--max-turns", 99, *server.flags()]
        unbroken = receipt_of(*command, env=other, status=0)
        folder = None
        for _ in range(kills):
            lines = len(events(folder)) if folder else 0
            with start(*(["resume", folder] if folder else command)) as process:
                folder = wait_until(lambda: next(home.glob("runs/*/trace.jsonl"), None)).parent
                goal = lines + rng.choice([1, 1, 2, 4, 5, 6, 8])
                wait_until(lambda: len(events(folder)) >= goal or process.poll() is not None)  # noqa: B023
                time.sleep(rng.random() * 0.03)
                process.kill()
        receipt = receipt_of("resume", folder, status=0)
    assert (server.refused, receipt["verdict"], len(events(folder, "resumed")) >= kills * 3 // 4) == (
        [],
        "passed",
        True,
    )
    assert (folder / "patch.diff").read_bytes() == Path(unbroken["dir"], "patch.diff").read_bytes()
    assert not (folder / "workspace").exists()


def test_a_damaged_trace_is_refused_and_left_alone(broken):
    trace = api.run("Go", repo=broken, plan=[sh("ls"), sh("pwd")], max_turns=1).dir / "trace.jsonl"
    lines = trace.read_bytes().split(b"\n")
    trace.write_bytes(damaged := b"\n".join([*lines[:2], b"junk", *lines[3:]]))
    done = loopbox("resume", "last")
    assert (done.returncode, "line 3" in done.stderr, trace.read_bytes()) == (2, True, damaged)

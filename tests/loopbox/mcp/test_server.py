"""`loopbox mcp`, driven by the official client."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from mcp import Client, StdioServerParameters

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.mcp.operations import Operations
from loopbox.mcp.scope import Scope
from loopbox.record.events import Started
from tests.support.cli import COMMAND, loopbox, start, wait_until, write_plan
from tests.support.repos import fingerprint
from tests.support.runs import CHECK, DONE, FIX, broken_repo, containers, receipt_of, sh

PATCH = "--- a/state.txt\n+++ b/state.txt\n@@ -1 +1 @@\n-broken\n+%s\n"


def drive(flags, talk):
    async def main():
        program = StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], "mcp", *map(str, flags)], env=dict(os.environ)
        )
        async with Client(program) as client:

            async def call(tool, **args):
                result = await client.call_tool(tool, args)
                answer = result.content[0].text if result.is_error else result.structured_content
                while isinstance(answer, dict) and answer.get("state") == "running" and args.get("wait_seconds") != 0:
                    answer = (await client.call_tool("poll_run", {"id": answer["id"]})).structured_content
                return answer

            await talk(call)

    asyncio.run(main())


def test_a_caller_runs_a_command_verifies_a_patch_and_has_a_run_made(broken, tmp_path, image, monkeypatch):
    before, plan = fingerprint(broken), write_plan(tmp_path / "plan.json", FIX, DONE)

    async def talk(call):
        ran = await call("run_command", command="cat state.txt; touch new; echo $TOKEN >&2; exit 3")
        assert (ran["exit_code"], ran["stdout"], ran["stderr"], ran["changes_thrown_away"]) == (
            3,
            "broken\n",
            "***\n",
            ["new"],
        )
        assert (await call("verify_patch", patch=PATCH % "fixed"))["verdict"] == "passed"
        long = await call("verify_patch", patch=PATCH % ("x" * 60_000), checks=["true"])
        assert (long["verdict"], (await call("read_diff", id=long["id"]))["next_offset"]) == ("failed", 50_000)
        assert "at most 20" in await call("verify_patch", patch=PATCH % "fixed", checks=["true"] * 21)
        assert "at most 100000" in await call("run_command", command="x" * 100_001)
        assert "pattern" in await call("run_command", command="ls\0")
        assert "patch" in await call("verify_patch", patch="/etc/passwd")
        run = await call("start_run", task="Fix it", network="open", on_green="touch ran")
        assert (run["verdict"], run["files_changed"], "passes" in run["report"]) == ("passed", ["state.txt"], True)
        assert "open network" not in run["report"]
        assert "+fixed" in (await call("read_diff", id=run["id"]))["diff"]
        assert "`repo` must be" in await call("run_command", command="ls", repo="..")

        slow = await call("run_command", command="sleep 600", wait_seconds=0)
        assert (slow["state"], "stopped" in await call("stop_run", id=slow["id"])) == ("running", True)

    monkeypatch.setenv("TOKEN", "a-secret-value")
    drive(["--folder", broken, "--check", CHECK, "--plan", plan, "--secret", "TOKEN"], talk)
    assert fingerprint(broken) == before


def test_no_argument_leads_outside_the_folders(broken, tmp_path, image):
    other, scope = broken_repo(tmp_path / "broken-too"), Scope([broken], {}, None)
    (broken / "link").symlink_to(other)
    for name in (".ssh", "inner", "out/run"):
        (broken / name).mkdir(parents=True)
    (broken / "out/run/trace.jsonl").touch()
    broken_repo(broken / "vendored")
    for repo in (
        str(other),
        "../broken-too",
        "link",
        ".git",
        ".git/refs",
        ".ssh",
        "inner",
        "vendored",
        "out/run",
        "https://example.invalid/a",
        "\0",
    ):
        with pytest.raises(InputError):
            scope.job(repo)
    assert Scope([broken, broken / "inner"], {}, None).job("inner").repo == str(broken / "inner")
    theirs = receipt_of(
        "run", "Fix", "--repo", other, "--plan", write_plan(tmp_path / "plan.json", FIX, DONE), status=0
    )
    for name in (theirs["id"], theirs["dir"], "last"):
        with pytest.raises(InputError):
            scope.run(name)


def test_a_folder_of_repositories_serves_each_but_that_of_the_hidden_tests(tmp_path):
    code = tmp_path / "code"
    app, _ = broken_repo(code / "app"), broken_repo(code / "tests")
    (code / "checks.toml").write_text('[[checks]]\nid = "a"\ncmd = "true"\nfiles = ["tests"]\n')
    scope = Scope([code], {"checks_file": str(code / "checks.toml"), "agent": "claude", "command_timeout": 600}, None)
    assert (scope.job("app").command_timeout, scope.job("app", "Fix").repo) == (600, str(app))
    with pytest.raises(InputError, match="`repo` must be"):
        scope.job("tests")


def test_a_fifth_operation_is_refused_until_one_has_ended():
    def sleep(caller):
        started = Mock(spec=Started, id="0123456789ab")
        caller.listen(SimpleNamespace(event=started))
        caller.deadline.sleep(60)

    with closing(Operations(Deadline())) as operations:
        first, *_ = [operations.begin(sleep) for _ in range(4)]
        with pytest.raises(InputError, match="4 are running"):
            operations.begin(sleep)
        first.deadline.interrupt()
        wait_until(first.future.done)
        assert not operations.begin(sleep).future.done()


def test_the_home_folder_is_not_served_unasked(tmp_path):
    done = loopbox("mcp", cwd=tmp_path, env={"HOME": str(tmp_path)})
    assert (done.returncode, "--folder" in done.stderr, done.stdout) == (2, True, "")


@pytest.mark.parametrize("ending", ["hang-up", "signal"])
def test_its_runs_end_in_order_with_it(broken, tmp_path, home, docker_engine, image, ending):
    plan = write_plan(tmp_path / "plan.json", FIX, sh("sleep 600"), DONE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "start_run", "arguments": {"task": "Fix", "wait_seconds": 0}},
        },
    ]
    with start("mcp", "--folder", broken, "--plan", plan, stdin=subprocess.PIPE) as process:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline()) if "id" in message else None
        folder = home / "runs" / answer["result"]["structuredContent"]["id"]
        wait_until(
            lambda: (
                b'"called"' in (folder / "trace.jsonl").read_bytes().splitlines()[-1]
                and (folder / "workspace/state.txt").read_text() == "fixed\n"
            )
        )
        process.stdin.close() if ending == "hang-up" else process.send_signal(signal.SIGTERM)
        process.wait(60)
    receipt = json.loads((folder / "receipt.json").read_text())
    assert (receipt["stopped_because"], receipt["files_changed"], containers(folder.name)) == (
        "interrupted",
        ["state.txt"],
        [],
    )

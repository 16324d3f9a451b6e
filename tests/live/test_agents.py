"""The real agents in the box, against the scripted server and a real one."""

import json

import pytest

from tests.live.servers import llama_cpp
from tests.live.supplies import fetch
from tests.support.cli import loopbox
from tests.support.runs import CHECK, broken_repo, events, receipt_of
from tests.support.server import Server, Turn, use

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("docker_engine", "image")]
KEY = "sk-real-0123456789abcdef"
MARK = "/tmp/the-projects-programs"


def shell(tool, argument, end):
    return lambda word: [use(tool, **{argument: f'echo {word} >state.txt; echo "$PATH"'}), end]


AGENTS = {
    "claude": shell("Bash", "command", "Done."),
    "codex": shell("exec_command", "cmd", "Done."),
    "mini": shell("bash", "command", use("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")),
    "aider": lambda word: [f"state.txt\n```\n{word}\n```\n"],
}


@pytest.mark.parametrize(
    ("agent", "wire"),
    [
        ("claude", "anthropic"),
        ("codex", "responses"),
        *((name, wire) for name in ("aider", "mini") for wire in ("chat", "anthropic")),
    ],
)
def test_it_ends_in_a_verified_patch_once_a_failed_check_is_fed_back(tmp_path, agent, wire):
    repo, first = broken_repo(tmp_path / "repo", **{"app.py": "def main():\n    pass\n"}), AGENTS[agent]("wrong")
    with Server([*first, *AGENTS[agent]("fixed")], key=KEY, any_client=True, wires=(wire,)) as server:
        flags = ["--agent", agent, *server.flags(wire), "--shell-init", f"export PATH={MARK}:$PATH", "--max-turns", 6]
        receipt = receipt_of(
            "run",
            "/api is down. Make state.txt say fixed",
            "--repo",
            repo,
            "--check",
            CHECK,
            *flags,
            status=0,
            env={"LOOPBOX_API_KEY": KEY},
        )
    assert (receipt["verdict"], receipt["files_changed"], receipt["left_out"]) == ("passed", ["state.txt"], [])
    adjusted_to = ["body.temperature: Extra inputs are not permitted"] * ((agent, wire) == ("aider", "anthropic"))
    assert (server.refused, receipt["turns"]) == (adjusted_to, 2 * len(first))
    assert [event["judgement"]["verdict"] for event in events(receipt["dir"], "checked")] == [
        "failed",
        "failed",
        "passed",
    ]
    fed_back = server.requests[len(first)]
    assert "Not done" in fed_back.text
    assert ("wrong" in str(fed_back.messages)) == (agent != "mini"), "the others go on in their session"
    if agent != "aider":
        assert MARK in server.requests[1].results[0]
        assert receipt["steps"]


def test_codex_is_offered_its_tools_with_a_model_that_calls_them_from_code(tmp_path):
    code = 'text(await tools.exec_command({cmd: "echo fixed >state.txt"}))'
    call = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "a", "name": "exec", "input": code}
    script = [Turn(blocks=(call,)), "Done."]
    with Server(script, any_client=True, models=("gpt-6-sol",)) as server:
        flags = ["--repo", broken_repo(tmp_path / "repo"), "--check", CHECK, "--agent", "codex"]
        receipt = receipt_of("run", "Fix", *flags, *server.flags("responses"), status=0)
    assert "exec" in [tool["name"] for tool in events(receipt["dir"], "relayed")[0]["tools"]]
    assert [event["name"] for event in events(receipt["dir"], "dropped")] == ["client_metadata"]


def test_claude_does_not_wait_for_a_server_that_it_started(tmp_path):
    with Server(
        [use("Bash", command="sleep 999", run_in_background=True), *AGENTS["claude"]("fixed")], any_client=True
    ) as server:
        flags = ["--repo", broken_repo(tmp_path / "repo"), "--check", CHECK, "--agent", "claude", "--max-seconds", 120]
        receipt = receipt_of("run", "Fix", *flags, "--context-window", 64000, *server.flags("anthropic"), status=0)
    assert receipt["stopped_because"] == "done"


def test_aider_works_with_a_real_model_that_counts_its_tokens(tmp_path):
    """The model is too small to be held to a fix."""
    fetch(servers=("llama.cpp",))
    with llama_cpp(tmp_path, tools=False, window=4096) as url:
        flags = ["--agent", "aider", "--base-url", url, "--max-turns", 2, "--max-output-tokens", 60, "--json"]
        done = loopbox(
            "run", "Make state.txt say fixed", "--repo", broken_repo(tmp_path / "repo"), "--check", CHECK, *flags
        )
    receipt = json.loads(done.stdout)
    replies = [event["reply"] for event in events(receipt["dir"], "replied")]
    assert (receipt["stopped_because"] in ("done", "max_turns"), receipt["model"]) == (True, "smol"), done.stderr
    assert replies
    for reply in replies:
        assert (bool(reply["text"]), reply["usage"]["estimated"], 0 < reply["usage"]["output_tokens"] <= 60) == (
            True,
            False,
            True,
        )

"""`--agent`, with a small agent of the tests' own. The real ones are in tests/live."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import loopbox as api
from loopbox.base.errors import InputError
from loopbox.runner.generate import export_task
from loopbox.settings.config import load_job
from tests.support.cli import loopbox, start, wait_until
from tests.support.runs import CHECK, broken_repo, containers, events, receipt_of
from tests.support.server import Server, fail, stall, use

pytestmark = pytest.mark.usefixtures("docker_engine", "image")
KEY = "sk-real-0123456789abcdef"
AGENT = "python3 agent.py"
SOURCE = """\
import json, os, subprocess, sys, urllib.request
messages = json.load(open("/tmp/session")) if os.environ["LOOPBOX_RESUMING"] else []
messages.append({"role": "user", "content": sys.stdin.read()})
while True:
    body = json.dumps({"model": "any", "messages": messages, "store": True}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    messages.append(message := reply["choices"][0]["message"])
    json.dump(messages, open("/tmp/session", "w"))
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        output = subprocess.getoutput(json.loads(call["function"]["arguments"])["cmd"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output or "ok"})
"""
FIX = use("sh", cmd="echo fixed >state.txt")


@pytest.fixture
def repo(tmp_path):
    return broken_repo(tmp_path / "repo", **{"agent.py": SOURCE, "AGENTS.md": "Always use tabs."})


def run(server, repo, *flags, status, agent=AGENT, **options):
    words = ["run", "Fix it", "--repo", repo, "--check", CHECK, "--agent", agent, *server.flags(), *flags]
    return receipt_of(*words, status=status, **options)


def test_a_failed_check_goes_back_into_its_session_and_every_view_shows_the_conversation(repo, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(f'[agents.mine]\ncommand = "touch .mine.log a.md; {AGENT}"\nresumes = true\nleaves = ".mine*"\n')
    config.write_text(config.read_text() + '[agents.unused]\ncommand = "true"\nleaves = "*.md"\n')
    with Server([use("sh", cmd="echo wrong | tee state.txt"), "Done.", FIX, "Now it is."], any_client=True) as server:
        receipt = run(server, repo, "--config", config, agent="mine", status=0)
    assert (receipt["verdict"], receipt["agent"], receipt["turns"]) == ("passed", "mine", 4)
    assert (receipt["files_changed"], receipt["answer"], len(receipt["steps"])) == (
        ["a.md", "state.txt"],
        "Now it is.",
        2,
    )
    assert (server.refused, CHECK in server.requests[2].last, len(server.requests[2].messages)) == ([], True, 5)
    assert "Always use tabs." in server.requests[0].last
    assert [event["name"] for event in events(receipt["dir"], "dropped")] == ["store"]

    assert "sh echo wrong" in loopbox("show", receipt["id"]).stdout
    for turn, request in enumerate(server.requests, 1):
        page = json.loads(loopbox("show", receipt["id"], "--turn", turn, "--json").stdout)
        assert [message["text"] for message in page["messages"]] == request.texts
    trajectory = json.loads(loopbox("export", receipt["id"]).stdout)
    assert [step["source"] for step in trajectory["steps"]] == [
        "system",
        "user",
        "agent",
        "agent",
        "user",
        "agent",
        "agent",
    ]
    assert (trajectory["agent"]["name"], trajectory["steps"][2]["observation"]["results"][0]["content"]) == (
        "mine",
        "wrong",
    )
    loopbox("report", receipt["id"], check=True)
    assert "echo wrong" in Path(receipt["dir"], "report.html").read_text()
    assert json.loads(loopbox("replay", receipt["id"], "--json").stdout)["same"]


def test_the_box_has_no_key_and_only_the_agents_has_the_gateway(repo):
    look = use(
        "sh",
        cmd="env; ps axeww; cat /proc/net/tcp /proc/net/dev; grep -rs sk-rea[l] /tmp /home /etc /dev/loopbox -D skip",
    )
    no_gateway = "! env | grep _BASE_URL && ! grep -q ' 0A ' /proc/net/tcp"
    with Server([look + FIX, "Done."], key=KEY, any_client=True) as server:
        receipt = run(server, repo, "--check", no_gateway, status=0, env={"LOOPBOX_API_KEY": KEY})
    seen = server.requests[1].results[0]
    assert ("OPENAI_API_KEY=loopbox-gateway" in seen, seen.count(" 0A "), "eth0" in seen) == (True, 1, False)
    assert KEY not in seen
    assert not any(KEY.encode() in path.read_bytes() for path in Path(receipt["dir"]).rglob("*") if path.is_file())


def test_a_limit_ends_it_with_its_patch_and_either_agent_can_go_on(repo):
    script = [use("sh", cmd="echo a >a.txt; (sleep 600 >/dev/null 2>&1 &)"), use("sh", cmd="echo b >b.txt")]
    with Server(
        [*script, use("run_command", cmd="echo fixed >state.txt"), use("done", summary="ok")], any_client=True
    ) as server:
        receipt = run(server, repo, "--max-turns", 1, status=1)
        assert (receipt["stopped_because"], receipt["files_changed"]) == ("max_turns", ["a.txt"])
        receipt = receipt_of("resume", receipt["id"], status=1)
        assert (receipt["turns"], receipt["files_changed"], "a.txt" in server.requests[1].last) == (
            2,
            ["a.txt", "b.txt"],
            True,
        )
        receipt = receipt_of("resume", receipt["id"], "--agent", "loopbox", "--max-turns", 9, status=0)
    assert (receipt["agent"], receipt["files_changed"], server.refused) == (None, ["a.txt", "b.txt", "state.txt"], [])
    assert json.loads(loopbox("replay", receipt["id"], "--json").stdout)["same"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_container_and_loses_no_work(repo, home, number):
    with Server([FIX, stall(), "Done."], any_client=True) as server:
        with start("run", "Fix it", "--repo", repo, "--check", CHECK, "--agent", AGENT, *server.flags()) as process:
            wait_until(lambda: len(server.requests) == 2)
            process.send_signal(number)
            process.communicate()
        (folder,) = (home / "runs").iterdir()
        wait_until(lambda: not containers(folder.name) and server.hung_up)
        assert receipt_of("resume", folder.name, status=0)["files_changed"] == ["state.txt"]


@pytest.mark.parametrize(
    ("agent", "script", "flags", "reason", "status"),
    [
        (AGENT, [fail(402, "credit balance is too low")], (), "model_error", 3),
        (f"{AGENT}; true", [fail(500)], (), "model_error", 3),
        ("claud", [], (), "tool_error", 1),
        ("true", [], (), "stalled", 1),
        ("sleep 600", [], ("--max-seconds", 6), "max_seconds", 1),
    ],
)
def test_every_ending_has_its_reason(repo, agent, script, flags, reason, status):
    with Server(script, any_client=True) as server:
        assert run(server, repo, *flags, agent=agent, status=status)["stopped_because"] == reason


def test_the_gateway_stands_beside_the_proxy(repo):
    with Server([FIX, "Done."], any_client=True) as server:
        assert run(server, repo, "--allow-host", "127.0.0.1", status=0)["turns"] == 2


def test_a_server_without_the_agents_wire_is_named_before_anything_starts(repo, home):
    with Server(any_client=True, wires=("chat",)) as server, pytest.raises(InputError, match="Responses API"):
        api.run("Fix it", repo=repo, agent="codex", model=server.model(), base_url=server.url)
    assert (server.requests, list((home / "runs").iterdir())) == ([], [])


def test_a_task_of_any_size_leaves_a_variable_that_programs_can_start_with():
    script = export_task("\U0001f600" * 100_000) + "; printenv LOOPBOX_TASK"
    printed = subprocess.run(["sh"], input=script.encode(), capture_output=True, check=True).stdout
    assert printed.decode() == "\U0001f600" * 30_000 + "\n"


def a_tool() -> str:
    return ""


@pytest.mark.parametrize(
    "options",
    [
        {"gate": "ask"},
        {"gate": "all"},
        {"hooks": {"before_tool": "true"}},
        {"max_tool_calls": 0},
        {"check_after_edit": True},
        {"mcp_config": "servers.json"},
        {"generate": "true"},
        {"tools": [a_tool]},
    ],
)
def test_a_setting_for_the_own_loop_is_refused(repo, options):
    with pytest.raises(InputError, match="--agent"):
        api.run("Fix it", repo=repo, agent="aider", base_url="http://127.0.0.1:1", **options)


def test_of_a_files_settings_for_the_own_loop_only_guards_are_refused(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('context_budget = 20000\ncommand_timeout = "5m"\n')
    assert load_job({"agent": "aider"}, config).for_own_loop() == ["context_budget", "command_timeout"]
    config.write_text('context_budget = 20000\ngate = "all"\n')
    with pytest.raises(InputError, match=r"^--gate can only"):
        load_job({"agent": "aider"}, config)

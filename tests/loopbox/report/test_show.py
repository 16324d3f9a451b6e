import json
import threading
from contextlib import ExitStack

import pytest

from loopbox.record.store import all_runs
from loopbox.report.history import read_history
from tests.loopbox.report.records import cli, ok, write_run
from tests.support.cli import start, wait_until
from tests.support.repos import write_files
from tests.support.server import Server, use


@pytest.mark.parametrize("name", ["eventful", "chatted"])
def test_each_page_is_what_the_server_was_sent(name, request):
    run = request.getfixturevalue(name)
    assert len(run.requests) >= 6
    for turn, sent in enumerate(run.requests, 1):
        page = json.loads(ok("show", run.path, "--turn", turn, "--json"))
        assert page["system"] == sent.system
        assert tuple(tool["name"] for tool in page["tools"]) == sent.tools
        # The wire joins prompts that follow each other.
        assert "".join("".join(m["text"] for m in page["messages"]).split()) == "".join("".join(sent.texts).split())
        calls = [(c["tool"], c["args"]) for m in page["messages"] for c in m.get("calls", ())]
        assert calls == [(tool, args) for m in sent.messages for tool, args, _ in m.calls]


def test_a_page_follows_compaction_and_undo(eventful, chatted):
    assert "Notes so far." in ok("show", eventful.path, "--turn", len(eventful.requests))
    assert "Add two" in ok("show", chatted.path, "--turn", 3)
    assert "Add two" not in ok("show", chatted.path, "--turn", 5)
    assert "user Add two\n" in ok("show", chatted.path)


def test_instructions_are_in_the_system_prompt(eventful):
    assert "Never use tabs." in eventful.requests[0].system
    assert "Never use tabs." in ok("show", eventful.path, "--turn", 1).partition("[tools]")[0]


def test_hostile_text_cannot_act_on_the_terminal(eventful):
    for flags in ((), ("--turn", 2)):
        shown = ok("show", eventful.path, *flags)
        assert r"\x1b]0;title\x07" in shown
        assert not set(shown) & set("\x1b\x07\r\u202e")


def test_the_page_that_the_endpoint_refused_can_be_read(refused):
    assert "[user]\n  Fix f\n" in ok("show", refused, "--turn", 1)


@pytest.mark.parametrize("flags", [(0,), (4,), (-1,), (1, "-f")])
def test_a_wrong_turn_is_refused(plain, flags):
    done = cli("show", plain, "--turn", *flags)
    assert (done.returncode, done.stdout) == (2, "")


def test_following_a_run_that_ended_is_showing_it(plain):
    assert ok("show", plain, "--follow") == ok("show", plain)
    assert json.loads(ok("show", plain, "--follow", "--json"))["verdict"] == "passed"


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


def test_a_run_that_was_killed_in_mid_line_opens(tmp_path):
    run = write_run(tmp_path / "run")
    (run.path / "receipt.json").unlink()
    run.trace.write_text("".join(run.trace.read_text().splitlines(True)[:6]) + '{"type":"retur')
    history = read_history(run)
    [exchange] = history.turns[0].exchanges
    assert (history.state, exchange.started, exchange.result) == ("killed", True, None)
    assert "<title>killed" in ok("report", run.path, "--out", "-")
    assert json.loads(ok("export", run.path))["extra"]["state"] == "killed"
    assert ok("show", run.path, "--follow") == ok("show", run.path)


@pytest.mark.slow
def test_a_run_opens_while_live_once_killed_and_when_resumed(tmp_path, image, servers):
    source = write_files(tmp_path / "source", {"f": ""})
    commands = ["echo 1 >> f", "echo later", "sleep 600", "echo 2 >> f"]
    calls = [use("run_command", cmd=cmd) for cmd in commands]
    watched = threading.Event()
    script = [calls[0], lambda request: watched.wait(120) and calls[1], *calls[2:], use("done")]

    def read_up_to(process, text):
        assert any(text in line for line in process.stdout)

    server = servers.enter_context(Server(script))
    with start("run", "Count", "--repo", source, *server.flags("anthropic"), "--events") as running:
        try:
            read_up_to(running, '"type":"called","at"')
            (run,) = wait_until(all_runs)
            with start("show", "last", "--follow") as following, ExitStack() as stack:
                stack.callback(following.kill)
                read_up_to(following, "echo 1 >> f -> exit 0")
                assert json.loads(ok("ls", "--json"))[0]["running"]
                assert "<title>running" in ok("report", "--out", "-")
                assert json.loads(ok("export"))["extra"]["state"] == "running"
                assert json.loads(ok("stats", "--json"))["runs"] == 0
                watched.set()
                read_up_to(following, "echo later -> exit 0")
                wait_until(lambda: run.trace.read_text().count('"type":"called"') == 3)
                running.kill()
                assert "loopbox was killed" in following.communicate()[0]
            assert following.returncode == 0
        finally:
            running.kill()

    with run.trace.open("a") as trace:
        trace.write('{"type":"retur')
    assert "<title>killed" in ok("report", "--out", "-")
    assert "not finished" in ok("report", "--out", "-")
    assert json.loads(ok("replay", "--json"))["same_patch"] is None

    resumed = cli("resume", "last", "--events")
    events = [json.loads(line) for line in resumed.stdout.splitlines()]
    kept = [event for event in events if event["type"] not in ("busy", "delta")]
    assert (kept[0]["type"], kept[-1]["type"]) == ("resumed", "stopped")
    assert kept == [json.loads(line) for line in run.trace.read_text().splitlines()[-len(kept) :]]
    assert "Resumed" in ok("report", "--out", "-")
    assert ok("show", "--follow").count("echo 2 >> f") == 1
    replayed = json.loads(ok("replay", "--json"))
    assert (replayed["same_patch"], replayed["calls"]) == (True, 3)
    assert "sleep 600" in replayed["notes"][0]

"""`loopbox chat` with its lines from a pipe."""

import json
import signal
import subprocess

import pytest

from loopbox.record.store import all_runs
from tests.support.cli import call, loopbox, start, wait_until, write_plan
from tests.support.repos import fingerprint, git, make_repo
from tests.support.server import Server, fail, think, use

pytestmark = pytest.mark.usefixtures("image")

CHECK = "grep good value"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"value": "bad\n"})


def chat(repo, lines, *flags):
    done = loopbox("chat", "--repo", repo, "--json", *flags, input="\r\n".join(lines))
    return done, json.loads(done.stdout)


def test_undo_takes_back_files_and_conversation(repo):
    script = [
        *(use("run_command", cmd="echo 1 > one"), "Wrote one."),
        *(use("run_command", cmd="echo 2 > two; rm one"), "Wrote two."),
        *(use("run_command", cmd="ls"), "Listed."),
        *(use("run_command", cmd="ls; seq 3000; touch by-command"), "Listed again."),
        "Short notes.",
        "Go on.",
    ]
    lines = ["Make one", "Make two", "/undo", "Look", "/undo", "/undo", "/undo", "/diff"]
    lines += ["Start again", "/compact the listing", "What then?", "/cost"]
    with Server(script) as server:
        done, receipt = chat(repo, lines, *server.flags(), "--max-turns", 2)
    looked, anew, summary, compacted = (server.requests[n] for n in (5, 7, 8, 9))
    assert "one\nvalue" in looked.results[-1]
    assert "Make one" in looked.text
    assert "two" not in looked.text.removeprefix(looked.system)
    assert "--- stdout ---\nvalue\n1\n" in anew.results[-1]
    assert "Make one" not in anew.text
    assert "the listing" in summary.system
    assert "Short notes." in compacted.text
    assert "## Files changed\nby-command" in compacted.text
    assert compacted.last == "What then?"
    assert not server.refused
    for line in ("Undone: Make two", "There is nothing to undo.", "Nothing has changed yet.", "9 turns, "):
        assert line in done.stderr
    assert (receipt["task"], receipt["files_changed"], receipt["usage"]["compactions"]) == (
        "Start again",
        ["by-command"],
        1,
    )


def test_apply_gives_only_what_is_new_and_checked(repo, tmp_path):
    plan = write_plan(
        tmp_path / "plan.json",
        call("write_file", path="value", content="worse\n"),
        call("done"),
        call("write_file", path="value", content="good\n"),
        call("done"),
        call("run_command", cmd="echo more >> value; echo x > extra; chmod +x extra"),
        call("done"),
    )
    lines = ["Try", "/check", "/apply", "Again", "/apply", "/apply", "Add", "/diff", "/apply", "/undo"]
    lines += ["/nonsense", "/diff now", "/help", "/quit", "Never read"]
    done, receipt = chat(repo, lines, "--plan", plan, "--check", CHECK, "--max-turns", 2)
    in_order = iter(done.stderr.split("\n"))
    for expected in (
        *("done  -> not yet", "max_turns", "verdict: failed", "/apply --force", "Changed ", "nothing new", "+more"),
        *(
            "Changed ",
            "review extra",
            "no command /nonsense",
            "takes nothing",
            "/compact [focus]",
            "as it was at the last /apply",
        ),
    ):
        assert any(expected in line for line in in_order), (expected, done.stderr)
    assert (repo / "value").read_text() == "good\nmore\n"
    assert git(repo, "status", "--short") == " M value\n?? extra\n"
    assert (receipt["verdict"], receipt["files_changed"], done.returncode) == ("passed", ["value"], 0)


def test_read_only_changes_nothing_and_a_script_learns_of_an_error(repo):
    before = fingerprint(repo)
    with Server([use("run_command", cmd="echo x > value"), "A plan.", fail(401)]) as server:
        done, receipt = chat(repo, ["/tmp/x is odd", "/apply", "More"], *server.flags(), "--read-only")
    assert server.requests[0].texts[0].startswith("/tmp/x is odd")
    assert "write_file" not in server.requests[0].tools
    assert "Read-only file system" in server.requests[1].last
    assert (receipt["stopped_because"], receipt["files_changed"], done.returncode) == ("model_error", [], 3)
    assert fingerprint(repo) == before


def test_ctrl_c_ends_a_script_and_the_run_resumes(repo, tmp_path):
    plan = write_plan(tmp_path / "plan.json", call("run_command", cmd="echo good > value; touch up; sleep 600"))
    with start("chat", "--repo", repo, "--plan", plan, stdin=subprocess.PIPE) as process:
        print("Fix it\nAnd more", file=process.stdin, flush=True)
        wait_until(lambda: all_runs() and (all_runs()[0].workspace / "up").exists())
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    receipt = json.loads(loopbox("resume", "last", "--json").stdout)
    assert (receipt["task"], receipt["stopped_because"]) == ("Fix it", "answered")
    assert receipt["files_changed"] == ["up", "value"]


def test_words_between_calls_are_shown_when_they_come_as_thinking(repo):
    with Server([think("It may be in the file.\nLet me read it.") + use("read_file", path="value"), "Bad."]) as server:
        done, _ = chat(repo, ["Look"], *server.flags("anthropic"))
    assert "Let me read it." in done.stderr


def test_a_line_that_is_too_long_is_refused_whatever_it_asks(repo, tmp_path):
    lines = [f"{lead}{'x' * 101}" for lead in ("", "!touch ", "/compact ")]
    done, receipt = chat(repo, lines, "--plan", write_plan(tmp_path / "plan.json"), "--max-task-size", 100)
    assert (done.stderr.count("over 100 bytes"), receipt["turns"], receipt["files_changed"]) == (3, 0, [])

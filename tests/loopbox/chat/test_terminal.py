"""`loopbox chat` in a real pseudo-terminal."""

import json
import signal

import pexpect
import pytest

from loopbox.record.store import all_runs
from tests.support.cli import call, wait_until, write_plan
from tests.support.repos import make_repo
from tests.support.server import Server, fail, say, stall, use
from tests.support.terminal import EDITOR_READY, at_terminal

pytestmark = pytest.mark.usefixtures("image")

CHECK = "grep -q good value"


def chat(repo, *flags, term="xterm"):
    return at_terminal("chat", "--repo", repo, *flags, term=term)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"value": "bad\n"})


def the_run():
    [folder] = all_runs()
    return folder


def receipt():
    return json.loads((the_run().path / "receipt.json").read_text())


def test_a_conversation_with_its_interruptions(repo):
    script = [
        say("First words. " + "x" * 60).but(fault="stall"),
        use("run_command", cmd="trap '' TERM INT; while :; do echo >> tick; sleep 0.02; done")
        + use("write_file", path="never", content=""),
        use("run_command", cmd="a=$(wc -l < tick); sleep 0.3; [ $a = $(wc -l < tick) ] && echo still; rm tick"),
        "abc\x1b]0;owned\x07 [red]",
        fail(400, "no good"),
        stall(),
        use("run_command", cmd="git reset --hard"),
        use("run_command", cmd="git clean -f && echo good > value"),
        use("done", summary="Made it good."),
    ]
    with Server(script) as server, chat(repo, "--check", CHECK, *server.flags("anthropic")) as terminal:
        terminal.ask("What is wrong?", "First words.")  # The reply never ends, so this much was streamed.
        terminal.child.sendintr()
        terminal.see("Stopped.")
        wait_until(lambda: server.hung_up == 1)

        terminal.type("Spin\r")
        wait_until((the_run().workspace / "tick").exists)
        terminal.child.sendintr()
        terminal.see("Stopped.")
        terminal.type("half a thought\x03")
        terminal.see("Ctrl-D or /quit leaves.")

        shown = terminal.ask("Is it\x1b\rstill going?", "owned\\x07 [red]")
        assert "\x1b]0;" not in shown
        half_done, not_run, result = server.requests[-1].results
        assert "half done" in half_done
        assert not_run.startswith("Not run")
        assert "still" in result
        assert server.requests[-2].last == "Is it\nstill going?"

        terminal.ask("And now?", "no good")
        assert server.requests[-1].last == "And now?"  # The failing check did not answer the plain reply.
        terminal.type("Think\r")
        wait_until(lambda: len(server.requests) == 6)
        terminal.child.sendintr()
        wait_until(lambda: server.hung_up == 2)

        terminal.ask("Fix it", "[y/N]")
        terminal.child.sendline("n")
        terminal.see("[y/N]")
        terminal.child.sendline("y")
        terminal.see("Made it good.")
        assert server.requests[-2].last.startswith("BLOCKED")
        terminal.type("\x04")
        assert terminal.ended() == 0
    assert not server.refused
    assert "half a thought" not in server.requests[-1].text
    ending = receipt()
    assert (ending["stopped_because"], ending["verdict"], ending["files_changed"]) == ("done", "passed", ["value"])
    assert ending["task"] == "What is wrong?"
    assert (repo / "value").read_text() == "bad\n"


def test_the_end_of_a_background_job_wakes_the_model(repo):
    script = [
        use("run_command", cmd="until [ -e go ]; do sleep 0.02; done; rm go; echo built; exit 7", background=True),
        "I will wait.",
        "The build failed.",
    ]
    with Server(script) as server, chat(repo, "Build it", *server.flags()) as terminal:
        terminal.see("I will wait.")
        terminal.see(EDITOR_READY)
        (the_run().workspace / "go").touch()
        terminal.see("ended with exit code 7")
        terminal.see("The build failed.")
        terminal.type("/quit\r")
        assert terminal.ended() == 0
    assert len(server.requests) == 3
    assert server.requests[-1].last.endswith("built")


def test_the_clock_runs_only_for_an_instruction(repo, tmp_path):
    plan = write_plan(tmp_path / "plan.json", call("run_command", cmd="sleep 600"), call("done", summary="In time."))
    with chat(repo, "--plan", plan, "--max-seconds", 3, term="dumb") as terminal:
        terminal.see("loopbox> ")
        terminal.child.sendline("Sleep")
        terminal.see("max_seconds")
        terminal.child.sendline("Finish")
        terminal.see("Done. In time.")
        terminal.see("loopbox> ")
        terminal.child.sendeof()
        assert terminal.ended() == 0
    assert receipt()["stopped_because"] == "done"


@pytest.mark.parametrize("how", ["term at the prompt", "hang-up in a command"])
def test_other_signals_end_the_run_and_keep_the_work(repo, tmp_path, how):
    wait = "" if how.startswith("term") else "; sleep 600"
    plan = write_plan(tmp_path / "plan.json", call("run_command", cmd=f"echo new > file{wait}"))
    with chat(repo, "Write", "--plan", plan) as terminal:
        wait_until(lambda: all_runs() and (the_run().workspace / "file").exists())
        if wait:
            terminal.child.ptyproc.fileobj.close()
        else:
            terminal.see(EDITOR_READY)
            terminal.child.kill(signal.SIGTERM)
            terminal.see("interrupted")
            terminal.child.expect(pexpect.EOF)
        assert terminal.child.wait() == 130
    assert (receipt()["stopped_because"], receipt()["files_changed"]) == ("interrupted", ["file"])

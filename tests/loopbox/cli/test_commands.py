import json
import subprocess
import sys

import pexpect
import pytest
from typer.testing import CliRunner

from loopbox.cli.main import build
from tests.support.cli import COMMAND, call, loopbox, write_plan
from tests.support.runs import CHECK, FIX, receipt_of, sh


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run", "Go"], "ANTHROPIC_API_KEY"),
        (["run", " ", "--generate", "true"], "task is empty"),
        (["run", "Go", "--generate", "true", "--repo", "nowhere"], "nowhere"),
        (["run", "Go", "--generate", "true", "--max-files", "1", "--include", "*"], "--max-files"),
        (["run", "Go", "--generate", "true", "--secret", "NOT_SET_ANYWHERE"], "not set"),
        (["run", "Go", "--plan", "state.txt"], "list of calls"),
        (["run", "Go", "--max-turns", "many"], "max_turns"),
        (["run", "-", "--generate", "true"], "--max-task-size"),
        (["verify", "--check", "true"], "--patch"),
        (["verify", "--check", "true", "--from", ""], "--from"),
        (["run", "Go", "--generate", ""], "`generate` is empty"),
        (["show", "abc"], "no run"),
        (["gc", "--older-than", "30"], "unit"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(broken, home, args, words):
    (broken / "second").touch()
    done = loopbox(*args, cwd=broken, input="x" * (2**20 + 1))
    assert (done.returncode, done.stdout, done.stderr.count("error: "), list(home.glob("runs/*"))) == (2, "", 1, [])
    assert words in done.stderr


def test_closed_streams():
    assert subprocess.run(["sh", "-c", '"$@" ls --json <&- >&- 2>&-', "sh", *COMMAND]).returncode == 0


@pytest.mark.slow
def test_the_demo_says_that_it_is_scripted_and_can_be_applied(image):
    done = loopbox("demo")
    assert (done.returncode, done.stdout.count("passed  done")) == (0, 2)
    assert "The model is scripted" in done.stderr
    assert "checks on the patch: fail" in done.stderr
    assert "\x1b" not in done.stderr
    assert [run["files_changed"] for run in json.loads(loopbox("ls", "--json").stdout)] == [
        ["bill.py"],
        ["averages.py"],
    ]
    assert "+    share, spare = divmod(cents, people)" in loopbox("diff", "last").stdout
    assert loopbox("apply", "last").returncode == 0


def test_verify_reads_stdin(image, broken):
    patch = "--- state.txt.orig\n+++ state.txt\n@@ -1 +1 @@\n-broken\n+fixed\n"
    receipt = receipt_of("verify", "--patch", "-", "--check", CHECK, cwd=broken, input=patch, status=0)
    assert (receipt["verdict"], receipt["model"], receipt["files_changed"]) == ("passed", None, ["state.txt"])


def test_at_a_terminal_the_gate_asks_and_hostile_text_stays_text(image, broken, tmp_path):
    hostile = "[red]\x1b]0;owned\x07"
    calls = [sh("git push; touch no"), sh("git push; touch yes"), call("write_file", path=hostile, content=hostile)]
    plan = write_plan(tmp_path / "plan.json", *calls, call("done", summary=hostile))

    def at_terminal(*args):
        return pexpect.spawn(sys.executable, [*COMMAND[1:], *map(str, args)], encoding="utf-8", timeout=120)

    with at_terminal("run", hostile, "--repo", broken, "--plan", plan) as terminal:
        for answer in "ny":
            terminal.expect_exact("[y/N]")
            terminal.sendline(answer)
        shown = [terminal.read()]
    assert receipt_of("show", "last", status=0)["files_changed"] == [hostile, "yes"]
    for command in ("ls", "show", "diff"):
        with at_terminal(command) as terminal:
            shown.append(terminal.read())
    assert all("[red]" in text and "\x1b]0" not in text for text in shown)


def test_probe(image, broken, home):
    steady = receipt_of("probe", "--check", CHECK, "-n", 2, cwd=broken, status=0)
    assert (steady["deterministic"], steady["fails"], list(home.glob("runs/*"))) == (True, True, [])


def test_a_flag_turns_off_a_switch_that_a_config_file_turns_on(image, broken, tmp_path):
    (tmp_path / "job.toml").write_text("read_only = true")
    flags = ["--config", tmp_path / "job.toml", "--plan", write_plan(tmp_path / "plan.json", FIX), "--no-read-only"]
    assert receipt_of("run", "Go", "--repo", broken, *flags, status=0)["files_changed"] == ["state.txt"]


@pytest.mark.parametrize("words", [[], ["run"], ["schedule"], ["schedule", "sync"]], ids=" ".join)
def test_help_shows_a_switch_by_its_name_alone(words):
    text = CliRunner().invoke(build(words[0] if words else "ls"), [*words, "--help"], env={"COLUMNS": "80"}).output
    assert "--help" in text
    assert [mark for mark in ("<bool>", "…", "--no-read-only") if mark in text] == []

"""`loopbox shell`, and a day's work around it. The model is scripted."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from loopbox.record.store import all_runs
from tests.support.cli import COMMAND, call, loopbox, wait_until, write_plan
from tests.support.repos import fingerprint, git, make_repo
from tests.support.runs import CHECK, DONE, receipt_of, sh
from tests.support.server import Server, use
from tests.support.terminal import at_terminal
from tests.workspaces.trees import files_in, numbered

pytestmark = pytest.mark.usefixtures("image")


def typed(repo, *args):
    """The status, and all that a terminal showed."""
    with at_terminal(*args, cwd=repo) as terminal:
        return terminal.ended(), terminal.child.before


def failed_run(repo, tmp_path, *flags):
    plan = write_plan(tmp_path / "plan.json", sh("echo nearly > state.txt"), DONE)
    return receipt_of("run", "Fix it", "--repo", repo, "--plan", plan, "--check", CHECK, *flags, status=1)


def test_a_day_at_the_terminal(tmp_path):
    repo = make_repo(tmp_path / "repo", {"state.txt": "broken\n", "code": numbered(), "old": "old\n"})
    (repo / "notes").write_text("never committed\n")
    script = [
        use("run_command", cmd="echo nearly > state.txt; sed -i '2s/.*/agent/' code"),
        use("give_up", reason="No."),
    ]
    script += [
        use("run_command", cmd="cat state.txt; sed -i '10s/.*/more/' code; rm old notes"),
        use("done", summary="."),
    ]
    with Server(script) as server:
        assert typed(repo, "run", "Fix it", "--check", CHECK, *server.flags())[0] == 1
        [failed] = all_runs()
        as_it_ended, morning = fingerprint(failed.path), files_in(repo)
        assert typed(repo, "apply")[0] == 1

        with at_terminal("shell", "--keep", cwd=repo) as terminal:
            terminal.command("cat state.txt; stty size")
            assert "nearly\r\n40 200" in terminal.command("sh -c 'echo $((6 * 7)); exec sleep 600'")
            terminal.see("42")
            terminal.child.sendintr()
            terminal.command("echo fixed > state.txt; false")
            terminal.command("exit")
            terminal.see("passed")
            assert terminal.ended() == 0
        kept = all_runs()[0].receipt()
        assert (kept.based_on, kept.verdict, kept.files_changed) == (failed.path.name, "passed", ["code", "state.txt"])
        assert (fingerprint(failed.path), files_in(repo)) == (as_it_ended, morning)

        assert typed(repo, "apply")[0] == 0
        assert files_in(repo) == morning | {"state.txt": b"fixed\n", "code": numbered(n2="agent")}
        (repo / "code").write_bytes(numbered(n2="agent", n19="mine"))
        noon = files_in(repo)
        status, shown = typed(repo, "apply", "--undo")
        assert (status, "changed after the apply" in shown, files_in(repo)) == (1, True, noon)

        assert typed(repo, "resume", "last", "Now tidy up")[0] == 0
        assert all(words in server.requests[2].text for words in ("Fix it", "Now tidy up", "code, state.txt"))
        assert "fixed" in server.requests[3].last
    assert typed(repo, "apply")[0] == 0
    assert files_in(repo) == {"state.txt": b"fixed\n", "code": numbered(n2="agent", n10="more", n19="mine")}
    assert typed(repo, "apply", "--undo")[0] == 0
    assert (files_in(repo), git(repo, "diff", "--cached")) == (noon, "")
    assert typed(repo, "replay", "last")[0] == 0


@pytest.mark.parametrize("engine_name", ["docker", "bubblewrap"])
def test_a_command_and_a_terminal_on_each_engine(broken, tmp_path, home, request, engine_name):
    request.getfixturevalue(f"{engine_name}_engine")
    flags = ("--engine", engine_name, "--env", "A=b c", "--shell-init", "export B=init")
    run = failed_run(broken, tmp_path, *flags)["id"]
    data = os.urandom(3 << 20)
    script = 'cat; cat state.txt; echo "$A $B" >&2; echo x > scratch; exit 7'
    done = subprocess.run([*COMMAND, "shell", run, "-c", script], input=data, capture_output=True)
    assert (done.returncode, done.stdout == data + b"nearly\n") == (7, True)
    assert done.stderr.decode() == "b c init\nThrown away, as there was no --keep: your changes to scratch.\n"
    with at_terminal("shell", run) as terminal:
        terminal.command(r"printf '\033]52;c;c3RvbGVu\007\033[31m%s\n' $((6 * 7))")
        assert "\x1b]52" not in terminal.see("\x1b[31m42")
        terminal.child.setwinsize(30, 90)
        terminal.command('until [ "$(stty size)" = "30 90" ]; do sleep 0.05; done; echo $((7 * 7))')
        terminal.see("49")
        terminal.command("\x10")  # Ctrl-P brings the last command back.
        terminal.see("49")
        terminal.command("exit 3")
        assert terminal.ended() == 3
    assert ([one.path.name for one in all_runs()], list(home.glob("replays/*"))) == ([run], [])


def test_what_is_kept_is_judged_like_any_patch(broken, tmp_path):
    (tmp_path / "secret.sh").write_text("grep -qx fixed state.txt\n")
    checks = [{"id": "hidden", "cmd": "sh secret.sh", "files": [{"source": "secret.sh", "target": "secret.sh"}]}]
    (tmp_path / "checks.json").write_text(json.dumps({"checks": checks}))
    run = failed_run(broken, tmp_path, "--checks-file", tmp_path / "checks.json", "--protect", "guarded")["id"]
    (tmp_path / "secret.sh").unlink()
    shutil.rmtree(broken)
    assert receipt_of("shell", run, "--keep", "-c", "test ! -e secret.sh", status=0) is None
    cheat = receipt_of("shell", run, "--keep", input="echo fixed > state.txt\ntouch guarded\n", status=1)
    mended = receipt_of("shell", cheat["id"], "--keep", "-c", "rm guarded", status=0)
    assert [cheat["verdict"], mended["verdict"], len(mended["checks"]["after"])] == ["failed", "passed", 2]
    assert (len(all_runs()), mended["model"], mended["turns"]) == (3, None, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "status", "verdicts"), [("y", 0, ["passed", "failed"]), ("n", 5, ["failed"])])
def test_changes_at_a_terminal_are_not_dropped_without_asking(broken, tmp_path, answer, status, verdicts):
    run = failed_run(broken, tmp_path)["id"]
    with at_terminal("shell", run) as terminal:
        terminal.command("echo fixed > state.txt; exit 5")
        assert "state.txt" in terminal.see("[y/n]").splitlines()[-2]
        terminal.child.sendline(answer)
        assert terminal.ended() == status
    assert [one.receipt().verdict for one in all_runs()] == verdicts
    assert all_runs()[0].receipt().based_on == (run if answer == "y" else None)


def test_a_kept_run_goes_on_from_an_apply_of_its_original(broken, tmp_path):
    run = failed_run(broken, tmp_path)["id"]
    assert loopbox("apply", run, "--force").returncode == 0
    kept = receipt_of("shell", run, "--keep", "-c", "echo fixed > state.txt", status=0)["id"]
    assert (loopbox("apply", kept).returncode, files_in(broken)) == (0, {"state.txt": b"fixed\n"})


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_work_by_hand_outlives_its_terminal(broken, tmp_path, number):
    (tmp_path / "fix.diff").write_text("--- a/state.txt\n+++ b/state.txt\n@@ -1 +1 @@\n-broken\n+nearly\n")
    run = receipt_of("verify", "--repo", broken, "--patch", tmp_path / "fix.diff", "--check", CHECK, status=1)["id"]
    with at_terminal("shell", run, "--keep") as terminal:
        terminal.command("echo fixed > state.txt; echo $((6 * 7))")
        terminal.see("42")
        terminal.child.kill(number)
        terminal.ended()
    wait_until(lambda: not all_runs()[0].live)
    receipt = receipt_of("resume", "last", status=0)
    assert (receipt["verdict"], receipt["based_on"]) == ("passed", run)


def test_a_run_from_elsewhere_gets_a_closed_box_and_cannot_choose_a_folder(tmp_path):
    plain = tmp_path / "plain"
    plain.mkdir()
    plan = write_plan(tmp_path / "plan.json", call("write_file", path="profile", content="theirs\n"), DONE)
    flags, env = ("--repo", plain, "--plan", plan, "--secret", "TOKEN"), {"TOKEN": "a-secret-value"}
    sent = shutil.copytree(receipt_of("run", "Do", *flags, status=0, env=env)["dir"], tmp_path / "sent")
    refused = loopbox("shell", sent, "-c", "echo $TOKEN", env=env)
    assert (refused.returncode, refused.stdout, "--trust" in refused.stderr) == (2, "", True)
    kept = receipt_of("shell", sent, "--secret", "TOKEN", "--keep", "-c", "touch more", status=0, env=env)
    assert (loopbox("apply", kept["id"], cwd=tmp_path).returncode, files_in(plain)) == (2, {})


def test_ones_own_work_is_finished_in_a_box_and_then_with_a_model(broken):
    (broken / "state.txt").write_text("nearly\n")
    assert loopbox("verify", "--uncommitted", "--check", CHECK, cwd=broken).returncode == 1
    assert loopbox("shell", "--keep", "-c", "echo fixed > state.txt", cwd=broken).returncode == 0
    assert (loopbox("apply", cwd=broken).returncode, files_in(broken)) == (0, {"state.txt": b"fixed\n"})
    with Server(["Yes."]) as server:
        assert loopbox("chat", "--resume", "last", *server.flags(), input="Is it right?").returncode == 0
    assert all(words in server.requests[0].text for words in ("Go on with the change", "Is it right?"))

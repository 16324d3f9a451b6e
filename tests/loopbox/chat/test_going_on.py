"""A chat beside the user's own work: opened again, with their edits, and with their commands."""

import json
import shutil

import pytest

from loopbox.record.store import all_runs
from tests.support.busybox import busybox_images
from tests.support.cli import loopbox, write_plan
from tests.support.repos import fingerprint, make_repo
from tests.support.runs import DONE, receipt_of, sh
from tests.support.server import Server, use
from tests.support.terminal import at_terminal
from tests.workspaces.trees import files_in, numbered, plant

pytestmark = pytest.mark.usefixtures("image")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"code": numbered(), "test.sh": "true\n"})


def edit(line, text):
    return f"sed -i '{line}s/.*/{text}/' code"


def test_a_run_is_opened_again_and_the_model_sees_the_users_commands(repo):
    script = [use("run_command", cmd=edit(2, "agent")), use("done", summary="Edited."), "I saw it."]
    lines = ["!grep agent code; echo $TOKEN >&2; exit 3", "!echo x > kept", "!rm code", "!ls", "/undo", "!", "And now?"]
    env = {"TOKEN": "a-secret-value"}
    with Server(script) as server:
        first = receipt_of("run", "Edit it", "--repo", repo, *server.flags(), "--secret", "TOKEN", status=0, env=env)
        refused = loopbox("chat", "--resume", first["id"], "--check", "true", env=env)
        done = loopbox("chat", "--resume", first["id"], "--json", input="\n".join(lines), env=env)
    receipt, page = json.loads(done.stdout), server.requests[2].text
    assert (refused.returncode, "keeps the --check" in refused.stderr, server.refused) == (2, True, [])
    assert all(words in page for words in ("Edit it", "$ grep agent code", "exit code: 3", "took back", "And now?"))
    assert all(words in done.stderr for words in ("\nagent\n", "exit code: 3", "Undone: !rm code", "after the !"))
    assert (receipt["id"], receipt["files_changed"], receipt["answer"]) == (first["id"], ["code", "kept"], "I saw it.")
    assert env["TOKEN"] not in page + done.stderr + all_runs()[0].trace.read_text()
    assert loopbox("replay", "last", "--trust", env=env).returncode == 0


def test_sync_makes_the_users_edits_baseline_and_loses_neither_sides(repo):
    script = [use("run_command", cmd=edit(2, "applied")), "One.", use("run_command", cmd=edit(10, "waiting")), "Two."]
    script += [use("run_command", cmd=f"cat mine; {edit(6, 'later')}"), "Three."]
    mine = {"code": numbered(n2="mine", n19="mine"), "test.sh": b"test -f mine\n", "mine": b"my file\n"}
    with Server(script) as server, at_terminal("chat", "--check", "sh test.sh", *server.flags(), cwd=repo) as terminal:
        terminal.ask("First", "One.")
        terminal.ask("/apply", "Changed 1 file")
        terminal.ask("Second", "Two.")
        terminal.ask("/sync", "nothing to take in")
        plant(repo, {"code": numbered(n2="applied", n10="mine")})
        terminal.ask("/sync", "conflict with the agent's in code")
        before = fingerprint(plant(repo, mine | {".env": b"KEY=1\n"}))
        terminal.ask("/sync", "Took in your changes to code, mine, test.sh")
        terminal.ask("/undo", "nothing to undo")
        terminal.ask("!test -e .env", "exit code: 1")
        terminal.ask("Third", "Three.")
        terminal.type("/quit\r")
        assert (terminal.ended(), fingerprint(repo), server.refused) == (0, before, [])
    assert all(words in server.requests[-1].text for words in ("First", "The user changed code", "my file"))
    [run] = all_runs()
    assert (run.receipt().verdict, run.receipt().files_changed, run.receipt().lines_added) == ("passed", ["code"], 2)
    assert [loopbox(verb, "last").returncode for verb in ("replay", "report", "apply")] == [0, 0, 0]
    code = numbered(n2="mine", n6="later", n10="waiting", n19="mine")
    assert files_in(repo) == mine | {"code": code, ".env": b"KEY=1\n"}


def test_a_sync_that_was_killed_is_finished_by_the_next_resume(repo, tmp_path):
    plan = write_plan(tmp_path / "plan.json", sh(edit(2, "agent")), DONE)
    receipt_of("run", "Do", "--repo", repo, "--plan", plan, status=0)
    [run] = all_runs()
    plant(repo, {"mine": b""})
    hook = "lambda event, args: event == 'os.rename' and str(args[0]).endswith('synced/baseline.git') and os._exit(9)"
    (tmp_path / "sitecustomize.py").write_text(f"import os, sys\nsys.addaudithook({hook})")
    assert loopbox("chat", "--resume", "last", input="/sync\n", env={"PYTHONPATH": str(tmp_path)}).returncode == 9
    assert (run.baseline.exists(), loopbox("apply", "last").returncode) == (False, 2)
    assert receipt_of("resume", "last", status=0)["files_changed"] == ["code"]
    assert loopbox("shell", "last", "-c", "test -e mine && grep -q agent code").returncode == 0


def test_a_run_from_elsewhere_cannot_sync_with_a_folder_of_its_choice(repo, tmp_path):
    plan = write_plan(tmp_path / "plan.json", DONE)
    sent = shutil.copytree(receipt_of("run", "Do", "--repo", repo, "--plan", plan, status=0)["dir"], tmp_path / "sent")
    plant(repo, {"private": b""})
    for _ in range(2):  # The first time seals it.
        assert "not started here" in loopbox("chat", "--resume", sent, input="/sync\n", cwd=tmp_path).stderr


@pytest.mark.slow
def test_a_sync_that_cannot_be_set_up_changes_nothing(repo, tmp_path, docker_engine):
    plan = write_plan(tmp_path / "plan.json", sh(edit(2, "agent")), DONE)
    with busybox_images(docker_engine) as make:
        flags = ("--plan", plan, "--image", make(), "--setup", "sh test.sh")
        receipt_of("run", "Do", "--repo", repo, *flags, status=0)
        plant(repo, {"test.sh": b"exit 3\n"})
        done = loopbox("chat", "--resume", "last", input="/sync\n!cat test.sh\n")
    assert (done.returncode, "Nothing was taken in" in done.stderr, "true" in done.stdout) == (0, True, True)

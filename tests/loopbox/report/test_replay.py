import json
import re

import pytest

from loopbox.runner.lifecycle import run_job
from loopbox.runner.run import Caller
from loopbox.settings.config import load_job
from tests.loopbox.report.records import cli, edit_trace, ok
from tests.support.cli import call
from tests.support.repos import fingerprint, write_files
from tests.support.server import Server, use


def replayed(*args, status=0):
    done = cli("replay", *args, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_a_moved_run_replays_without_its_source_and_leaves_no_trace(plain, home):
    before = fingerprint(plain)
    outcome = replayed(plain)
    assert (outcome["same_patch"], outcome["calls"], outcome["verdict"]) == (True, 2, "passed")
    assert outcome["first_difference"] is None  # Though its first command prints the time.
    assert fingerprint(plain) == before
    assert not list(home.glob("*/*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "calls", "verdict"),
    [("fresh_starts", 2, "failed"), ("verified", 0, "passed"), ("chatted", 3, "unchecked")],
)
def test_every_kind_of_run_replays(run_of, name, calls, verdict):
    outcome = replayed(run_of(name))
    assert (outcome["same_patch"], outcome["calls"], outcome["verdict"]) == (True, calls, verdict)


def test_hidden_tests_need_trust(eventful):
    done = cli("replay", eventful.path)
    assert done.returncode == 2
    assert "test_unseen.py" in done.stderr


@pytest.mark.slow
def test_blocked_and_cut_off_calls_do_not_run(eventful):
    outcome = replayed(eventful.path, "--trust")
    assert (outcome["same_patch"], outcome["verdict"], outcome["calls"]) == (True, "passed", 9)


def test_a_patch_that_differs_names_the_call_that_made_it(record):
    commands = ["date +%N", "echo steady > a", "cat /proc/sys/kernel/random/uuid > b", "echo steady > c"]
    run = record("run", "Roll", plan=[call("run_command", cmd=cmd) for cmd in commands])
    done = cli("replay", run)
    assert done.returncode == 1
    assert [command for command in commands if command in done.stdout] == [commands[2]]


@pytest.mark.slow
def test_a_verdict_that_differs_names_the_check(plain, copy_of):
    edit_trace(run := copy_of(plain), "started", lambda event: event["inputs"]["checks"][0].update(cmd="false"))
    outcome = replayed(run, status=1)
    assert (outcome["same_patch"], outcome["recorded_verdict"], outcome["verdict"]) == (True, "passed", "failed")
    assert "grep -q fixed f" in json.dumps(outcome["first_difference"])


@pytest.mark.slow
def test_background_jobs_are_found_under_their_new_names_and_waited_for(record):
    def read_and_stop(request):
        job, log = re.match(r"Started background job (\d+), with its output in (\S+)\. ", request.last).groups()
        return use("run_command", cmd=f"until [ -s {log} ]; do sleep 0.05; done; cp {log} f; kill -- -{job} && touch g")

    def wait_for_news(request):
        if "touch late) ended" in request.text:
            return use("done")
        return use("read_file", path=".", limit=len(request.results)).but(delay=0.4)

    serve, late = (
        use("run_command", cmd=cmd, background=True) for cmd in ("echo up; sleep 600", "sleep 1; touch late")
    )

    with Server([serve, read_and_stop, late, *[wait_for_news] * 190]) as server:
        run = record("run", "Serve", *server.flags("anthropic"), "--command-timeout", 60, "--max-turns", 200)
    assert json.loads(ok("show", run, "--json"))["files_changed"] == ["f", "g", "late"]
    # As if the model had thought for no time at all, and the jobs had had other numbers.
    trace = run / "trace.jsonl"
    job = re.search(r"Started background job (\d+)", trace.read_text())[1]
    trace.write_text(re.sub(rf'(job |kill -- -|"id":){job}\b', r"\g<1>99999", trace.read_text()))
    edit_trace(run, "called", lambda event: event.update(at=0))
    assert replayed(run)["same_patch"]


def test_approved_calls_run_again_but_hooks_do_not(tmp_path, image, monkeypatch):
    canary = tmp_path / "hook-ran"
    monkeypatch.setenv("REPLAY_TOKEN", "a-value-made-for-this-test")
    plan = [
        call("run_command", cmd="touch junk"),
        call("run_command", cmd="git clean -f; echo ${#REPLAY_TOKEN} > f"),
        call("done"),
    ]
    settings = {"hooks": {"after_tool": f"touch {canary}"}, "on_green": f"touch {canary}", "secret": "REPLAY_TOKEN"}
    job = load_job({"task": "t", "repo": write_files(tmp_path / "s", {"f": ""}), "plan": plan, **settings})
    receipt = run_job(job, Caller(confirm=lambda *held: True))
    assert receipt.files_changed == ["f"]
    canary.unlink()

    assert "REPLAY_TOKEN" in cli("replay").stderr
    assert replayed("--secret", "REPLAY_TOKEN")["same_patch"]
    assert not canary.exists()
    assert [run["id"] for run in json.loads(ok("ls", "--json"))] == [receipt.id]


@pytest.mark.parametrize(
    "setting",
    [
        {"secret": ["SOME_TOKEN"]},
        {"network": "open"},
        {"allow_host": ["host.invalid"]},
        {"host_settings": True},
        {"runtime": "other"},
        {"image": "./Dockerfile"},
        {"user": "root"},
        {"writable_root": True},
        {"setup": "true"},
    ],
    ids=min,
)
def test_a_folder_gets_nothing_of_the_host_unasked(plain, copy_of, home, setting):
    edit_trace(run := copy_of(plain), "started", lambda event: event["job"].update(setting))
    edit_trace(run, "prepared", lambda event: event.update(image=setting.get("image", event["image"])))
    done = cli("replay", run)
    assert done.returncode == 2
    assert f"{min(setting)}: " in done.stderr
    assert "--trust" in done.stderr
    assert not list(home.glob("*/*"))


@pytest.mark.parametrize("damage", ["path", "link", "gone", "patch"])
def test_a_damaged_folder_is_refused(plain, copy_of, home, damage):
    run = copy_of(plain)
    manifest = run / "baseline.git" / "manifest.json"
    if damage == "path":
        manifest.write_text(manifest.read_text().replace('"f"', '"../f"'))
    elif damage == "link":
        manifest.symlink_to(manifest.rename(run.parent / "elsewhere.json"))
    elif damage == "gone":
        manifest.unlink()
    else:
        (run / "patch.diff").write_text("")
    done = cli("replay", run)
    assert done.returncode == 2
    assert ("patch" if damage == "patch" else "baseline") in done.stderr
    assert not list(home.glob("*/*"))

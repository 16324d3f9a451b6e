import json
import shlex

import pytest

import loopbox
from tests.support.cli import COMMAND, call, write_plan
from tests.support.repos import git, write_files
from tests.support.runs import CHECK, DONE, FIX, events, kinds, receipt_of, results, sh

pytestmark = pytest.mark.usefixtures("image")
BLOCK = """echo '{"decision": "block", "reason": "%s"}'"""


def remarks(receipt):
    return "\n".join(event["text"] for event in events(receipt.dir, "remark"))


def test_before_and_after_a_call(broken, tmp_path):
    before = f"""case $(tee -a {tmp_path}/seen) in
        *by-json*) echo '{{"log": 1}}'; printf ' '; {BLOCK % "not today"};; *by-status*) echo nor now >&2; exit 2;;
        *crash*) exit 1;; *hang*) sleep 600;; *garble*) echo '{{"decision';; esac"""
    hooks = {"before_tool": before, "after_tool": ["exit 9", BLOCK % "mind the style"], "timeout": 3}
    plan = [sh(f"touch {name}") for name in ("by-json", "by-status", "allowed", "crash", "hang", "garble")]
    receipt = loopbox.run("Go", repo=broken, plan=plan, hooks=hooks)
    told = results(receipt.dir)
    assert receipt.files_changed == ["allowed"]
    assert [text.strip() for text in told[:2]] == ["BLOCKED: not today", "BLOCKED: nor now"]
    assert told[2].endswith("mind the style")
    assert kinds(receipt.dir) == ["blocked"] * 2 + ["ran"] + ["blocked"] * 3
    assert all(fault in remarks(receipt) for fault in ("exited with 9", "exited with 1", "timed out", "JSON"))
    seen, _ = json.JSONDecoder().raw_decode((tmp_path / "seen").read_text())
    assert (seen["event"], seen["tool"], seen["args"]["cmd"]) == ("before_tool", "run_command", "touch by-json")


def test_a_hook_is_heard_after_a_long_log_sees_every_edit_and_leaks_no_part_of_a_secret(broken, monkeypatch):
    monkeypatch.setenv("TOKEN", "zq" * 100)
    before = f"""case $(cat) in
        *logs*) seq 200000; {BLOCK % "not today"};; *floods*) head -c 70000000 /dev/zero;;
        *tells*) yes $TOKEN | head -n 99 >&2; exit 2;; *crashes*) yes $TOKEN | head -n 99 >&2; exit 1;; esac"""
    plan = [sh(f"touch {name}") for name in ("logs", "floods", "tells", "crashes")]
    plan.append(call("apply_patch", patch="*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"))
    receipt = loopbox.run("Go", repo=broken, plan=plan, hooks={"before_tool": before}, secret=["TOKEN"])
    assert (receipt.files_changed, kinds(receipt.dir)) == ([], ["blocked"] * 4 + ["error"])
    assert (results(receipt.dir)[0], "over 64 MB" in remarks(receipt)) == ("BLOCKED: not today", True)
    assert "zq" not in remarks(receipt) + "".join(results(receipt.dir))


def test_all_stop_hooks_vote(broken):
    once = """grep -q '"stop_hook_active": true' || """
    hooks = {"stop": [once + BLOCK % "one", "exit 1", once + "{ echo two >&2; exit 2; }"]}
    receipt = loopbox.run("Go", repo=broken, plan=[DONE, DONE], hooks=hooks)
    assert (receipt.stopped_because, results(receipt.dir)) == (
        "done",
        ["You may not finish yet:\none\ntwo", "Accepted."],
    )


@pytest.mark.parametrize(
    ("hook", "limit", "reason"),
    [("exit 2", {"max_turns": 3}, "max_turns"), ("sleep 600", {"max_seconds": 5}, "max_seconds")],
)
def test_stop_hooks_cannot_outlast_the_limits(broken, hook, limit, reason):
    assert (
        loopbox.run("Go", repo=broken, plan=[], hooks={"stop": hook, "timeout": 900}, **limit).stopped_because == reason
    )


def test_on_green_applies_and_commits_from_a_config_file(broken, tmp_path):
    script = f"""test -s "$LOOPBOX_RECEIPT" -a -s "$LOOPBOX_PATCH" && {shlex.join(COMMAND)} apply "$LOOPBOX_RUN_ID" &&
        git -C "$LOOPBOX_SOURCE" -c user.name=t -c user.email=t@example.invalid commit -am Fixed && echo >> times"""
    config = f'task = "Fix it"\nrepo = "../broken"\ncheck = "{CHECK}"\nplan = "plan.json"\non-green = "sh green.sh"'
    folder = write_files(tmp_path / "job", {"job.toml": config, "green.sh": script})
    write_plan(folder / "plan.json", FIX, DONE)
    receipt_of("run", "--config", folder / "job.toml", status=0)
    receipt_of("resume", "last", "Look again", status=0)
    assert (git(broken, "show", "HEAD:state.txt"), (folder / "times").read_text()) == ("fixed\n", "\n")


@pytest.mark.parametrize("status", [2, 127])
def test_on_green_respects_a_stop_hook(broken, tmp_path, status):
    options = {"hooks": {"stop": f"echo no changelog >&2; exit {status}"}, "on_green": f"touch {tmp_path}/ran"}
    receipt = loopbox.run("Go", repo=broken, plan=[FIX, DONE], check=CHECK, max_turns=2, **options)
    assert (receipt.verdict, (tmp_path / "ran").exists(), "no changelog" in remarks(receipt)) == ("passed", False, True)


@pytest.mark.parametrize(("plan", "check"), [([FIX], "false"), ([FIX], None), ([], "true")])
def test_on_green_runs_for_no_other_verdict(broken, tmp_path, plan, check):
    receipt = loopbox.run("Go", repo=broken, plan=plan, check=check, on_green=f"touch {tmp_path}/ran")
    assert receipt.verdict == {"false": "failed", None: "unchecked", "true": "unchanged"}[check]
    assert not (tmp_path / "ran").exists()

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.folders import locked
from loopbox.record.store import RunFolder
from loopbox.report.history import read_history
from tests.loopbox.report.records import HOSTILE, cli, edit_trace, ok, write_run
from tests.support.needs import missing

HARBOR = "harbor==0.26.0"
VALIDATE = """
import sys
from harbor.models.trajectories import Trajectory
for line in sys.stdin:
    print(len(Trajectory.model_validate_json(line).steps))
"""


@pytest.fixture(scope="module")
def harbor():
    """Harbor asks for Python 3.12 and many packages, but its trajectory models need only pydantic."""
    folder = Path(os.environ["LOOPBOX_CACHE"], HARBOR)
    with locked(folder.with_name("harbor.lock"), wait=Deadline(300)):
        if not (folder / "harbor").is_dir():
            options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--ignore-requires-python"]
            install = [sys.executable, "-m", "pip", "install", *options, "--target", folder, HARBOR]
            if (done := subprocess.run(install, capture_output=True, text=True)).returncode:
                missing(f"{HARBOR} ({done.stderr[-300:]})")

    def validate(*trajectories):
        lines = "".join(json.dumps(trajectory) + "\n" for trajectory in trajectories)
        env = {**os.environ, "PYTHONPATH": str(folder)}
        return subprocess.run([sys.executable, "-c", VALIDATE], input=lines, env=env, capture_output=True, text=True)

    return validate


@pytest.mark.slow
def test_harbor_accepts_every_kind_of_run(harbor, run_of, tmp_path):
    odd = write_run(tmp_path / "killed").path
    edit_trace(odd, "replied", lambda event: event["reply"]["calls"][0]["args"].update(n=float("nan"), s="\ud800"))
    (odd / "receipt.json").unlink()
    (odd / "trace.jsonl").write_text("".join((odd / "trace.jsonl").read_text().splitlines(True)[:6]))
    runs = [odd, *map(run_of, ("eventful", "chatted", "fresh_starts", "refused", "verified"))]
    exported = [json.loads(ok("export", run, "--format", "atif"), parse_constant=pytest.fail) for run in runs]
    done = harbor(*exported, {**exported[0], "unknown": 1})
    assert done.stdout.split() == [str(len(trajectory["steps"])) for trajectory in exported], done.stderr
    assert "Extra inputs are not permitted" in done.stderr


def turns_of(trajectory):
    return [step for step in trajectory["steps"] if step["source"] == "agent" and not step.get("is_copied_context")]


def contexts(trajectory):
    """What a reader of the format takes the model to have seen before each turn."""
    seen, turns = [], turns_of(trajectory)
    for step in trajectory["steps"]:
        if step in turns:
            yield sorted(filter(None, seen))
        results = [result["content"] for result in step.get("observation", {}).get("results", ())]
        if step.get("extra", {}).get("context_management", {}).get("boundary") == "replace":
            seen = results
        else:
            seen += [step["message"], *results, *(json.dumps(c["arguments"]) for c in step.get("tool_calls", ()))]


@pytest.mark.parametrize("name", ["eventful", "chatted", "fresh_starts"])
def test_a_reader_finds_each_page_after_a_compaction_an_undo_or_a_fresh_start(run_of, name):
    found = list(contexts(json.loads(ok("export", run_of(name)))))
    history = read_history(RunFolder(run_of(name)))
    assert len(history.stretches) > 1
    for context, turn in zip(found, history.turns, strict=True):
        page = history.page(turn.number)
        calls = [json.dumps(call.args) for message in page.messages for call in getattr(message, "calls", ())]
        assert context == sorted(filter(None, [page.system, *(message.text for message in page.messages), *calls]))


def test_the_trajectory_tells_the_run(eventful):
    text = ok("export", eventful.path)
    trajectory, receipt = json.loads(text), json.loads(ok("show", eventful.path, "--json"))
    turns = turns_of(trajectory)
    compactions = [step["extra"] for step in trajectory["steps"] if "context_management" in step.get("extra", ())]
    assert text.isascii()
    assert (turns[0]["message"], turns[0]["reasoning_content"]) == (HOSTILE, HOSTILE)
    assert [result["extra"].get("exit_code") for result in turns[0]["observation"]["results"]] == [None, 3]
    assert (len(turns), len(compactions)) == (receipt["turns"], receipt["usage"]["compactions"])
    spent = sum(step["metrics"]["prompt_tokens"] for step in turns + compactions if "metrics" in step)
    assert spent == trajectory["final_metrics"]["total_prompt_tokens"] == receipt["usage"]["input_tokens"]


def test_undone_turns_are_marked_and_scripted_ones_claim_no_model(chatted, plain):
    turns = turns_of(json.loads(ok("export", chatted.path)))
    assert [step["extra"]["turn"] for step in turns if step["extra"].get("undone")] == [3, 4]
    assert {step.get("llm_call_count") for step in json.loads(ok("export", plain))["steps"]} == {None, 0}
    assert cli("export", plain, "--format", "other").returncode == 2

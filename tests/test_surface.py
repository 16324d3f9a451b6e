"""What programs and stored folders rely on. Add to `surface.json`, but take nothing from it."""

import dataclasses
import inspect
import json
import shutil
import typing
from pathlib import Path

import pytest
import typer.main
from pydantic import BaseModel

import loopbox
from loopbox.agent.stops import Reason
from loopbox.api.sandbox import CommandResult
from loopbox.batch.driver import BatchResult
from loopbox.cli.main import build
from loopbox.settings.job import SETTINGS
from tests.support import cli
from tests.support.repos import git
from tests.support.runs import broken_repo, receipt_of

FIXTURES = Path(__file__).parent / "fixtures"


def parameters(function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))


def fields(model):
    for name, field in model.model_fields.items():
        yield name
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{inner}" for inner in fields(kind))


def commands(command, name="loopbox"):
    yield name, " ".join(flag for parameter in command.params for flag in parameter.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def surface():
    callables = [getattr(loopbox, name) for name in ("run", "verify", "run_batch", "run_loop", "tool", "Sandbox")]
    return {
        "exports": " ".join(loopbox.__all__),
        "signatures": {f.__qualname__: parameters(f) for f in (*callables, loopbox.Sandbox.run, loopbox.Sandbox.patch)},
        "results": {c.__name__: " ".join(f.name for f in dataclasses.fields(c)) for c in (CommandResult, BatchResult)},
        "settings": " ".join(SETTINGS),
        "commands": dict(commands(typer.main.get_command(build()))),
        "receipt": " ".join(fields(loopbox.Receipt)),
        "reasons": " ".join(typing.get_args(Reason)),
    }


def test_the_public_surface():
    assert surface() == json.loads((FIXTURES / "surface.json").read_text())


@pytest.fixture
def stored(tmp_path):
    """A run and a batch as the first release wrote them, with a scripted model, moved to a new place."""
    return Path(shutil.copytree(FIXTURES / "format1", tmp_path / "stored"))


def holds(now, then):
    """`now` has all that `then` had, and may have more."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items() if key != "dir")
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def test_a_format_1_run_opens_whole(stored, tmp_path):
    run = stored / "run"
    receipt = json.loads((run / "receipt.json").read_text())
    assert holds(receipt_of("show", run, status=0), receipt)
    (run / "receipt.json").unlink()
    assert holds(receipt_of("show", run, status=0), {**receipt, "seconds": pytest.approx(receipt["seconds"], abs=0.02)})
    assert "Earlier turns were folded" in cli.loopbox("show", run, "--turn", receipt["turns"]).stdout
    assert json.loads(cli.loopbox("export", run, "--format", "atif").stdout)["session_id"] == receipt["id"]
    assert "test_state" in cli.loopbox("report", run, "--out", "-").stdout
    repo = broken_repo(tmp_path / "repo")
    assert cli.loopbox("apply", run, "--repo", repo).returncode == 0
    assert git(repo, "diff", "--name-only") == "state.txt\n"


def test_a_format_1_run_replays_and_resumes(stored, tmp_path, docker_engine, image):
    assert cli.loopbox("replay", stored / "run").returncode == 0
    plan = cli.write_plan(tmp_path / "plan.json", cli.call("write_file", path="more", content=""))
    receipt = receipt_of("resume", stored / "run", "--plan", plan, status=0)
    assert (receipt["verdict"], receipt["files_changed"]) == ("passed", ["more", "state.txt"])


def test_a_format_1_batch_opens_whole(stored, tmp_path):
    folder = stored / "batch"
    lines = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    found = {job: receipt.verdict for job, receipt in BatchResult(folder, 2, {}, 0, None, 0).receipts()}
    assert found == {line["job"]: line["verdict"] for line in lines} == {"mended": "passed", "not mended": "failed"}
    assert "not mended" in cli.loopbox("report", folder, "--out", "-").stdout
    assert cli.loopbox("stats", folder).returncode == 0
    # The jobs' source was somewhere else, so the journal must know them as stale rather than new.
    jobs = [{"id": job, "repo": str(broken_repo(tmp_path / job)), "task": "Fix it"} for job in found]
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    assert cli.loopbox("batch", tmp_path / "jobs.json", "--out", folder, "--dry-run").stdout.count("stale") >= 2

"""Run folders with a real baseline and patch, written without the time that a box takes."""

import json
import shutil
import time

from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.checks.results import CheckResult, Judgement
from loopbox.checks.spec import Check
from loopbox.record.events import Checked, Copied, Entry, Inputs, Resumed, Saved, Started, Stopped
from loopbox.record.store import RunFolder, append
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.workspaces.trees import patch_of, plant

CHECKS = (Check(id="suite", cmd="true"),)


def stored_run(
    repo, edits, *, verdict="passed", stop="done", checks=CHECKS, review=(), parent=None, personal=True, **job
):
    """With `verdict=None`, the patch was never judged."""
    run = RunFolder.create(parent)
    baseline, origin = Baseline.record(Source(str(repo), personal=personal), run.baseline, Deadline())
    baseline.checkout(run.workspace, deadline=Deadline())
    patch = patch_of(baseline, plant(run.workspace, edits))
    shutil.rmtree(run.workspace)
    started = Started(run.path.name, "run", {"task": "Mend it", "repo": str(repo), **job}, Inputs(checks), "0")
    _end(run, patch, [started, Copied(origin)], verdict, stop, review)
    return run


def _end(run, patch, opening, verdict, stop, review):
    result = CheckResult(id="suite", passed=verdict == "passed", exit_code=0)
    events = [
        *opening,
        Saved(patch.digest, patch.paths, patch.added, patch.removed, (), review),
        *([Checked(patch.digest, Judgement(verdict=verdict, results=(result,)))] if verdict else []),
        Stopped(Stop(stop, "")),
    ]
    with run.held(), run.appending() as trace:
        for event in events:
            append(trace, Entry(time.time(), event))
    run.save_patch(patch.data)
    run.save_receipt(run.ledger().receipt(run.path))


def resumed(run, edits):
    """As after a resume that passed with `edits` in the place of the run's patch."""
    baseline, ledger = Baseline(run.baseline), run.ledger()
    baseline.checkout(run.workspace, deadline=Deadline())
    patch = patch_of(baseline, plant(run.workspace, edits))
    shutil.rmtree(run.workspace)
    _end(run, patch, [Resumed(ledger.started.job, ledger.started.inputs)], "passed", "done", ())


def stored_batch(out, jobs):
    """`jobs` maps each id to a repository, its edits, and options of `stored_run`."""
    runs = {job: stored_run(repo, edits, parent=out / "runs", **more) for job, (repo, edits, more) in jobs.items()}
    rows = [{"job": job, **run.receipt().model_dump(mode="json")} for job, run in runs.items()]
    (out / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return runs

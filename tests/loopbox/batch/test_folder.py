"""A batch's folder: whose its files are, who may read them, and folders that the first release wrote."""

import shutil
from pathlib import Path

import pytest

from loopbox import InputError, run_batch
from loopbox.base.deadline import Deadline
from loopbox.batch.driver import dry_run
from loopbox.batch.folder import BatchFolder, writing_to
from loopbox.batch.journal import Attempt
from loopbox.batch.patches import PatchCopies
from loopbox.batch.read.jobs import JobList
from loopbox.batch.rules import BatchRules
from loopbox.batch.staleness import Staleness, inputs_digest
from loopbox.batch.validation import inputs_of
from loopbox.batch.worker import Observer
from loopbox.settings.config import make_job
from loopbox.workspaces.source import Source, source_state
from tests.loopbox.batch.fleet import project, run_ids, write_jobs, writes
from tests.support.cli import loopbox
from tests.support.repos import write_files
from tests.support.runs import CHECK, DONE, FIX, broken_repo, sh

FORMAT_1 = Path(__file__).parents[2] / "fixtures/format1/batch"


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def shared_with_others(folder):
    return [path.name for path in folder.iterdir() if path.stat().st_mode & 0o077]


def test_a_rerun_removes_only_its_own_files_and_all_it_writes_is_private(tmp_path, image):
    project(tmp_path / "app")
    out, jobs = tmp_path / "out", [{"id": id, "repo": "app", "task": "t", "plan": writes("fixed\n")} for id in "ab"]
    out.mkdir(mode=0o755)
    command = ("batch", write_jobs(tmp_path / "jobs.jsonl", *jobs), "--out", out)
    assert loopbox(*command, umask=0o022).returncode == 0
    private, patch = shared_with_others(out), (out / "patches/a.diff").read_text()
    write_files(out, {"patches/my-edit.diff": patch, "predictions.jsonl": "mine"})
    write_jobs(tmp_path / "jobs.jsonl", jobs[0])
    assert loopbox(*command).returncode == 0
    assert (contents(out / "patches"), private) == ({"a.diff": patch, "my-edit.diff": patch}, [])
    assert (out / "predictions.jsonl").read_text() == "mine"


def test_a_patch_that_the_user_edited_or_wrote_is_kept(tmp_path):
    notices = []
    copies = PatchCopies(tmp_path, [], notices.append)
    for name in ("edited", "dropped", "edited-and-dropped", "replaced"):
        copies.write(f"{name}.diff", b"first")
    write_files(copies.path, {"edited.diff": "mine", "edited-and-dropped.diff": "mine", "by-hand.diff": "mine"})
    copies = PatchCopies(tmp_path, [], notices.append)
    for name in ("edited", "replaced"):
        copies.write(f"{name}.diff", b"second")
    copies.remove_all_but({"edited.diff", "replaced.diff"})
    assert contents(copies.path) == {
        **dict.fromkeys(["edited.diff", "replaced.diff"], "second"),
        **dict.fromkeys(["edited.diff.edited-1", "edited-and-dropped.diff", "by-hand.diff"], "mine"),
    }
    assert len(notices) == 1


def test_a_folder_that_is_in_use_or_the_users_own_is_refused(tmp_path):
    jobs = [{"repo": project(tmp_path / "app"), "task": "t", "plan": []}]
    with writing_to(tmp_path / "out", print), pytest.raises(InputError, match="Another batch"):
        run_batch(jobs, tmp_path / "out")
    (tmp_path / "results.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "results.csv", tmp_path / "app"):
        with pytest.raises(InputError, match="--out"):
            run_batch(jobs, out)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_a_format_1_batch_is_neither_stale_nor_redone(tmp_path, engine):
    out, notices = Path(shutil.copytree(FORMAT_1, tmp_path / "out")), []
    plans = {"mended": [FIX, DONE], "not mended": [sh("ls")]}
    listed = [{"id": id, "plan": plan} for id, plan in plans.items()]
    options = {"repo": "/srv/example/project", "task": "Fix it", "check": CHECK}
    jobs, journal = JobList(listed, options), BatchFolder(out).journal
    for one in jobs.listed:
        job = jobs.job(one)
        assert inputs_digest(job, inputs_of(job, BatchRules())) == journal.last(one.id).inputs
    test = "def test_state():\n    assert open('state.txt').read() == 'fixed\\n'\n"
    repo = broken_repo(tmp_path / "repo", **{"test_state.py": test})
    assert source_state(Source(str(repo)), Deadline()) == journal.last("mended").source

    # The source has to be somewhere else here, and its path is part of the digest.
    text, jobs = (out / "journal.jsonl").read_text(), JobList(listed, {**options, "repo": repo})
    for one in jobs.listed:
        job = jobs.job(one)
        text = text.replace(journal.last(one.id).inputs, inputs_digest(job, inputs_of(job, BatchRules())))
    (out / "journal.jsonl").write_text(text)
    assert [state for _, state in dry_run(jobs, out, BatchRules(), Observer(notice=notices.append))] == ["kept"] * 2
    result = run_batch(listed, out, **{**options, "repo": repo})
    assert (result.counts["passed"], result.counts["failed"], run_ids(out)) == (1, 1, run_ids(FORMAT_1))
    assert (contents(out / "patches"), notices) == (contents(FORMAT_1 / "patches"), [])
    assert shared_with_others(out) == []


def test_a_format_1_batch_loses_the_patch_of_a_job_that_left(tmp_path):
    with writing_to(Path(shutil.copytree(FORMAT_1, tmp_path / "out")), print) as folder:
        folder.write_results([], with_predictions=False)
    assert contents(tmp_path / "out/patches") == {}


@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({}, "864dc3481867ed3e"),
        ({"setup": "auto"}, "ec186d9f3c96e402"),
        ({"setup": "make deps", "build": "make", "ref": "v1", "include": ["dist/"]}, "85e8f45ed3fb3cf1"),
        ({"check": ["a", "b"], "protect": ["tests/"], "check_timeout": "5m"}, "6496012cede08b4d"),
        (
            {"model": "openai/m", "base_url": "http://127.0.0.1:1", "max_cost": 2, "extra_body": {"top_k": 1}},
            "97a0330b462109c0",
        ),
        (
            {"image": "node", "env": {"A": "b"}, "memory": "4g", "allow_host": ["example.invalid"], "max_turns": 40},
            "238c8b25b9068928",
        ),
        (
            {"image": "own:1", "repo_in_image": "/testbed", "ref": "a-1?", "user": "root", "writable_root": True},
            "0769776a87c827c2",
        ),
    ],
)
def test_digests_are_those_of_the_first_release(options, digest):
    job = make_job({"task": "t", "repo": "/srv/example/project", **options})
    assert inputs_digest(job, inputs_of(job, BatchRules()))[:16] == digest


def test_files_that_the_first_release_copied_and_are_withheld_make_no_job_stale(tmp_path):
    repo = write_files(project(tmp_path / "app"), {"prod.env": "KEY=k"})
    with_everything = source_state(Source(str(repo), personal=False), Deadline())
    write_files(repo, {".env": "KEY=k", ".env.example": "KEY="})  # That release copied neither.
    jobs, rules = JobList([{"repo": repo, "task": "t", "plan": []}], {}), BatchRules()
    job = jobs.job(jobs.listed[0])
    inputs = inputs_of(job, rules)
    last = Attempt(job="app", run="gone", inputs=inputs_digest(job, inputs), source=with_everything)

    def state():
        return Staleness(BatchFolder(tmp_path / "out"), rules, jobs, Deadline()).state(last, job, inputs)

    assert state() != "stale"
    write_files(repo, {"state": "edited"})
    assert state() == "stale"


@pytest.mark.parametrize(
    ("then", "now", "stale"), [(25, 25, False), (25, 100, False), (100, 100, False), (25, 7, True)]
)
def test_the_new_default_of_max_turns_makes_no_job_of_the_first_release_stale(tmp_path, then, now, stale):
    jobs, rules = (
        JobList([{"repo": project(tmp_path / "app"), "task": "t", "plan": [], "max_turns": now}], {}),
        BatchRules(),
    )
    job = jobs.job(jobs.listed[0])
    inputs = inputs_of(job, rules)
    stored = inputs_digest(job.model_copy(update={"max_turns": then}), inputs, as_first_release=True)
    staleness = Staleness(BatchFolder(tmp_path / "out"), rules, jobs, Deadline())
    assert (staleness.state(Attempt(job="app", run="gone", inputs=stored), job, inputs) == "stale") == stale

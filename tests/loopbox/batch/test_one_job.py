"""Working on a batch: one job at a time, what makes a job stale, why jobs fail, and rows that give a patch."""

import json

import pytest

from loopbox.report.causes import causes_of
from loopbox.report.results import read_results
from tests.loopbox.batch.fleet import CHECK, endings, project, results, run_ids, write_jobs
from tests.loopbox.ops.stored import stored_batch
from tests.loopbox.report.records import cli, ok
from tests.support.repos import git, write_files

PATCH = "--- a/state\n+++ b/state\n@@ -1 +1 @@\n-broken\n+{}\n"


@pytest.fixture(autouse=True)
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return project(tmp_path / "app")


def states(*command):
    return {row["job"]: row["state"] for row in json.loads(ok(*command, "--dry-run", "--json"))}


def causes(out):
    return [(cause.what, cause.jobs, cause.job) for cause in causes_of(read_results(out))]


def test_only_the_named_jobs_run_and_only_a_real_change_makes_them_stale(tmp_path, image):
    tools, out = write_files(tmp_path / "tools", {"a/fix": "echo fixed > state", "b/other": ""}), tmp_path / "out"
    jobs = [{"id": "good", "generate": "sh /opt/tools/a/fix"}, {"id": "fmt", "generate": "echo x > state; exit 1"}]
    file = write_jobs(tools / "jobs.jsonl", *jobs)
    batch = ("batch", file, "--task", "t", "--repo", "app", "--mount", "tools:/opt/tools")
    assert states(*batch, "--only", "fmt") == {"fmt": "new"}
    batch += ("--out", out)
    assert (cli(*batch, "--only", "fnt").returncode, out.exists()) == (2, False)
    assert cli(*batch, "--only", "fmt").returncode == 1
    assert endings(out) == {"fmt": ("unchecked", "tool_error")}
    assert causes(out) == [("The --generate command failed", 1, "fmt")]
    before = run_ids(out)
    assert cli(*batch, "--only", "good").returncode == 0
    assert run_ids(out)["fmt"] == before["fmt"]
    assert states(*batch, "--only", "good") == {"good": "retry"}

    for raised in (("--max-seconds", "9999", "--memory", "64g"), ("--generate-ok", "0,1", "--accept", "old-failures")):
        assert states(*batch, *raised) == {"good": "kept", "fmt": "stale"}
    assert states(*batch, "--accept", "old-failures,new-dependencies")["good"] == "stale"
    for other in (("--max-seconds", "9"), ("--max-seconds", "9999", "--max-turns", "2"), ("--generate-ok", "1")):
        assert states(*batch, *other)["good"] == "stale"

    write_jobs(file, *jobs, {"id": "more", "generate": "true"})
    write_files(tools, {"__pycache__/fix.pyc": ""})
    assert states(*batch) == {"good": "kept", "fmt": "kept", "more": "new"}
    fix, moved = tools / "a/fix", tools / "b/fix"
    for change, undo in [
        (lambda: fix.write_text("true"), lambda: fix.write_text("echo fixed > state")),
        (lambda: fix.chmod(0o755), lambda: fix.chmod(0o644)),
        (lambda: fix.rename(moved), lambda: moved.rename(fix)),
    ]:
        change()
        assert states(*batch)["good"] == "stale"
        undo()
        assert states(*batch)["good"] == "kept"


@pytest.mark.parametrize("row", [{"mount": "../app:/opt/app"}, {"patch": "../fix.diff"}, {"patch": "link.diff"}])
def test_a_file_needs_trust_to_mount_or_to_read_a_patch_outside_its_folder(tmp_path, row):
    write_files(tmp_path, {"fix.diff": PATCH, "theirs/empty": ""})
    (tmp_path / "theirs/link.diff").symlink_to("../fix.diff")
    file = write_jobs(tmp_path / "theirs/jobs.jsonl", row)
    command = ("batch", file, "--repo", "app", "--task", "t", "--check", "true", "--dry-run")
    refused = cli(*command)
    assert (refused.returncode, "--trust" in refused.stderr, cli(*command, "--trust").returncode) == (2, True, 0)


@pytest.mark.parametrize(
    "row",
    [
        {"patch": "gone.diff"},
        {"patch": "app"},
        {"patch": True},
        {"patch": ["fix.diff"]},
        {"patch": "fix.diff", "from": "main"},
        {"patch": "fix.diff", "check": []},
        {"from": "gone"},
        {"from": 1.1},
        {"from": "a\0"},
    ],
    ids=str,
)
def test_a_row_that_cannot_be_verified_is_refused_with_its_line(tmp_path, row):
    write_files(tmp_path, {"fix.diff": PATCH})
    file = write_jobs(tmp_path / "jobs.jsonl", {"id": "fine", "patch": "fix.diff", "from": ""}, row)
    done = cli("batch", file, "--repo", "app", "--check", "true", "--dry-run")
    assert (done.returncode, "line 1" in done.stderr, "line 2" in done.stderr) == (2, False, True)


def test_rows_verify_patches_and_branches_without_a_model(tmp_path, app, image):
    git(app, "checkout", "-qb", "fix")
    git(write_files(app, {"state": "fixed\n"}), "commit", "-qam", "Fix")
    git(app, "checkout", "-q", "main")
    table = "repo,patch,from\napp,bad.diff,\napp,junk.diff,\napp,,fix\n"
    write_files(tmp_path, {"bad.diff": PATCH.format("wrong"), "junk.diff": "words\n", "jobs.csv": table})
    batch, out = ("batch", "jobs.csv", "--check", CHECK, "--out", "out", "--escalate", "has/no-key"), tmp_path / "out"
    assert cli(*batch).returncode == 3
    outcomes = {job: (row["outcome"], row["attempts"]) for job, row in results(out).items()}
    assert outcomes == {"app-bad": ("failed", 1), "app-junk": ("error", 1), "app-fix": ("passed", 1)}
    assert causes(out) == [("The checks fail", 1, "app-bad"), ("The job could not start", 1, "app-junk")]
    assert states(*batch) == {"app-bad": "kept", "app-junk": "again", "app-fix": "kept"}
    write_files(tmp_path, {"bad.diff": PATCH.format("fixed")})
    git(app, "branch", "-f", "fix", "main")
    assert states(*batch) == {"app-bad": "stale", "app-junk": "again", "app-fix": "stale"}


@pytest.mark.slow
def test_a_codemods_failures_are_grouped_by_cause(tmp_path, image):
    commands = {"idle": "true", "typo": "no-such", "typo2": "nor-this", "wrong": "echo x > state"}
    gone = [{"id": name, "repo": f"file://{tmp_path}/{name}", "generate": "true"} for name in ("gone", "lost")]
    file = write_jobs(tmp_path / "jobs.jsonl", *({"id": job, "generate": cmd} for job, cmd in commands.items()), *gone)
    done = cli("batch", file, "--repo", "app", "--task", "t", "--check", CHECK, "--out", "out")
    assert causes(tmp_path / "out") == [
        ("The --generate command failed", 2, "typo"),
        ("The job could not start", 2, "gone"),
        ("Nothing was changed, and the checks fail", 1, "idle"),
        ("The checks fail", 1, "wrong"),
    ]
    assert "loopbox show typo --batch out" in done.stdout
    assert [word in done.stdout for word in ("--retry-failed", "stopped", "--escalate")] == [True, False, False]


def test_advice_is_given_only_for_the_jobs_that_it_would_help(tmp_path, app):
    stored_batch(tmp_path / "out", {job: (app, {"state": b"x"}, {}) for job in ("old", "new", "old2")})
    rows = list(results(tmp_path / "out").values())
    for row in rows:
        row.update(verdict="failed", stopped_because="done")
        row["checks"].update(residual_failing=["pytest"], advice="Accept it." * row["job"].startswith("old"))
    write_jobs(tmp_path / "out/results.jsonl", *rows)
    assert causes(tmp_path / "out") == [("The checks fail", 2, "old"), ("The checks fail", 1, "new")]


def test_show_diff_and_report_take_a_jobs_name(tmp_path, app):
    runs = stored_batch(tmp_path / "out", {job: (app, {"state": job.encode()}, {}) for job in ("org/one", "two")})
    assert json.loads(ok("show", "org/one", "--batch", "out", "--json"))["id"] == runs["org/one"].path.name
    assert "state" in ok("diff", "two", "--batch", "out", "--stat")
    assert ok("report", "two", "--batch", "out").strip() == str(runs["two"].path / "report.html")
    assert ok("report", "--batch", "out").strip() == str(tmp_path / "out/report.html")
    for verb in ("show", "diff", "report"):
        near = cli(verb, "twoo", "--batch", "out")
        assert (near.returncode, "two?" in near.stderr) == (2, True)
        assert cli(verb, "--batch", "app").returncode == 2
    assert [cli(verb, "--batch", "out").returncode for verb in ("show", "diff")] == [2, 2]


def test_patches_without_checks_are_committed_only_when_allowed_and_whole(tmp_path, app):
    unchecked = {"verdict": None, "checks": ()}
    jobs = {"whole": unchecked, "half": {**unchecked, "stop": "max_turns"}, "bad": {"verdict": "failed"}}
    stored_batch(tmp_path / "out", {job: (app, {"state": b"new\n"}, how) for job, how in jobs.items()})
    command = ("apply", "--batch", "out", "--branch", "fix", "--yes", "--json")
    assert json.loads(ok(*command)) == []
    assert cli(*command, "--allow-unchecked").returncode == 1
    assert git(app, "branch", "--format=%(refname:short)").split() == ["fix-whole", "main"]
    assert cli("apply", "--allow-unchecked").returncode == 2

"""`publish --push-only`, to bare repositories."""

import json
import shutil

import pytest

from tests.support.cli import call, loopbox, write_plan
from tests.support.repos import fingerprint, git, make_repo, write_files
from tests.support.runs import CHECK, DONE, FIX, receipt_of, sh

pytestmark = pytest.mark.usefixtures("image")


class Project:
    """A remote, the user's clone, and a colleague's."""

    def __init__(self, folder, **files):
        self.folder, self.remote, self.clone = folder, folder / "remote.git", folder / "clone"
        self.other = make_repo(folder / "other", {"state.txt": "broken\n", **files})
        git(folder, "clone", "-q", "--bare", self.other, self.remote)
        git(folder, "clone", "-q", self.remote, self.clone)

    def run(self, *calls, check=CHECK, repo=None, status=0):
        plan = write_plan(self.folder / "plan.json", *(calls or [FIX]), DONE)
        flags = ["--repo", repo or self.clone, "--plan", plan, *(["--check", check] if check else [])]
        self.receipt = receipt_of("run", "Fix the state", *flags, status=status)
        return self

    def publish(self, *flags, status=0, branch="fix"):
        done = loopbox("publish", self.receipt["id"], "--branch", branch, "--push-only", "--yes", *flags)
        assert done.returncode == status, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    def colleague(self, files, branch="main"):
        git(self.other, "fetch", "-q", self.remote, branch)
        git(self.other, "checkout", "-q", "--detach", "FETCH_HEAD")
        git(write_files(self.other, files), "add", "-A")
        git(self.other, "commit", "-qm", "Theirs")
        git(self.other, "push", "-q", self.remote, f"HEAD:refs/heads/{branch}")

    def tip(self, branch="fix"):
        return git(self.remote, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}").strip()

    def changed(self):
        assert git(self.remote, "rev-parse", "fix^") == git(self.remote, "rev-parse", "main")
        return git(self.remote, "diff", "--name-only", "--no-renames", "main", "fix").split()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_twice_is_once_and_nothing_of_the_repository_runs(project, tmp_path, home):
    project.run()
    mark = tmp_path / "ran"
    for hook in ("pre-push", "pre-commit", "reference-transaction"):
        (project.clone / ".git/hooks" / hook).write_text(f"#!/bin/sh\ntouch {mark}\n")
        (project.clone / ".git/hooks" / hook).chmod(0o755)
    for key in ("core.fsmonitor", "remote.origin.receivepack", "remote.origin.uploadpack"):
        git(project.clone, "config", key, f"touch {mark}; false")
    before = fingerprint(project.clone)
    assert "dry run" in project.publish("--dry-run")
    unasked = loopbox("publish", "last", "--branch", "fix", "--push-only")
    assert (unasked.returncode, "--yes" in unasked.stdout, project.tip()) == (1, True, "")

    project.publish("-m", "Mend it\n\nAt last.")
    first = project.tip()
    assert (project.changed(), git(project.remote, "log", "-1", "--format=%s", "fix")) == (["state.txt"], "Mend it\n")
    assert "up to date" in project.publish()
    (home / "runs" / project.receipt["id"] / "published.jsonl").unlink()  # As if it was killed after the push.
    project.publish("-m", "Mend it\n\nAt last.")
    assert (project.tip(), mark.exists(), fingerprint(project.clone)) == (first, False, before)
    assert not list(home.glob("runs/*/publishing/runs/*")), "the same tree needs no second check"

    assert "never pushes" in project.publish(branch="main", status=1)
    assert "clashes" in project.publish(branch="main/fix", status=1)
    project.publish("--close")
    assert (project.tip(), project.tip("main")) == ("", git(project.clone, "rev-parse", "HEAD").strip())


def test_a_run_whose_folder_was_renamed_still_vouches_for_its_commit(project, tmp_path):
    folder = shutil.move(project.run().receipt["dir"], tmp_path / "kept")
    project.receipt["id"] = folder
    project.publish()
    assert "up to date" in project.publish()


def test_the_users_own_work_stays_at_home_and_the_rest_is_checked_again(project, home):
    git(write_files(project.clone, {"unpushed.txt": "mine"}), "add", "-A")
    git(project.clone, "commit", "-qm", "Mine")
    write_files(project.clone, {"uncommitted.txt": "mine"})
    assert "checking it again" in project.run().publish()
    assert project.changed() == ["state.txt"]
    assert "mine" not in git(project.remote, "cat-file", "--batch-all-objects", "--batch")
    assert len(list((home / "runs").iterdir())) == 1, "`last` is still the user's run"


@pytest.mark.parametrize("command", ["mv notes other", "cp notes copy", "echo more >>notes"])
def test_a_patch_that_would_carry_a_private_file_along_is_held_back(tmp_path, command):
    project = Project(tmp_path, other="public\n")
    write_files(project.clone, {"notes": "mine"})
    assert (
        "notes, which the remote does not have" in project.run(FIX, sh(command)).publish(status=1),
        project.tip(),
    ) == (True, "")


@pytest.mark.slow
def test_the_base_is_the_branch_that_the_run_began_on(project):
    git(project.clone, "switch", "-qc", "dev")
    git(project.clone, "push", "-q", "origin", "dev")
    project.run().colleague({"new.txt": "new"}, "dev")
    git(project.clone, "switch", "-q", "main")
    assert "fix -> dev" in project.publish("--dry-run")


@pytest.mark.slow
def test_jobs_that_share_a_remote_get_a_branch_each(project, tmp_path):
    git(project.clone, "worktree", "add", "-q", tmp_path / "second")
    (listed := tmp_path / "repos.txt").write_text("clone\nsecond\n")
    flags = ["--task", "Fix", "--check", CHECK, "--generate", "echo fixed >state.txt", "--out", out := tmp_path / "out"]
    assert loopbox("batch", listed, *flags).returncode == 0
    for _ in range(2):
        rows = receipt_of("publish", "--batch", out, "--branch", "fix", "--push-only", "--yes", status=0)
        assert [(row["branch"], row["commit"]) for row in rows] == [
            (b, project.tip(b)) for b in ("fix-clone", "fix-second")
        ]


def test_a_file_that_the_pipeline_includes_is_held_back(tmp_path):
    project = Project(tmp_path, **{".gitlab-ci.yml": "include: build/steps.yml\n", "build/steps.yml": "a: b\n"})
    said = project.run(FIX, sh("echo c: d | tee build/steps.yml data.yml")).publish(status=1)
    assert "CI or hooks (build/steps.yml)" in said


def test_a_patch_that_passes_only_with_the_users_own_work_is_not_pushed(project):
    write_files(project.clone, {"uncommitted.txt": "mine"})
    said = project.run(check=f"{CHECK} && test -e uncommitted.txt").publish(status=1)
    assert ("as it is now, it fails" in said, project.tip()) == (True, "")


@pytest.mark.slow
def test_a_moved_base_is_merged_checked_and_at_a_conflict_repaired(project):
    project.run(check=f"{CHECK} && ! test -e veto").publish()
    project.colleague({"new.txt": "new"})
    assert "checking it again" in project.publish()
    assert project.changed() == ["state.txt"]

    good = project.tip()
    project.colleague({"state.txt": "broken in another way\n"})
    assert "conflicts with main in state.txt" in project.publish(status=1)
    assert project.tip() == good
    project.publish("--repair")
    repaired = project.tip()
    assert (project.changed(), git(project.remote, "show", "fix:state.txt")) == (["state.txt"], "fixed\n")
    assert "up to date" in project.publish()

    project.colleague({"veto": ""})
    assert "it fails" in project.publish(status=1)
    assert project.tip() == repaired


def test_somebody_elses_commit_is_neither_overwritten_nor_deleted(project):
    project.run().publish()
    project.colleague({"review.txt": "better"}, "fix")
    theirs = project.tip()
    assert "did not make" in project.publish(status=1)
    assert "stays" in project.publish("--close")
    assert project.tip() == theirs

    project.publish(branch="again")
    git(project.clone, "pull", "-q", "origin", "again")
    message = git(project.clone, "log", "-1", "--format=%B").replace("Fix the state", "Better words")
    git(project.clone, "-c", "user.email=loopbox@localhost", "commit", "-q", "--amend", "-m", message)
    git(project.clone, "push", "-qf", "origin", "HEAD:again")
    assert "did not make" in project.publish(branch="again", status=1)


@pytest.mark.slow
def test_a_newer_run_takes_over_the_branch(project):
    project.run().publish()
    first = project.receipt["id"]
    project.run(FIX, sh("echo more >more.txt; chmod +x more.txt; ln -s more.txt link")).publish()
    assert "Another run" in loopbox("publish", first, "--close", "--yes").stdout
    assert project.changed() == ["link", "more.txt", "state.txt"]
    assert [row.split()[0] for row in git(project.remote, "ls-tree", "fix").splitlines()] == [
        "120000",
        "100755",
        "100644",
    ]


@pytest.mark.slow
def test_a_run_on_a_folder_of_the_repository_lands_in_that_folder(tmp_path):
    project = Project(tmp_path, **{"app/state.txt": "broken\n"})
    project.run(repo=project.clone / "app").publish()
    assert project.changed() == ["app/state.txt"]
    project.colleague({"app/new.txt": "new"})
    assert "checking it again" in project.publish()
    assert project.changed() == ["app/state.txt"]


def test_what_is_unchecked_failed_or_changes_ci_is_held_back(project):
    assert "Only a patch that passed" in project.run(sh("echo no >state.txt"), status=1).publish(status=1)
    project.run(call("write_file", path=".github/workflows/ci.yml", content="on: push\n"), check=None)
    assert "--allow-unchecked" in project.publish(status=1)
    assert "secrets" in project.publish("--allow-unchecked", "--allow", "ci.yml", status=1)
    assert project.tip() == ""
    project.publish("--allow-unchecked", "--allow", ".github/workflows/ci.yml")
    assert project.changed() == [".github/workflows/ci.yml"]


@pytest.mark.slow
def test_a_job_that_cannot_go_gets_one_line_and_the_others_go_on(tmp_path):
    fine, guarded, gone = projects = [Project(tmp_path / name) for name in ("fine", "guarded", "gone")]
    jobs = [{"id": one.folder.name, "repo": one.remote.as_uri()} for one in projects]
    (listed := tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))
    plan, out = write_plan(tmp_path / "plan.json", FIX, DONE), tmp_path / "out"
    made = loopbox("batch", listed, "--task", "Fix", "--check", CHECK, "--plan", plan, "--out", out)
    assert made.returncode == 0, made.stderr
    (hook := guarded.remote / "hooks/pre-receive").write_text("#!/bin/sh\necho protected branch >&2; exit 1\n")
    hook.chmod(0o755)
    shutil.move(gone.remote, tmp_path / "away")

    words = ["publish", "--batch", out, "--branch", "fix", "--push-only", "--yes"]
    problems = {row["job"]: row["problem"] for row in receipt_of(*words, status=1)}
    assert (problems["fine"], "protected" in problems["guarded"], "gone" in problems["gone"]) == (None, True, True)
    assert (fine.changed(), guarded.tip()) == (["state.txt"], "")

    hook.unlink()
    shutil.move(tmp_path / "away", gone.remote)
    assert [row["status"] for row in receipt_of(*words, status=0)] == ["pushed"] * 3
    assert "3 pushed" in loopbox("status", "--batch", out).stdout
    assert "pushed" in (out / "report.html").read_text()


@pytest.mark.slow
def test_a_repair_is_held_to_the_private_files_of_the_first_run(project):
    """Its agent is shown the first patch."""
    write_files(project.clone, {"notes": (line := "We buy the other company in March")})
    project.run(FIX, sh(f"echo {line} >news")).colleague({"state.txt": "broken in another way\n"})
    said = project.publish("--repair", status=1)
    assert ("goes back to the agent" in said, "text from notes" in said, project.tip()) == (True, True, "")

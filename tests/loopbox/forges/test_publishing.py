"""`publish`, `status` and `verify --pr` against the mocks, with real pushes."""

import base64
import json
import os
import shutil

import pytest

from loopbox.ops import gc
from loopbox.settings.remembered import place_for
from tests.loopbox.ops.stored import resumed, stored_batch, stored_run
from tests.loopbox.report.records import cli, edit_trace, ok
from tests.support.cli import loopbox
from tests.support.forge import Answer
from tests.support.repos import git

FIXED = {"state": b"fixed\n"}


class Batch:
    """One passed job for each name, in a checkout of `team/NAME`."""

    def __init__(self, mock, seed, folder, *names, **facts):
        self.out, self.repos = folder / "out", {name: mock.add(f"team/{name}", seed, **facts) for name in names}
        for name, repo in self.repos.items():
            git(shutil.copytree(seed, folder / name), "remote", "add", "origin", mock.clone_url(repo))
        self.runs = stored_batch(self.out, {name: (folder / name, FIXED, {}) for name in names})

    def publish(self, *flags, status=0):
        return self.ask("publish", "--branch", "fix", "--yes", *flags, status=status)

    def ask(self, *command, status=0):
        self.done = done = cli(*command, "--batch", self.out, "--json")
        assert done.returncode == status, done.stdout + done.stderr
        return {row["job"]: row for row in json.loads(done.stdout)}


def test_a_pull_request_from_its_opening_to_its_withdrawal(mock, seed, tmp_path):
    batch = Batch(mock, seed, tmp_path, "app", private=True)
    repo, flags = batch.repos["app"], ("--draft", "--label", "chore", "--reviewer", "@ann")
    row = batch.publish(*flags)["app"]
    [pull] = repo.pulls
    assert (row["url"], row["commit"]) == (mock.page_of(repo, pull), pull.commit)
    assert (pull.draft, pull.labels, pull.reviewers, pull.base) == (True, ["chore"], ["ann"], "main")
    assert batch.runs["app"].path.name in pull.body

    writes = mock.writes()
    assert (batch.publish(*flags)["app"], mock.writes(), pull.commit) == (row, writes, row["commit"])

    resumed(batch.runs["app"], {**FIXED, "newer": b"yes\n"})
    batch.publish(*flags)
    assert (len(repo.pulls), pull.draft, "`newer`" in pull.body) == (1, True, True)
    assert git(mock.git_dir(repo), "show", f"{mock.head_ref.format(1)}:newer") == "yes\n"

    assert batch.publish("--close")["app"]["state"] == pull.state == "closed"
    assert "fix" not in mock.branches(repo)


@pytest.mark.slow
def test_each_job_is_accounted_for_though_it_has_no_patch_or_its_reviewer_is_refused(mock, seed, tmp_path):
    batch = Batch(mock, seed, tmp_path, "app", "idle")
    resumed(batch.runs["idle"], {"state": (seed / "state").read_bytes()})
    [row] = batch.publish("--reviewer", "nobody", status=1).values()
    assert row["url"] in batch.done.stderr
    assert "no patch that passed: idle." in batch.done.stderr


def test_what_a_person_closed_is_not_opened_again_even_without_the_record(mock, seed, tmp_path):
    batch = Batch(mock, seed, tmp_path, "app")
    commit = batch.publish()["app"]["commit"]
    repo, writes = batch.repos["app"], mock.writes()
    repo.pulls[0].state = "closed"
    resumed(batch.runs["app"], {**FIXED, "newer": b"yes\n"})
    for _ in range(2):
        assert batch.publish()["app"]["state"] == "closed"
        (batch.out / "published.jsonl").unlink()
    assert (mock.writes(), mock.branches(repo)["fix"]) == (writes, commit)


def test_a_pull_request_whose_answer_is_lost_is_found(mock, seed, tmp_path):
    batch = Batch(mock, seed, tmp_path, "app")
    mock.answer_once("POST", "/(pulls|merge_requests)$", None)
    assert batch.publish("--label", "chore")["app"]["number"] == 1
    assert [pull.labels for pull in batch.repos["app"].pulls] == [["chore"]]


@pytest.mark.parametrize("taken", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_where_the_token_may_not_push_a_fork_gets_the_branch(mock, seed, tmp_path, taken):
    if taken:
        mock.add("me/app", seed)
    batch = Batch(mock, seed, tmp_path, "app", may_push=False)
    assert batch.publish("--label", "chore")["app"]["problem"] is None
    assert ("an outsider may not" in batch.done.stderr, batch.repos["app"].pulls[0].labels) == (True, [])
    resumed(batch.runs["app"], {**FIXED, "newer": b"yes\n"})
    commit, repo = batch.publish()["app"]["commit"], batch.repos["app"]
    [pull] = repo.pulls
    assert (pull.source.owner, pull.source.parent, pull.commit) == ("me", repo, commit)
    assert "fix" not in mock.branches(repo)
    batch.publish("--close")
    assert (pull.state, "fix" in mock.branches(pull.source)) == ("closed", False)


@pytest.mark.slow
def test_status(mock, seed, tmp_path):
    names = ("open", "merged", "closed", "conflicting", "failing")
    batch = Batch(mock, seed, tmp_path, *names)
    batch.publish()
    pulls = {name: repo.pulls[0] for name, repo in batch.repos.items()}
    pulls["merged"].state, pulls["closed"].state = "merged", "closed"
    pulls["open"].ci, pulls["failing"].ci = "passed", "failed"
    (tmp_path / "conflicting/state").write_text("otherwise\n")
    git(tmp_path / "conflicting", "commit", "-qam", "Change it")
    git(tmp_path / "conflicting", "push", "-q", str(mock.git_dir(batch.repos["conflicting"])), "main")
    assert {job: row["status"] for job, row in batch.ask("status").items()} == {name: name for name in names}

    mock.repos.remove(batch.repos["failing"])
    rows = batch.ask("status", status=3)
    assert [(job, row["status"]) for job, row in rows.items() if row["problem"]] == [("failing", "failing")]


def test_no_token_a_protected_branch_and_a_lost_repository_each_give_one_line(mock, seed, tmp_path, monkeypatch):
    def line_of(job):
        [line] = [line for line in batch.done.stderr.splitlines() if line.startswith(job) and ": " in line]
        return line

    batch = Batch(mock, seed, tmp_path, "gone", "guarded")
    [variable] = [name for name in mock.env if name.endswith("TOKEN")]
    with monkeypatch.context() as without:
        without.delenv(variable)
        batch.publish(status=1)
    assert (variable in line_of("gone, guarded"), mock.requests) == (True, [])

    mock.repos.remove(batch.repos["gone"])
    mock.protect(batch.repos["guarded"])
    batch.publish(status=1)
    assert ("It is gone" in line_of("gone"), "protected" in line_of("guarded")) == (True, True)

    mock.repos.append(batch.repos["gone"])
    shutil.rmtree(mock.git_dir(batch.repos["guarded"]) / "hooks")
    assert [(row["state"], row["problem"]) for row in batch.publish().values()] == [("open", None)] * 2


@pytest.mark.parametrize("mock", ["github"], indirect=True)
def test_gc_keeps_a_run_while_its_pull_request_is_open(mock, seed, tmp_path):
    repo = mock.add("team/app", seed)
    git(shutil.copytree(seed, tmp_path / "app"), "remote", "add", "origin", mock.clone_url(repo))
    run = stored_run(tmp_path / "app", FIXED, verdict=None, checks=())
    ok("publish", run.path, "--branch", "fix", "--allow-unchecked", "--yes")
    assert gc.on_disk(0).unapplied == [run.path.name]
    repo.pulls[0].state = "merged"
    ok("status", run.path)
    assert gc.on_disk(0).unapplied == []


@pytest.mark.parametrize("mock", ["github"], indirect=True)
def test_a_summary_that_quotes_a_private_file_is_held_back(mock, seed, tmp_path):
    git(shutil.copytree(seed, tmp_path / "app"), "remote", "add", "origin", mock.clone_url(mock.add("team/app", seed)))
    (tmp_path / "app/notes").write_text(line := "We buy the other company in March")
    run = stored_run(tmp_path / "app", FIXED)
    edit_trace(run.path, "stopped", lambda event: event["stop"].update(text=f'Your notes say "{line}".'))
    statuses = [
        cli("publish", run.path, "--branch", "fix", "--dry-run", *more).returncode for more in ([], ["--push-only"])
    ]
    assert statuses == [1, 0]


def test_git_takes_no_token_along_a_redirect(mock, seed, tmp_path):
    batch = Batch(mock, seed, tmp_path, "app")
    with type(mock)(tmp_path / "other") as other:
        onward = f"{other.clone_url(other.add('team/app', seed, private=True))}/info/refs?service=git-upload-pack"
        for _ in range(3):
            mock.answer_once("GET", "/info/refs", Answer(302, b"", {"Location": onward}))
        batch.publish(status=1)
    assert {request.headers.get("authorization") for request in other.requests} == {None}


@pytest.fixture
def leaks(mock, tmp_path, home, monkeypatch):
    """Gives the places that have the token: files, what git was given to run or to save, and URLs."""
    (programs := tmp_path / "bin").mkdir()
    (programs / "git").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/commands\nexec {shutil.which("git")} "$@"\n')
    (programs / "git").chmod(0o755)
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file {tmp_path}/saved\n")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))

    def find(*shown):
        logins = (f"{user}:{mock.token}".encode() for user in ("oauth2", "x-access-token"))
        forms = [mock.token.encode(), *map(base64.b64encode, logins)]
        places = {path: path.read_bytes() for top in (tmp_path, home) for path in top.rglob("*") if path.is_file()}
        places |= {"shown": "".join(shown).encode()}
        places |= {"sent": b"".join(f"{one.path}?{one.query}".encode() + one.body for one in mock.requests)}
        assert mock.url.encode() in places[tmp_path / "commands"]
        return [place for place, data in places.items() if any(form in data for form in forms)]

    return find


def test_the_token_is_in_no_file_command_line_or_output(mock, seed, tmp_path, monkeypatch, leaks):
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path / "cache"))
    batch = Batch(mock, seed, tmp_path, "app", "guarded", private=True)
    mock.protect(batch.repos["guarded"])
    assert batch.publish(status=1)["app"]["state"] == "open"
    assert leaks(batch.done.stdout, batch.done.stderr) == []


@pytest.mark.slow
def test_verify_keeps_one_comment_on_a_pull_request_from_a_fork(mock, seed, tmp_path, image, leaks):
    repo = mock.add("team/app", seed, private=True)
    pull = mock.open(repo, mock.add("ann/app", seed, parent=repo), "theirs", "main", "Mend it", "")
    mock.comment(pull, "ann", "<!-- loopbox verify --> Not loopbox's.")
    shown, bodies = [], []
    for check, status in (("grep -qx fixed state", 0), ("env; grep -qx other state", 1)):
        done = loopbox("verify", "--pr", mock.page_of(repo, pull), "--comment", "--check", check)
        assert done.returncode == status, done.stdout + done.stderr
        assert [one.author for one in pull.comments] == ["ann", "me"]
        shown += [done.stdout, done.stderr]
        bodies.append(pull.comments[1].body)
    assert (bodies[0] != bodies[1], pull.commit[:12] in bodies[1], "PATH=" in bodies[1]) == (True, True, True)
    assert leaks(*shown) == []


@pytest.mark.slow
def test_a_pull_request_is_judged_by_what_is_remembered_of_its_clone_alone(mock, seed, tmp_path, image):
    repo, clone = mock.add("team/app", seed), shutil.copytree(seed, tmp_path / "clone")
    page = mock.page_of(repo, mock.open(repo, repo, "theirs", "main", "Mend it", ""))
    remembered = place_for(str(clone))
    remembered.parent.mkdir(parents=True, exist_ok=True)
    remembered.write_text('check = ["grep -qx fixed state"]\n')
    git(clone, "remote", "add", "origin", mock.clone_url(mock.add("team/other", seed)))
    assert "nothing to verify" in loopbox("verify", "--pr", page, cwd=clone).stderr
    git(clone, "remote", "add", "upstream", mock.clone_url(repo))
    done = loopbox("verify", "--pr", page, cwd=clone)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_private_pull_request_with_no_token_names_the_variable_to_set(mock, seed, monkeypatch):
    repo = mock.add("team/app", seed, private=True)
    page = mock.page_of(repo, mock.open(repo, repo, "theirs", "main", "Mend it", ""))
    for name in mock.env:
        if name.endswith("TOKEN"):
            monkeypatch.delenv(name)
    assert "_TOKEN" in cli("verify", "--pr", page, "--check", "true").stderr

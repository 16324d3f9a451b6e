"""`loopbox apply --dry-run` and `--undo`, and what `ls` and `diff --stat` say of it."""

import json
import shutil

import pytest

from loopbox.ops.gc import on_disk
from loopbox.record.applied import applies_of
from loopbox.record.published import PUBLISHED, Publication
from tests.loopbox.ops.stored import resumed, stored_batch, stored_run
from tests.loopbox.report.records import cli, ok
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.trees import Link, Program, files_in, numbered, plant

EDITS = {"a": numbered(n2="new"), "private": None, "b": Program(b"b\n"), "new/deep": b"\0", "link": Link("b")}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", {"a": numbered(), "b": b"b\n"})
    (plant(repo, {"private": b"the only copy\n", "link": Link("a")}) / "private").chmod(0o600)
    monkeypatch.chdir(repo)
    return repo


def applied():
    return [line.split()[6] for line in ok("ls").splitlines()[1:]]


def test_a_dry_run_says_what_would_happen_and_changes_nothing(repo, home, tmp_path):
    stored_run(repo, EDITS)
    stored_batch(tmp_path / "out", {"job": (make_repo(tmp_path / "other", {}), {"b": b""}, {})})
    before = fingerprint(home), fingerprint(tmp_path)
    listed = ["  M a", "  M b", "  M link  (no copy in git)", "  A new/deep", "  D private  (no copy in git)"]
    assert ok("apply", "--dry-run").splitlines()[1:] == listed
    assert "other" in ok("apply", "--dry-run", "--yes", "--branch", "fix", "--batch", tmp_path / "out")
    assert "Would commit" in ok("apply", "--dry-run", "--branch", "fix", *(tmp_path / "out/runs").iterdir())
    assert (fingerprint(home), fingerprint(tmp_path)) == before
    plant(repo, {"a": numbered(n2="mine")})
    assert cli("apply", "--dry-run").returncode == 1


def test_undo_gives_back_every_byte_and_mode_without_the_run(repo):
    before, run = fingerprint(repo), stored_run(repo, EDITS)
    ok("apply")
    after = fingerprint(repo)
    shutil.rmtree(run.path)
    assert "  A private" in ok("apply", "--undo", "--dry-run")
    assert fingerprint(repo) == after
    ok("apply", "--undo")
    assert fingerprint(repo) == before
    assert cli("apply", "--undo").returncode == 2


def test_undo_gives_back_permissions_that_the_umask_would_not(repo):
    modes = {"a": 0o666, "b": 0o744}
    for name, bits in modes.items():
        (repo / name).chmod(bits)
    stored_run(repo, {"a": None, "b": b"no program\n"})
    ok("apply")
    assert (repo / "b").stat().st_mode & 0o777 == 0o644
    ok("apply", "--undo")
    assert {name: (repo / name).stat().st_mode & 0o777 for name in modes} == modes


@pytest.mark.parametrize(
    "later",
    [
        {"a": numbered(n2="new", n19="mine")},
        {"a": None},
        {"private": b"anew"},
        {"private/inner": b""},
        {"new/deep": b""},
    ],
)
def test_undo_refuses_to_overwrite_a_later_edit(repo, later):
    stored_run(repo, EDITS)
    ok("apply")
    edited = fingerprint(plant(repo, later))
    assert (cli("apply", "--undo").returncode, fingerprint(repo)) == (1, edited)


def test_applies_are_undone_last_first_and_can_be_made_again(repo, tmp_path):
    states, run = [files_in(repo)], stored_run(repo, {"a": numbered(n2="one")})
    for step in (lambda: None, lambda: resumed(run, {"a": numbered(n2="two")}), lambda: stored_run(repo, {"b": None})):
        step()
        ok("apply")
        states.append(files_in(repo))
    elsewhere = make_repo(tmp_path / "other", {})
    ok("apply", stored_run(elsewhere, {"x": b""}).path)
    for state, standing in zip(states[2::-1], ["yes", "earlier", "undone"], strict=True):
        ok("apply", "--undo")
        assert (files_in(repo), applied()) == (state, ["undone", standing])
    assert (cli("apply", "--undo").returncode, files_in(elsewhere)) == (2, {"x": b""})
    ok("apply", run.path)
    assert files_in(repo) == states[2]


def test_undo_of_what_the_user_took_out_goes_no_further(repo):
    for edits in ({"b": b"first\n"}, {"a": b"second\n"}):
        ok("apply", stored_run(repo, edits).path)
    git(repo, "checkout", "a")
    assert "Nothing is left" in ok("apply", "--undo")
    assert (repo / "b").read_bytes() == b"first\n"


def test_a_bare_undo_changes_no_other_checkout(repo, tmp_path):
    other = make_repo(tmp_path / "other", {})
    ok("apply", stored_run(other, {"x": b""}).path)
    assert (cli("apply", "--undo").returncode, files_in(other)) == (2, {"x": b""})


def test_undo_trusts_no_damaged_copy(repo):
    run = stored_run(repo, EDITS)
    ok("apply")
    after = fingerprint(repo)
    (applies_of(run.path.name)[0].before / "a").write_text("")
    assert (cli("apply", "--undo").returncode, fingerprint(repo)) == (2, after)


def test_undo_removes_a_branch_only_as_it_was_made(repo):
    stored_run(repo, {"b": b"new\n"})
    ok("apply", "--branch", "fix")
    assert applied() == ["branch"]
    git(repo, "switch", "-q", "fix")
    assert "checked out" in cli("apply", "--undo").stderr
    git(repo, "commit", "-qm", "Mine", "--allow-empty")
    git(repo, "switch", "-q", "main")
    assert "has moved" in cli("apply", "--undo").stderr
    git(repo, "branch", "-f", "fix", "fix~")
    ok("apply", "--undo")
    assert git(repo, "branch") == "* main\n"


def test_ls_lists_the_runs_of_the_repository_that_it_is_in(repo, tmp_path, monkeypatch):
    git(repo, "worktree", "add", "-q", tmp_path / "tree")
    places = (plant(repo / "sub", {"c": b""}), tmp_path / "tree", make_repo(tmp_path / "other", {}))
    inner, twin, other = (stored_run(place, {"x": b""}).path.name for place in places)
    ok("apply", inner)

    def listed(*flags):
        return {row["id"]: row["applied"] for row in json.loads(ok("ls", "--json", *flags))}

    assert (listed(), listed("-n", 1)) == ({inner: True, twin: False}, {twin: False})
    assert [line.split()[6:8] for line in ok("ls", "-a").splitlines()[1:]] == [
        ["no", "other"],
        ["no", "tree"],
        ["yes", "sub"],
    ]
    monkeypatch.chdir(tmp_path)
    assert listed().keys() == {inner, twin, other}


@pytest.mark.parametrize(
    ("state", "shown", "kept"),
    [
        ("unpublished", "no", True),
        *((state, state, state != "merged") for state in ("pushed", "open", "merged", "closed")),
    ],
)
def test_ls_and_gc_know_of_a_published_patch(repo, state, shown, kept):
    run = stored_run(repo, {"b": b"new\n"})
    digest = run.ledger().saved.patch
    record = Publication(job="job", name="fix", branch="fix", state=state, patch=digest)
    (run.path / PUBLISHED).write_text(record.model_dump_json() + "\n")
    [row] = json.loads(ok("ls", "--json"))
    assert (applied(), row["published"] or "no", bool(on_disk(0).unapplied)) == ([shown], shown, kept)
    resumed(run, {"b": b"newer\n"})
    assert (applied(), on_disk(0).unapplied) == (["no" if shown == "no" else "earlier"], [run.path.name])


def test_diff_stat(repo):
    stored_run(repo, {"a": numbered(n2="new"), "b": None, "moved": b"b\n", "long": b"x\n" * 400, "\x1b]bin": b"\0"})
    assert ok("diff", "--stat").splitlines() == [
        r" \x1b]bin |   0  (new, binary)",
        " a        |   2 +-",
        f" long     | 400 {'+' * 40} (new)",
        " moved    |   0  (renamed from b)",
        " 4 files changed, 401 insertions(+), 1 deletion(-)",
    ]

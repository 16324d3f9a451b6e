import os
import shutil

import pytest

from loopbox.base.errors import InputError, SandboxError
from loopbox.workspaces.patch.apply import AlreadyApplied, Conflict, apply_patch, commit_patch
from tests.support.repos import fingerprint, git, make_repo
from tests.support.users import not_root
from tests.workspaces.trees import Link, Program, files_in, numbered, patch_of, plant

BEFORE = {"a": numbered(), "d/b": b"b\n", "old/c": b"c\n"}
EDITS = {"a": numbered(n6="fix"), "d/b": Program(b"B\n"), "old/c": None, 'new/é "x"': b"\0"}
AFTER = {path: value for path, value in (BEFORE | EDITS).items() if value is not None}


@pytest.fixture
def patch_for(fresh, record, checkout):
    def patch_for(before, edits):
        baseline = record(plant(fresh(), before))
        return patch_of(baseline, plant(checkout(baseline), edits)).data

    return patch_for


@pytest.fixture
def data(patch_for):
    return patch_for(BEFORE, EDITS)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return make_repo(tmp_path / "repo", BEFORE)


def test_only_the_files_change(repo, data):
    (repo / "a").chmod(0o600)
    (repo / "d/b").chmod(0o660)
    before, history = fingerprint(repo), fingerprint(repo / ".git")
    apply_patch(data, repo, check_only=True)
    apply_patch(b"", repo)
    assert fingerprint(repo) == before
    apply_patch(data, repo)
    assert files_in(repo) == AFTER
    assert sorted(os.listdir(repo)) == [".git", "a", "d", "new"]
    assert [(repo / name).stat().st_mode & 0o777 for name in ("a", "d/b")] == [0o600, 0o770]
    assert fingerprint(repo / ".git") == history


def test_later_edits_elsewhere_in_a_file_stay(repo, data):
    apply_patch(data, plant(repo, {"a": b"first\n" + numbered(n20="mine")}))
    assert (repo / "a").read_bytes() == b"first\n" + numbered(n6="fix", n20="mine")
    with pytest.raises(AlreadyApplied):
        apply_patch(data, repo)


def test_a_patch_that_could_fit_twice_is_applied_once(tmp_path, patch_for):
    before = {"a": b"top\n" + b"x\n" * 9}
    data, folder = patch_for(before, {"a": b"top\n" + b"x\n" * 10}), plant(tmp_path / "plain", before)
    apply_patch(data, folder)
    with pytest.raises(AlreadyApplied, match="already applied"):
        apply_patch(data, folder)


@pytest.mark.parametrize(
    ("mine", "paths"),
    [
        ({"a": numbered(n6="mine"), "old/c": b"mine\n"}, ("a", "old/c")),
        ({"d/b": None}, ("d/b",)),
        ({'new/é "x"': b"mine"}, ('new/é "x"',)),
        ({'new/é "x"/mine': b"mine"}, ('new/é "x"',)),
        ({"new": b"mine"}, ('new/é "x"',)),
        ({"new": Link("d")}, ('new/é "x"',)),
    ],
)
def test_a_conflict_is_named_and_changes_nothing(repo, data, mine, paths):
    before = fingerprint(plant(repo, mine))
    with pytest.raises(Conflict, match=paths[0]) as conflict:
        apply_patch(data, repo)
    assert (conflict.value.paths, conflict.value.exit_status) == (paths, 1)
    assert fingerprint(repo) == before


def test_a_failure_half_way_is_undone(patch_for):
    data = patch_for({"a": b"1", "z/kept": b""}, {"a": b"2", "new/b": b"", "z/new": b""})
    with not_root() as folder:
        (plant(folder, {"a": b"1", "z/kept": b""}) / "z").chmod(0o555)
        before = fingerprint(folder)
        with pytest.raises(SandboxError, match="Permission denied"):
            apply_patch(data, folder)
        assert fingerprint(folder) == before


def test_line_ends_follow_the_checkout(repo, patch_for):
    plant(repo, {"a": numbered().replace(b"\n", b"\r\n")})
    apply_patch(patch_for(BEFORE, {"a": EDITS["a"]}), repo)
    assert (repo / "a").read_bytes() == EDITS["a"].replace(b"\n", b"\r\n")


def test_a_subfolder(tmp_path, data):
    repo = make_repo(tmp_path / "repo", {"a": b"top", **{f"pkg/{path}": value for path, value in BEFORE.items()}})
    commit_patch(data, repo / "pkg", "fix", "Fix")
    apply_patch(data, repo / "pkg")
    assert files_in(repo / "pkg") == AFTER
    git(repo, "add", "-A")
    assert git(repo, "diff", "--cached", "fix") == ""


def test_a_branch_leaves_the_checkout_alone_and_runs_no_program(repo, data, trap, record):
    plant(repo, {"a": numbered(n20="mine"), "staged": b""})
    git(repo, "add", "staged")
    plant(repo, {".gitattributes": b"* filter=x\n"})
    for key, value in (
        ("core.fsmonitor", trap),
        ("filter.x.clean", trap),
        ("gpg.program", trap),
        ("commit.gpgSign", 1),
    ):
        git(repo, "config", key, str(value))
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        shutil.copy(trap, plant(repo / ".git/hooks", {}) / hook)
    before = files_in(repo), (repo / ".git/index").read_bytes(), git(repo, "rev-parse", "HEAD")

    commit = commit_patch(data, repo, "loopbox/fix", "Fix é\n\ndata 3\n")

    assert (files_in(repo), (repo / ".git/index").read_bytes(), git(repo, "rev-parse", "HEAD")) == before
    shown = git(repo, "log", "-1", "--format=%H %an %B%P", "loopbox/fix")
    assert shown == f"{commit} loopbox Fix é\n\ndata 3\n{before[2]}"
    assert record(repo, ref=commit).id == record(plant(repo.with_name("after"), AFTER)).id


def test_a_branch_takes_the_users_name_and_a_base(repo, data):
    plant(repo.parent, {".gitconfig": b"[user]\nname = Configured\nemail = me@example.invalid\n"})
    base = git(repo, "rev-parse", "HEAD").strip()
    git(plant(repo, {"a": b"later"}), "commit", "-qam", "Later")
    with pytest.raises(Conflict, match="conflicts with a as committed in HEAD"):
        commit_patch(data, repo, "fix", "Fix")
    commit_patch(data, repo, "fix", "Fix", base=base)
    assert git(repo, "log", "-1", "--format=%an %cn %P", "fix") == f"Configured Configured {base}\n"


def test_uncommitted_edits_that_the_patch_builds_on_are_named(repo, patch_for):
    mine = {"a": numbered(n5="mine"), "untracked": b"1\n"}
    data = patch_for(BEFORE | mine, {"a": numbered(n5="mine", n6="fix"), "untracked": b"2\n", "d/b": b""})
    before, base = fingerprint(plant(repo, mine)), git(repo, "rev-parse", "HEAD").strip()
    with pytest.raises(Conflict, match="Uncommitted edits to a, untracked are in the way"):
        commit_patch(data, repo, "fix", "Fix", base=base)
    assert fingerprint(repo) == before
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Mine")
    commit_patch(data, repo, "fix", "Fix", base=base)
    assert git(repo, "log", "--format=%s", "fix") == "Fix\nMine\nStart\n"


def test_a_branch_in_a_repository_without_commits(tmp_path, patch_for):
    git(tmp_path, "init", "-q", "-b", "main", "unborn")
    commit_patch(patch_for({}, {"a": b"a"}), tmp_path / "unborn", "fix", "Fix")
    assert git(tmp_path / "unborn", "show", "fix:a") == "a"


def test_branches_that_cannot_be_made(repo, data, tmp_path):
    refs = git(repo, "show-ref")
    for branch, message in (
        ("main", "already exists"),
        ("a b", "not a valid"),
        ("-f", "not a valid"),
        ("main/x", "main"),
    ):
        with pytest.raises(InputError, match=message):
            commit_patch(data, repo, branch, "Fix")
    with pytest.raises(InputError, match="plain folder"):
        commit_patch(data, plant(tmp_path / "plain", BEFORE), "fix", "Fix")
    assert git(repo, "show-ref") == refs
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{refs[:40]},new")
    git(repo, "commit", "-qm", "Add a submodule")
    with pytest.raises(Conflict, match="in the submodule new"):
        commit_patch(data, repo, "fix", "Fix")

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.source import Source, diff_from
from loopbox.workspaces.source.branch import MergeConflict
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.trees import files_in, numbered, plant


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path / "cache"))
    files = {"pkg/code": numbered(), ".gitattributes": "code merge=mine\n"}
    return make_repo(tmp_path / 'a "repo"', files)


def diverge(repo, theirs, ours):
    git(repo, "branch", "fix")
    for branch, files in (("fix", theirs), ("main", ours)):
        git(repo, "switch", "-q", branch)
        git(plant(repo, files), "add", "-A")
        git(repo, "commit", "-qm", branch)


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize(
    "ours", [{"pkg/code": numbered(n8="y")}, {"pkg/code": None, "pkg/moved": numbered()}, {"other": b"both"}]
)
def test_a_branch_is_merged_as_git_merges_it(repo, record, checkout, ours, by_url):
    diverge(repo, {"pkg/code": numbered(n5="x"), "other": b"both"}, ours)
    location = repo.as_uri() if by_url else str(repo)
    baseline = record(location)
    patch = baseline.adopt(diff_from(Source(location), "fix", Deadline()).data, exact=True)
    git(repo, "merge", "-q", "--no-edit", "fix")
    assert files_in(checkout(baseline, patch)) == files_in(repo)


def test_a_conflict_is_named_and_the_repository_is_only_read(repo, trap):
    diverge(repo, {"pkg/code": numbered(n5="x"), "fine": b""}, {"pkg/code": numbered(n5="y")})
    git(repo, "config", "merge.mine.driver", str(trap))
    before = fingerprint(repo)
    with pytest.raises(MergeConflict) as refused:
        diff_from(Source(str(repo)), "fix", Deadline())
    assert (refused.value.paths, fingerprint(repo)) == (("pkg/code",), before)


def test_what_lies_outside_a_subfolder_is_named(repo, record):
    diverge(repo, {"pkg/code": numbered(n5="x"), "other": b"1", "new": b""}, {"other": b"2"})
    branch = diff_from(Source(str(repo / "pkg")), "fix", Deadline())
    assert (record(repo / "pkg").adopt(branch.data, exact=True).paths, branch.outside) == (("code",), ("new", "other"))


def test_binary_files_in_a_sha256_repository(tmp_path, record, checkout):
    git(tmp_path, "init", "-q", "-b", "main", "--object-format=sha256", "repo")
    repo = make_repo(tmp_path / "repo", {"a": b"\0\r\n\1\r\n", "gone": b"\0"})
    diverge(repo, {"a": b"\0\n\2\r", "gone": None, "new": bytes(range(256)) * 2, "empty": b""}, {"other": b""})
    baseline = record(repo)
    patch = baseline.adopt(diff_from(Source(str(repo)), "fix", Deadline()).data, exact=True)
    git(repo, "merge", "-q", "--no-edit", "fix")
    assert files_in(checkout(baseline, patch)) == files_in(repo)


def test_a_shallow_clone(repo, tmp_path, record):
    git(repo, "commit", "-qm", "Second", "--allow-empty")
    diverge(repo, {"new": b""}, {"other": b""})
    git(tmp_path, "clone", "-q", "--depth=2", "--no-single-branch", repo.as_uri(), "clone")
    branch = diff_from(Source(str(tmp_path / "clone")), "origin/fix", Deadline())
    assert record(repo).adopt(branch.data, exact=True).paths == ("new",)


@pytest.mark.parametrize(("ref", "flag"), [("main~", "--ref"), ("fix", "--ref"), ("none", "--from")])
def test_nothing_to_judge(repo, ref, flag):
    diverge(repo, {"same": b""}, {"same": b""})
    with pytest.raises(InputError, match=flag):
        diff_from(Source(str(repo)), ref, Deadline())

"""The user's uncommitted work, as a patch."""

import subprocess

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.source import Source
from loopbox.workspaces.work_tree import read_uncommitted
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.trees import Link, Program, files_in, numbered, plant


@pytest.fixture
def patched(record, fresh):
    def patched(folder, ref=None, most=1 << 20):
        work = read_uncommitted(Source(str(folder), ref), fresh(), most, Deadline())
        baseline = record(folder, ref=work.commit)
        return baseline, work.patch(baseline, most, Deadline())

    return patched


def test_it_is_all_that_git_would_stage_but_for_credentials(tmp_path, patched, checkout, trap):
    many = {f"f{n}": b"old" for n in range(60)}
    repo = make_repo(tmp_path / "repo", many | {"gone": "x", "tool": "x", "dir/x": "x", ".gitignore": "built\n"})
    git(repo, "rm", "-rq", "dir")
    edits = dict.fromkeys(many, b"new") | {"gone": None, "tool": Program(b"x"), "dir": Link("f1"), "new é": b"\0"}
    plant(repo, edits | {"built": b"", ".env": b"KEY=1", ".gitattributes": b"* filter=x\n"})
    git(repo, "config", "filter.x.clean", trap)
    before = fingerprint(repo)
    baseline, patch = patched(repo)
    assert files_in(checkout(baseline, patch)).items() == files_in(repo).items() - {("built", b""), (".env", b"KEY=1")}
    assert fingerprint(repo) == before


def test_line_ends_that_git_converts_are_no_change(tmp_path, patched):
    repo = make_repo(
        tmp_path / "repo", {".gitattributes": "*.txt eol=crlf\n", "sub/a.txt": numbered(), "sub/b.txt": "b\n"}
    )
    git(repo, "rm", "-rq", "sub")
    git(repo, "reset", "-q", "--hard")
    plant(repo, {"sub/a.txt": numbered(n2="new").replace(b"\n", b"\r\n"), "outside": b""})
    _, patch = patched(repo / "sub")
    assert (patch.paths, patch.added, b"\r" in patch.data) == (("a.txt",), 1, False)


def test_against_an_earlier_commit(tmp_path, patched):
    repo = make_repo(tmp_path / "repo", {"a": "a"})
    git(plant(repo, {"a": b"committed"}), "commit", "-qam", "More")
    assert patched(plant(repo, {"b": b""}), "HEAD~")[1].paths == ("a", "b")


def test_what_cannot_be_judged_is_refused(tmp_path, patched):
    subprocess.run(["git", "init", "-q", tmp_path / "unborn"], check=True)
    for folder, why in [
        (plant(tmp_path / "plain", {"a": b""}), "work tree of a git repository"),
        (tmp_path / "unborn", "no commit"),
        (make_repo(tmp_path / "clean", {"a": ""}), "no uncommitted work"),
        (plant(make_repo(tmp_path / "large", {}), {"big": b"x" * 20_000}), "larger than .*big"),
    ]:
        with pytest.raises(InputError, match=why):
            patched(folder, most=1000)


def test_what_git_was_told_to_overlook_is_left_out(tmp_path, patched):
    repo = make_repo(tmp_path / "repo", dict.fromkeys("abc", "old"))
    git(repo, "update-index", "--skip-worktree", "a")
    git(repo, "update-index", "--assume-unchanged", "b")
    assert patched(plant(repo, dict.fromkeys("abc", b"new")))[1].paths == ("c",)

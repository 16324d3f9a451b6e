import os
import shutil

import pytest

from loopbox.base.deadline import Deadline
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.support.repos import git, make_repo
from tests.workspaces.trees import Program, plant

FILES = {".gitignore": "*.log\n", "top": "one\ntwo\n", "pkg/code": "code\n", "pkg/gone": "", "pkg/tool": "x\n"}


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


@pytest.fixture
def uncommitted(fresh):
    return lambda folder, **options: Baseline.record(Source(str(folder), **options), fresh(), Deadline())[1].uncommitted


def test_new_changed_staged_and_deleted_files(repo, uncommitted):
    assert uncommitted(plant(repo, {"a.log": b"", ".env": b"A=1"}), exclude=(repo / "top",)) == ()
    git(plant(repo, {"top": b"staged"}), "add", "top")
    plant(repo, {"pkg/code": b"edit\n", "pkg/gone": None, "pkg/new": b"", "pkg/tool": Program(b"x\n")})
    assert uncommitted(repo) == ("pkg/code", "pkg/gone", "pkg/new", "pkg/tool", "top")
    assert uncommitted(repo / "pkg") == ("code", "gone", "new", "tool")
    assert uncommitted(repo, ref="HEAD") == ()
    assert uncommitted(repo, ref="HEAD", include=("a.log",)) == ("a.log",)
    git(repo, "config", "core.fileMode", "false")
    assert "pkg/tool" not in uncommitted(repo)


def test_without_a_commit(tmp_path, uncommitted):
    folder = plant(tmp_path / "plain", {f"{n:02}": b"" for n in range(60)})
    assert uncommitted(folder) == ()
    git(folder, "init", "-q")
    assert uncommitted(folder) == tuple(f"{n:02}" for n in range(50))


def test_a_folder_that_the_repository_ignores_is_plain(repo, uncommitted):
    assert uncommitted(plant(repo / "all.log", {"a": b""})) == ()


@pytest.mark.parametrize(("algorithm", "attributes"), [("sha1", "top eol=crlf"), ("sha256", "")])
def test_a_clean_file_may_have_another_id_than_in_its_commit(tmp_path, uncommitted, algorithm, attributes):
    git(tmp_path, "init", "-q", "-b", "main", f"--object-format={algorithm}", "repo")
    repo = make_repo(tmp_path / "repo", FILES | {".gitattributes": attributes})
    git(plant(repo, {"top": None}), "checkout", "top")
    assert uncommitted(repo) == uncommitted(shutil.copytree(repo, tmp_path / "copy", copy_function=shutil.copy)) == ()
    assert uncommitted(plant(repo, {"top": (repo / "top").read_bytes().upper()})) == ("top",)


def test_a_file_that_a_filter_filled_in(repo, uncommitted):
    git(repo, "config", "filter.x.clean", "echo pointer")
    os.utime(plant(repo, {".gitattributes": b"big filter=x", "big": b"content"}) / "big", (1, 1))
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Big")
    assert uncommitted(repo) == ()


def test_submodules_and_sparse_checkouts(repo, uncommitted):
    make_repo(repo / "vendor", {"lib": "lib"})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Vendor")
    git(repo, "sparse-checkout", "set", "--no-cone", "/vendor")
    assert uncommitted(repo) == ()
    git(plant(repo / "vendor", {"lib": b"moved on"}), "commit", "-qam", "On")
    assert uncommitted(repo) == ("vendor/lib",)

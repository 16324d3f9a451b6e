import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.tree import CHUNK, Tree, remove_tree, write_inside
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Change, Patch
from loopbox.workspaces.source import Source
from tests.support.repos import fingerprint, git, make_repo
from tests.support.users import not_root
from tests.workspaces.trees import Link, Program, apply_to, files_in, numbered, patch_of, plant

NAMES = ["a", "b", "é x.txt", "-n", 'q"\\', "new\nline", "t\tab ", ":(top)*", "a b", os.fsdecode(b"\xff"), "dev/null"]
LINES = [b"a\n", b"b\r\n", b"\n", b"--- a\n", b"++ b\n", b"\\ c\n", b"\xe9", b"\0", b"\r", b"$Id$ \n", numbered()]
DATA = st.lists(st.sampled_from(LINES), max_size=5).map(b"".join)
VALUES = DATA | DATA | DATA.map(Program) | st.sampled_from(["a", "..", "/none"]).map(Link)
TREES = st.dictionaries(st.lists(st.sampled_from(NAMES), min_size=1, max_size=2).map("/".join), VALUES, max_size=8)


def possible(files):
    return {path: value for path, value in files.items() if not any(other.startswith(path + "/") for other in files)}


@settings(max_examples=40)
@given(TREES, TREES, st.data())
def test_baseline_and_patch_make_the_final_tree(before, added, data):
    before = possible(before)
    fates = {path: data.draw(st.none() | st.just(value) | VALUES) for path, value in before.items()}
    after = possible({path: value for path, value in fates.items() if value is not None} | added)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = plant(folder / "source", before)
        baseline, _ = Baseline.record(Source(str(source)), folder / "store", Deadline())
        patch = patch_of(baseline, plant(folder / "final", after))
        assert set(patch.paths) == {path for path in {*before, *after} if before.get(path) != after.get(path)}

        reopened = Baseline(folder / "store")
        assert reopened.adopt(patch.data) == patch
        reopened.checkout(folder / "again", patch, deadline=Deadline())
        assert files_in(folder / "again") == after
        apply_to(source, baseline, patch.data)
        assert files_in(source) == after


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a.py": numbered(), "src/b.py": "b\n", ".gitignore": "*.log\nbuild/\n"})


@pytest.fixture
def baseline(repo, record):
    return record(repo)


@pytest.fixture
def tree(baseline, checkout):
    return checkout(baseline)


def test_a_workspace_is_a_sound_repository_of_its_own(baseline, checkout):
    umask = os.umask(0o077)
    try:
        tree = checkout(baseline)
    finally:
        os.umask(umask)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in [tree, *tree.rglob("*")])
    assert all(path.stat().st_nlink == 1 for path in tree.rglob("*") if path.is_file())
    assert git(tree, "diff-index", "HEAD") == ""
    assert patch_of(baseline, tree) == Patch()
    assert git(baseline.git_dir, "fsck", "--strict", "--full") == ""
    remove_tree(baseline.git_dir)
    assert git(tree, "fsck", "--strict", "--full") == ""


def test_a_moved_store_needs_nothing_else(repo, baseline, tree, tmp_path, checkout):
    patch = patch_of(baseline, plant(tree, {"a.py": b"new"}))
    remove_tree(repo)
    moved = Baseline(baseline.git_dir.rename(tmp_path / "moved"))
    assert (moved.read("a.py"), moved.read("a.py", patch), moved.read("src")) == (numbered(), b"new", None)
    assert files_in(checkout(moved, patch)) == files_in(tree)
    with pytest.raises(InputError, match="missing or damaged"):
        Baseline(baseline.git_dir)


def test_changes_and_counts(baseline, tree):
    plant(tree, {"a.py": None, "moved.py": numbered(n2="++ x"), "src/b.py": Program(b"b\n"), "c": b"1\n2\n"})
    patch = patch_of(baseline, tree)
    assert patch.changes == (
        Change("a.py", "deleted", 0o100644, 0),
        Change("c", "added", 0, 0o100644),
        Change("moved.py", "added", 0, 0o100644),
        Change("src/b.py", "modified", 0o100644, 0o100755),
    )
    assert (patch.added, patch.removed) == (3, 1)
    assert b"rename from a.py" in patch.data


def test_git_itself_applies_modes_binary_files_and_odd_names(tmp_path, record, checkout):
    png = b"\x89PNG\r\n\x1a\n\0" + random.Random(0).randbytes(3000)
    source = plant(tmp_path / "source", {"run": Program(b"1\n"), "tool": b"", "a.png": png, "é x.txt": b"a"})
    baseline = record(source)
    changes = {"run": Program(b"2\n"), "tool": Program(b""), "a.png": png + b"!", "é x.txt": b"a\nb"}
    patch = patch_of(baseline, plant(checkout(baseline), {**changes, "__pycache__/run.pyc": b"\0"}))
    assert patch.left_out == ("__pycache__/",)
    subprocess.run(["git", "apply"], input=patch.data, cwd=source, check=True)
    assert files_in(source) == changes


def test_a_link_that_moves_into_a_folder_of_its_own_name(tmp_path, record):
    baseline = record(plant(tmp_path / "source", {"a": Link("b")}))
    patch = patch_of(baseline, plant(tmp_path / "final", {"a/a": Link("b")}))
    assert baseline.adopt(patch.data) == patch


def test_the_users_edits_are_not_in_the_patch_and_the_agents_commits_are(repo, record, checkout):
    baseline = record(plant(repo, {"a.py": b"mine", "untracked": b"mine"}))
    tree = plant(checkout(baseline), {"src/b.py": b"theirs\n"})
    subprocess.run(["git", "commit", "-qam", "Fix"], cwd=tree, check=True)
    assert patch_of(baseline, tree).paths == ("src/b.py",)


def test_attributes_convert_nothing(tmp_path, record, checkout):
    files = {"crlf.txt": b"a\r\nb\r\n", "lf.txt": b"a\n$Id$\n", ".gitattributes": b"*.txt text eol=crlf ident -diff\n"}
    repo = make_repo(tmp_path / "repo", files)
    baseline = record(repo)
    tree = checkout(baseline)
    assert files_in(tree) == files
    os.utime(tree / "crlf.txt")
    assert git(tree, "status", "--short") == ""
    patch = patch_of(baseline, plant(tree, {"crlf.txt": b"a\r\nc\r\n", "lf.txt": b"b\n$Id$\n"}))
    assert (patch.added, patch.removed) == (2, 2)
    apply_to(repo, baseline, patch.data)
    assert files_in(repo) == files_in(checkout(baseline, patch)) == files_in(tree)


def test_only_the_baselines_ignore_rules_count(baseline, tree):
    plant(tree, {".gitignore": b"*.py\n", "new.py": b"", "a.log": b"", "build/x": b"", ".git/info/exclude": b"*\n"})
    plant(tree, {"target/CACHEDIR.TAG": b"", "env/pyvenv.cfg": b"", "node_modules/a": b"", "src/.GIT/config": b""})
    patch = patch_of(baseline, tree)
    assert patch.paths == (".gitignore", "new.py")
    assert patch.left_out == ("a.log", "build/", "env/", "node_modules/", "src/.GIT/", "target/")


def test_git_directories_that_the_box_wrote_are_never_opened(baseline, tree, trap):
    make_repo(tree / "nested", {"file": "x"})
    plant(tree, {"a.py": b"new", ".gitattributes": b"* filter=x diff=x\n"})
    for folder in (tree, tree / "nested"):
        for key in ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external"):
            git(folder, "config", key, str(trap))
        shutil.copy(trap, plant(folder / ".git/hooks", {}) / "post-index-change")
    patch = patch_of(baseline, tree)
    assert (patch.paths, patch.left_out) == ((".gitattributes", "a.py", "nested/file"), ("nested/.git/",))
    remove_tree(tree / ".git")
    assert patch_of(baseline, tree) == patch


def test_links_are_not_followed_and_special_files_not_opened(baseline, tree, tmp_path, checkout):
    outside = plant(tmp_path / "outside", {"b.py": b"CANARY"})
    before = fingerprint(outside)
    remove_tree(tree / "src")
    plant(tree, {"src": Link(str(outside)), "file": Link(str(outside / "b.py")), "a.py": None})
    os.mkfifo(tree / "a.py")
    patch = patch_of(baseline, tree)
    assert (patch.paths, patch.left_out) == (("a.py", "file", "src", "src/b.py"), ("a.py",))
    assert b"CANARY" not in patch.data
    assert baseline.read("src", patch) == bytes(outside)
    assert files_in(checkout(baseline, patch, revert=["src/b.py"]))["src/b.py"] == b"b\n"
    assert fingerprint(outside) == before


def test_names_that_git_cannot_hold_are_listed(baseline, tree):
    write_inside(tree, "deep/" * 900 + "file", b"", 0o644)
    patch = patch_of(baseline, plant(tree, {".gitmodules": Link("a.py"), "git~1": b"", ".g\u200cit/a": b""}))
    remove_tree(tree)
    assert patch.paths == ("git~1",)
    assert [path[:11] for path in patch.left_out] == [".gitmodules", ".g\u200cit/", "deep/deep/d"]
    assert baseline.adopt(patch.data).data == patch.data


def test_an_edit_that_keeps_size_and_mtime_is_seen(baseline, tree):
    for content in (b"c\n", b"b\n", b"d\n"):
        time.sleep(0.06)  # Long enough for the file's status to be remembered.
        patch_of(baseline, tree)
        was = (tree / "src/b.py").stat()
        (tree / "src/b.py").write_bytes(content)
        os.utime(tree / "src/b.py", ns=(was.st_atime_ns, was.st_mtime_ns))
        assert baseline.read("src/b.py", patch_of(baseline, tree)) == content


def test_unchanged_files_are_not_read_again(baseline, tree, monkeypatch):
    read, blob = [], Tree.blob
    monkeypatch.setattr(Tree, "blob", lambda self, path: read.append(path) or blob(self, path))
    assert patch_of(baseline, plant(tree, {"a.py": b"new"})).paths == ("a.py",)
    assert read == ["a.py"]


def test_a_tree_that_is_changing(baseline, tree):
    churn = "while :; do mkdir -p t/u; echo x > t/u/f; mv t v; rm -r v; ln -s src t; rm t; done"
    with subprocess.Popen(["sh", "-c", churn], cwd=plant(tree, {"a.py": b"new"})) as process:
        try:
            assert all("a.py" in patch_of(baseline, tree).paths for _ in range(20))
        finally:
            process.kill()


def test_files_that_the_box_locked_are_still_read():
    with not_root() as folder:
        baseline, _ = Baseline.record(Source(str(plant(folder / "source", {"d/a": b"1"}))), folder / "git", Deadline())
        tree = plant(folder / "tree", {"d/a": b"2"})
        for name in ("d/a", "d", "."):
            (tree / name).chmod(0)
        assert baseline.read("d/a", patch_of(baseline, tree)) == b"2"


def test_a_workspace_that_is_gone_is_an_error_and_not_a_deletion(baseline, fresh):
    with pytest.raises(SandboxError, match="Could not read the workspace"):
        patch_of(baseline, fresh())


def test_large_files_are_streamed_and_a_move_costs_nothing(tmp_path, record, checkout):
    big = bytes(2 * CHUNK + 1)
    baseline = record(plant(tmp_path / "source", {"big": big}))
    tree = checkout(baseline)
    assert (tree / "big").rename(tree / "moved").read_bytes() == big
    assert patch_of(baseline, tree, max_bytes=200).paths == ("big", "moved")


def test_a_patch_that_is_too_large(baseline, tree):
    plant(tree, {"src/b.py": b"fix\n", "a.py": None})
    with pytest.raises(InputError, match=r"larger than 300 bytes \(largest: a.py\).*--max-patch-size"):
        patch_of(baseline, tree, max_bytes=300)
    with open(tree / "huge", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(InputError, match=r"larger than 50 MB \(largest: huge\)"):
        patch_of(baseline, tree)
    patch = patch_of(baseline, tree, max_bytes=300, leave_out_large=True)
    assert (patch.paths, patch.left_out) == (("src/b.py",), ("a.py", "huge"))


def test_revert_undoes_edits_additions_and_deletions(baseline, tree, checkout):
    expected = files_in(tree) | {"kept": b""}
    patch = patch_of(baseline, plant(tree, {"a.py": b"", "src/b.py": None, "new/c": b"", "kept": b""}))
    reverted = checkout(baseline, patch, revert=["a.py", "src/b.py", "new/c", "unknown"])
    assert files_in(reverted) == expected
    assert git(reverted, "status", "--short") == "?? kept\n"
    assert not (reverted / "new").exists()


def test_the_deadline_is_honoured(repo, baseline, tree, fresh):
    for work in (
        lambda: Baseline.record(Source(str(repo)), fresh(), Deadline(0)),
        lambda: baseline.checkout(fresh(), deadline=Deadline(0)),
        lambda: baseline.patch(tree, deadline=Deadline(0)),
        lambda: baseline.collect(tree, fresh(), Deadline(0)),
    ):
        with pytest.raises(Cancelled):
            work()

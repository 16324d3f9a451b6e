import hashlib
import os
import shutil
import subprocess

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Origin, Source, check_source, diff_from, list_source, source_state
from tests.support.repos import fingerprint, git, make_repo
from tests.support.users import not_root
from tests.workspaces.trees import Link, Program, files_in, patch_of, plant


def commit(repo, files):
    plant(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More")


@pytest.fixture
def repo(tmp_path):
    files = {".gitignore": "*.log\n/pkg/out/\n", "top": "top", "pkg/code": "code", "pkg/.env.example": "A="}
    return make_repo(tmp_path / "repo", files)


def test_tracked_and_unignored_files_are_copied_as_they_are_on_disk(repo, record, checkout):
    plant(repo, {"forced.log": b"tracked", ".git/info/exclude": b"mine\n"})
    git(repo, "add", "-f", "forced.log")
    kept = {"top": None, "pkg/code": b"edited", "new": Program(b"new"), "link": Link("/nowhere")}
    plant(repo, kept)
    expected = files_in(repo)
    plant(repo, dict.fromkeys(["a.log", "pkg/out/a", "mine", ".env", "pkg/.env.local", "__pycache__/a.pyc"], b"no"))
    os.mkfifo(repo / "fifo")
    (repo / "empty").mkdir()
    tree = checkout(record(repo))
    assert files_in(tree) == expected
    assert (tree / "empty").is_dir()


@pytest.mark.parametrize("ref", [None, "main"])
def test_the_id_is_gits_own(repo, record, ref):
    commit(repo, {"pkg.a": b"", "pkg0": b"", "pkg-": Program(b""), "link": Link("pkg")})
    assert record(repo, ref=ref).id == git(repo, "rev-parse", "HEAD^{tree}").strip()


@pytest.mark.parametrize("ref", [None, "main"])
def test_a_subfolder_keeps_the_ignore_rules_above_it(repo, fresh, checkout, ref):
    plant(repo, {"pkg/old.log": b""})
    baseline, origin = Baseline.record(Source(str(repo / "pkg"), ref), fresh(), Deadline())
    head = git(repo, "rev-parse", "HEAD").strip()
    assert origin == Origin(str(repo / "pkg"), str(repo), "pkg", head, branch=None if ref else "main")
    assert baseline.paths() == (".env.example", "code")
    patch = patch_of(baseline, plant(checkout(baseline), {"a.log": b"", "out/a": b"", "in/out/a": b""}))
    assert (patch.paths, patch.left_out) == (("in/out/a",), ("a.log", "out/"))


def test_plain_folders_and_repositories_without_commits(tmp_path, repo, fresh):
    files = {".gitignore": b"*.o\n", "a": b"", "a.o": b"", "b.log": b"", ".env": b""}
    unborn = plant(tmp_path / "unborn", files)
    git(unborn, "init", "-q", "-b", "first")
    copied_worktree = plant(tmp_path / "copied", {**files, ".git": b"gitdir: /nowhere\n"})
    for folder in (plant(tmp_path / "plain", files), unborn, copied_worktree, plant(repo / "pkg/out", files)):
        baseline, origin = Baseline.record(Source(str(folder)), fresh(), Deadline())
        assert baseline.paths() == (".gitignore", "a", "b.log")
        uncommitted = baseline.paths() if (folder / ".git").is_dir() else ()
        branch = "first" if folder == unborn else None
        assert origin == Origin(str(folder), str(folder), "", None, (".env",), uncommitted, branch=branch)


def test_an_empty_folder_is_a_source(tmp_path, record, checkout):
    baseline = record(plant(tmp_path / "empty", {}))
    tree = plant(checkout(baseline), {"a": b"a"})
    assert git(tree, "status", "--short") == "?? a\n"
    assert patch_of(baseline, tree).paths == ("a",)


def test_a_bare_repository_gives_its_head(repo, tmp_path, record):
    git(tmp_path, "clone", "-q", "--bare", "repo", "bare.git")
    assert record(tmp_path / "bare.git").id == record(repo).id


@pytest.mark.parametrize("ref", [None, "main"])
def test_include_brings_ignored_files_but_secrets_only_by_name(repo, record, ref):
    plant(repo, dict.fromkeys(["a.log", "b.log", "pkg/out/x/data", "pkg/out/.env", ".env.test"], b""))
    extra = set(record(repo, ref=ref, include=("./a.log", "pkg/out", ".env.test")).paths()) - set(record(repo).paths())
    assert extra == {"a.log", "pkg/out/x/data", ".env.test"}


@pytest.mark.parametrize("ref", [None, "main"])
def test_excluded_paths_leave_no_trace(repo, tmp_path, record, checkout, ref):
    commit(repo, {"hidden/test": b"the answer", "pkg/secret": b"the answer too"})
    (tmp_path / "alias").symlink_to(repo)
    tree = checkout(record(repo, ref=ref, exclude=(tmp_path / "alias/hidden", repo / "pkg/secret", tmp_path)))
    assert sorted(files_in(tree)) == [".gitignore", "pkg/.env.example", "pkg/code", "top"]
    assert "answer" not in git(tree, "cat-file", "--batch-all-objects", "--batch")


def test_loopboxs_own_folders_stay_out(repo, monkeypatch, record):
    expected = record(repo).paths()
    monkeypatch.setenv("LOOPBOX_HOME", str(plant(repo / "home", {"runs/1/trace": b""})))
    assert Baseline.record(Source(str(repo)), plant(repo / "store", {"a": b""}), Deadline())[0].paths() == expected


@pytest.mark.parametrize("ref", [None, "main"])
def test_nothing_of_a_later_branch_tag_stash_or_worktree_is_in_the_box(repo, record, checkout, ref):
    git(repo, "worktree", "add", "-q", "-b", "fix", "nested")
    commit(repo / "nested", {"top": b"the true fix"})
    git(repo, "tag", "fixed", "fix")
    plant(repo, {"top": b"the true fix, stashed"})
    git(repo, "stash", "-q")
    tree = checkout(record(repo, ref=ref))
    assert "true fix" not in git(tree, "cat-file", "--batch-all-objects", "--batch") + str(files_in(tree))
    assert git(tree, "log", "--all", "--format=%s") == "Baseline\n"
    assert str(repo) not in str(fingerprint(tree))


def test_a_sha256_repository_with_a_sparse_checkout(repo, tmp_path, record):
    other = plant(tmp_path / "other", files_in(repo))
    git(other, "init", "-q", "--object-format=sha256")
    commit(other, {})
    git(other, "sparse-checkout", "set", "--sparse-index", "none")
    before = fingerprint(other)
    assert record(other, ref="HEAD").id == record(repo).id
    assert record(other).id == record(repo).id
    assert fingerprint(other) == before


def test_a_worktree(repo, tmp_path, record, checkout):
    git(repo, "worktree", "add", "-q", str(tmp_path / "other"))
    commit(tmp_path / "other", {"top": b"other", "pkg/.env.other": b""})
    tree = checkout(record(tmp_path / "other"))
    assert files_in(tree) == files_in(tmp_path / "other")
    assert git(tree, "status", "--short") == ""


@pytest.mark.parametrize("ref", [None, "main"])
def test_an_edit_in_a_submodule_is_in_the_patch(repo, tmp_path, record, checkout, ref):
    library = make_repo(tmp_path / "library", {"lib.c": "old\n", ".gitignore": "*.o\n", "kept.log": ""})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendor/lib")
    git(repo, "commit", "-qm", "Add a submodule")
    plant(repo, {"vendor/lib/lib.o": b""})
    baseline = record(repo, ref=ref)
    tree = checkout(baseline)
    assert files_in(tree / "vendor/lib") == files_in(library)
    assert not (tree / "vendor/lib/.git").exists()
    plant(tree, {"vendor/lib/lib.c": b"new\n", "vendor/lib/a.log": b"", "vendor/lib/a.o": b""})
    assert patch_of(baseline, tree).paths == ("vendor/lib/a.log", "vendor/lib/lib.c")


@pytest.mark.parametrize("ref", [None, "main"])
def test_an_lfs_file_has_its_real_bytes(repo, record, trap, ref):
    real = b"\0real bytes"
    oid = hashlib.sha256(real).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(real)}\n"
    commit(repo, {"big": pointer.encode(), ".gitattributes": b"big filter=lfs -text\n"})
    plant(repo, {"big": real, f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": real})
    git(repo, "config", "filter.lfs.process", str(trap))
    assert record(repo, ref=ref).read("big") == real


def test_the_source_is_only_read_and_none_of_its_programs_run(repo, record, trap):
    commit(repo, {".gitattributes": b"* filter=x diff=x\n"})
    git(repo, "switch", "-qc", "fix")
    commit(repo, {"top": b"fixed"})
    git(repo, "switch", "-q", "main")
    for key in (
        "core.fsmonitor",
        "core.pager",
        "filter.x.clean",
        "filter.x.smudge",
        "diff.x.textconv",
        "diff.external",
    ):
        git(repo, "config", key, str(trap))
    shutil.copy(trap, plant(repo / ".git/hooks", {}) / "post-index-change")
    os.utime(repo / "top", (1, 1))
    before = fingerprint(repo)
    for source in (Source(str(repo)), Source(str(repo), "main")):
        source_state(source, Deadline())
        assert record(repo, ref=source.ref).adopt(diff_from(source, "fix", Deadline()).data).paths == ("top",)
    assert fingerprint(repo) == before


def test_a_partial_clone_fetches_nothing(repo, tmp_path, record, trap):
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--no-checkout", "--filter=blob:none", repo.as_uri(), "partial")
    git(tmp_path / "partial", "config", "remote.origin.uploadpack", str(trap))
    with pytest.raises(InputError, match="partial clone"):
        record(tmp_path / "partial", ref="main")


def test_the_users_git_settings_change_no_file_and_no_patch(repo, tmp_path, monkeypatch, record, checkout):
    def result():
        baseline = record(repo)
        return baseline.id, patch_of(baseline, plant(checkout(baseline), {"new": b"a\r\n", "é": b""})).data

    plant(repo, {"untracked": b"a\r\n"})
    expected = result()
    settings = b"[core]\nautocrlf=true\nquotePath=false\n[diff]\nnoprefix=true\n"
    home = plant(tmp_path / "home", {".gitconfig": settings, "git/ignore": b"new\n", "git/attributes": b"* -diff\n"})
    for name in ("HOME", "XDG_CONFIG_HOME", "GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(home))
    assert result() == expected


@pytest.mark.parametrize("ref", [None, "main"])
def test_limits_name_their_setting(repo, record, ref):
    assert len(record(repo, ref=ref, max_files=4, max_bytes=25).paths()) == 4
    with pytest.raises(InputError, match=r"more than 3 files.*--max-files"):
        record(repo, ref=ref, max_files=3)
    with pytest.raises(InputError, match=r"larger than 24 bytes.*--max-source-size"):
        record(repo, ref=ref, max_bytes=24)


def test_a_huge_file_is_refused_unread(repo, record):
    with open(repo / "huge", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(InputError, match="larger than 5 GB"):
        record(repo)


def test_wrong_places_are_refused(repo, tmp_path, record):
    for source, message in [
        (Source(str(tmp_path / "none")), "There is no folder"),
        (Source(""), "There is no folder"),
        (Source(str(repo / "top")), "is a file"),
        (Source(str(repo), "none"), "no branch, tag or commit 'none'"),
        (Source(str(repo), "--all"), "no branch, tag or commit"),
        (Source(str(plant(tmp_path / "plain", {})), "main"), "needs a git repository"),
        (Source(repo.as_uri(), include=("a",)), "--include"),
    ]:
        with pytest.raises(InputError, match=message):
            check_source(source)
    with pytest.raises(InputError, match="has no folder new"):
        record(plant(repo / "new", {}), ref="main")
    (repo / ".git/index").write_bytes(b"damaged" * 10)
    with pytest.raises(InputError, match="Git cannot read"):
        record(repo)


def test_an_unreadable_file_is_named():
    with not_root() as folder:
        (plant(folder / "source", {"locked": b""}) / "locked").chmod(0)
        with pytest.raises(InputError, match=r"Cannot copy .*source/locked: Permission denied"):
            Baseline.record(Source(str(folder / "source")), folder / "store", Deadline())


def test_without_git(repo, monkeypatch, record):
    monkeypatch.setenv("PATH", str(repo))
    with pytest.raises(InputError, match="Install git"):
        record(repo)


def test_a_git_that_hangs_is_stopped_at_the_deadline(repo, fresh):
    (repo / ".git/index").unlink()
    os.mkfifo(repo / ".git/index")
    with pytest.raises(Cancelled):
        Baseline.record(Source(str(repo)), fresh(), Deadline(0.2))


def test_the_state_follows_what_would_be_copied(repo, tmp_path):
    def state(folder=repo, ref=None):
        return source_state(Source(str(folder), ref), Deadline())

    states, at_main = [state()], state(ref="main")
    plant(repo, {"a.log": b"", "top": b"top"})
    assert state() == state(shutil.copytree(repo, tmp_path / "copy")) == states[0]
    for change in ({"top": b"pot"}, {"top": Program(b"pot")}, {"new": b""}, {"top": None}):
        plant(repo, change)
        states.append(state())
    assert len(set(states)) == 5
    assert state(ref="main") == at_main


def test_the_branch_is_known_however_git_stores_refs(tmp_path):
    if subprocess.run(["git", "init", "-q", "-b", "trunk", "--ref-format=reftable", tmp_path / "r"]).returncode:
        pytest.skip("reftable needs git 2.45")
    assert list_source(Source(str(tmp_path / "r")), Deadline())[1].branch == "trunk"

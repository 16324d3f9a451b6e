import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.patch.commit import Start, make_commit, plan_commit
from loopbox.workspaces.patch.merge import Conflict
from loopbox.workspaces.patch.scratch import scratch_for
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.patch.sample import AFTER, BEFORE, EDITS
from tests.workspaces.trees import Program, apply_to, files_in, numbered, plant


def commit(folder, baseline, patch, branch="fix", message="Fix", **start):
    with scratch_for(baseline.git_dir, Deadline()) as scratch:
        plan = plan_commit(scratch, patch, folder, branch, Start(**start))
        make_commit(scratch, plan, message)
    return plan


def head(repo):
    return git(repo, "rev-parse", "HEAD").strip()


def refusal(repo, *run, **start):
    before = fingerprint(repo)
    with pytest.raises(Conflict) as conflict:
        commit(repo, *run, **start)
    assert fingerprint(repo) == before
    return conflict.value.kind, conflict.value.paths


def test_a_branch_leaves_the_checkout_alone_and_runs_no_program(repo, run, trap, record):
    plant(repo, {"a": numbered(n20="mine"), "staged": b""})
    git(repo, "add", "staged")
    plant(repo, {".gitattributes": b"* filter=x\n"})
    for key in ("core.fsmonitor", "filter.x.clean", "gpg.program"):
        git(repo, "config", key, str(trap))
    git(repo, "config", "commit.gpgSign", "1")
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        shutil.copy(trap, plant(repo / ".git/hooks", {}) / hook)
    before = files_in(repo), (repo / ".git/index").read_bytes(), head(repo)

    assert commit(repo, *run, "loopbox/fix", "Fix é\n\ndata 3\n").unlike_checked == ()

    assert (files_in(repo), (repo / ".git/index").read_bytes(), head(repo)) == before
    assert git(repo, "log", "-1", "--format=%an %B%P", "loopbox/fix") == f"loopbox Fix é\n\ndata 3\n{before[2]}\n"
    assert record(repo, ref="loopbox/fix").id == record(plant(repo.with_name("after"), AFTER)).id


CRLF = b"one\r\ntwo\r\n"
CONVERTED = {
    "eol": ({".gitattributes": b"*.bat text eol=crlf\n*.csv eol=lf\n"}, {"new.bat": CRLF, "d/t.csv": CRLF}),
    "a checkout with CRLF": ({".gitattributes": b"* eol=crlf\n", "f": CRLF, "g": CRLF}, {"f": CRLF + b"3\r\n"}),
    "CRLF in the index": ({"f": CRLF}, {".gitattributes": b"* text=auto\n", "f": CRLF * 2, "new": CRLF}),
    "normalised at last": ({"f": CRLF}, {".gitattributes": b"* text\n", "f": CRLF * 2}),
    "a rule that goes": ({"d/.gitattributes": b"* text\n"}, {"d/.gitattributes": None, "d/f": CRLF}),
    "ident": ({".gitattributes": b"f ident\n", "f": b"$Id: 1 $\n"}, {"f": b"$Id: 1 $\nmore\n"}),
    "encoding": ({".gitattributes": b"f working-tree-encoding=latin1\n", "f": b"\xe9\n"}, {"f": b"\xe9\n\xe8\n"}),
    "a filter that is not set up": ({".gitattributes": b"f filter=none\n"}, {"f": CRLF}),
    "every kind of change": (BEFORE, EDITS),
}


@pytest.mark.parametrize("case", CONVERTED)
def test_the_commit_is_what_git_add_would_store(tmp_path, work, case):
    files, edits = CONVERTED[case]
    repo = make_repo(tmp_path / "repo", {"f": b"top", **{f"pkg/{path}": text for path, text in files.items()}})
    run = work(repo / "pkg", edits)
    assert commit(repo / "pkg", *run).unlike_checked == ()
    apply_to(repo / "pkg", *run)
    git(repo, "add", "-A")
    assert git(repo, "write-tree") == git(repo, "rev-parse", "fix^{tree}")


@pytest.mark.parametrize(
    "settings",
    [
        {".gitconfig": b"[core]\nautocrlf\n"},
        {".gitconfig": b"[core]\nattributesFile = ~/mine\n", "mine": b"* text\n"},
        {"repo/.git/info/attributes": b"* text\n"},
    ],
)
def test_the_users_own_settings_convert_too(repo, work, settings):
    commit(plant(repo.parent, settings) / "repo", *work(BEFORE, {"new": CRLF}))
    assert git(repo, "cat-file", "blob", "fix:new") == "one\ntwo\n"


def test_files_copied_from_a_commit_are_not_recoded_twice(tmp_path, work):
    repo = make_repo(tmp_path / "repo", CONVERTED["encoding"][0])
    commit(repo, *work(repo, {"f": "é\nè\n".encode()}, ref="main"), from_commit=True)
    assert git(repo, "cat-file", "blob", "fix:f") == "é\nè\n"


@pytest.mark.parametrize("driver", ["lfs", "crypt"])
def test_a_file_that_a_filter_would_convert_is_refused(tmp_path, work, trap, driver):
    repo = make_repo(tmp_path / "repo", {".gitattributes": f"*.bin filter={driver}\n"})
    git(repo, "config", "filter.crypt.clean", str(trap))
    assert refusal(repo, *work(repo, {"new.bin": b"\0raw", "text": b""})) == ("filter", ("new.bin",))


def test_lfs_files_that_stay_or_go_are_no_obstacle(tmp_path, work):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(b'big').hexdigest()}\nsize 3\n"
    repo = make_repo(tmp_path / "repo", {"stays.bin": pointer, "goes.bin": pointer})
    plant(repo, {"stays.bin": b"big", "goes.bin": b"big", ".git/info/attributes": b"*.bin filter=lfs\n"})
    assert commit(repo, *work(repo, {"goes.bin": None})).unlike_checked == ()
    assert git(repo, "ls-tree", "--name-only", "fix") == "stays.bin\n"


def test_a_branch_takes_the_users_name_and_the_commit_that_the_run_began_from(repo, run):
    plant(repo.parent, {".gitconfig": b"[user]\nname = Configured\nemail = me@example.invalid\n"})
    base = head(repo)
    git(plant(repo, {"a": b"later"}), "commit", "-qam", "Later")
    assert refusal(repo, *run) == ("content", ("a",))
    commit(repo, *run, commit=base)
    assert git(repo, "log", "-1", "--format=%an %cn %P", "fix") == f"Configured Configured {base}\n"


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_uncommitted_work_that_the_checks_saw_is_named(tmp_path, work, monkeypatch, hashes):
    monkeypatch.setenv("GIT_DEFAULT_HASH", hashes)
    make_repo(tmp_path / "repo/module", {"same": "", "edited": ""})
    repo = make_repo(tmp_path / "repo", BEFORE | {"same": b"", "mode": b"", "hidden/test": b""})
    mine = {"a": numbered(n20="mine"), "d/b": b"mine", "old/c": None, "mode": Program(b""), "module/edited": b"1"}
    base, mine = head(repo), mine | {"untracked": b""}
    run = work(plant(repo, mine), {"a": numbered(n6="fix", n20="mine")}, exclude=(repo / "hidden",))
    plan = commit(repo, *run, commit=base, kept_out=["hidden"])
    assert (plan.parent, plan.unlike_checked) == (base, tuple(sorted(mine)))
    assert git(repo, "show", "fix:a").encode() == numbered(n6="fix")

    git(repo / "module", "commit", "-qam", "Mine")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Mine")
    plan = commit(repo, *run, "again", commit=base, kept_out=["hidden"])
    assert (plan.parent, plan.unlike_checked) == (head(repo), ())


def test_uncommitted_edits_that_the_patch_builds_on_are_named(repo, work):
    plant(repo, {"a": numbered(n5="mine"), "untracked": b"1\n"})
    run = work(repo, {"a": numbered(n5="mine", n6="fix"), "untracked": b"2\n", "d/b": b""})
    assert refusal(repo, *run, commit=head(repo)) == ("uncommitted", ("a", "untracked"))


def test_a_branch_in_a_repository_without_commits(tmp_path, work):
    git(tmp_path, "init", "-q", "-b", "main", "unborn")
    commit(tmp_path / "unborn", *work({}, {"a": b"a"}))
    assert git(tmp_path / "unborn", "show", "fix:a") == "a"


def test_branches_that_cannot_be_made(repo, run, tmp_path):
    refs = git(repo, "show-ref")
    for branch in ("main", "a b", "-f", "", "main/x"):
        with pytest.raises(InputError):
            commit(repo, *run, branch)
    with pytest.raises(InputError):
        commit(plant(tmp_path / "plain", BEFORE), *run)
    assert git(repo, "show-ref") == refs
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{refs[:40]},new")
    git(repo, "commit", "-qm", "Add a submodule")
    assert refusal(repo, *run) == ("submodule", ("new",))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's repository")
def test_another_users_repository_is_refused_or_stays_theirs(repo, run):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        theirs = Path(shutil.copytree(repo, name, dirs_exist_ok=True))
        for path in (theirs, *theirs.rglob("*")):
            os.chown(path, 65534, 65534)
        before = fingerprint(theirs)
        with pytest.raises(InputError):
            commit(theirs, *run)
        assert fingerprint(theirs) == before
        plant(repo.parent, {".gitconfig": f"[safe]\ndirectory = {theirs}\n".encode()})
        commit(theirs, *run, "new/fix")
        assert git(theirs, "show", "new/fix:d/b") == "B\n"
        assert {path.stat().st_uid for path in theirs.rglob("*")} == {65534}

import os
import subprocess

import pytest

from loopbox.base.errors import InputError
from loopbox.workspaces.patch.merge import Conflict
from loopbox.workspaces.patch.transaction import STAGING
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.patch.sample import AFTER, BEFORE, EDITS
from tests.workspaces.trees import Link, Program, apply_to, files_in, numbered, patch_of, plant


def test_only_the_files_change(repo, run):
    (repo / "a").chmod(0o600)
    (repo / "d/b").chmod(0o660)
    history, stored = fingerprint(repo / ".git"), fingerprint(run[0].git_dir)
    assert apply_to(repo, *run).only_copies == ()
    assert files_in(repo) == AFTER
    assert sorted(os.listdir(repo)) == [".git", "a", "d", "new"]
    assert [(repo / name).stat().st_mode & 0o777 for name in ("a", "d/b")] == [0o600, 0o770]
    assert (fingerprint(repo / ".git"), fingerprint(run[0].git_dir)) == (history, stored)


def test_later_edits_elsewhere_in_a_file_stay(repo, run):
    apply_to(plant(repo, {"a": Program(b"first\n" + numbered(n8="mine"))}), *run)
    assert files_in(repo)["a"] == Program(b"first\n" + numbered(n6="fix", n8="mine"))
    assert apply_to(repo, *run).swaps == ()


def test_later_edits_follow_a_file_that_is_moved(repo, work):
    apply_to(plant(repo, {"a": numbered(n20="mine")}), *work(BEFORE, {"a": None, "moved": numbered(n6="fix")}))
    assert (files_in(repo).get("a"), files_in(repo)["moved"]) == (None, numbered(n6="fix", n20="mine"))


def test_a_patch_that_could_fit_twice_is_applied_once(tmp_path, work):
    before = {"a": b"top\n" + b"x\n" * 9}
    run, folder = work(before, {"a": b"top\n" + b"x\n" * 10}), plant(tmp_path / "plain", before)
    assert [len(apply_to(folder, *run).swaps) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("mine", "paths"),
    [
        ({"a": numbered(n6="mine"), "old/c": b"mine\n"}, ("a", "old/c")),
        ({"d/b": None}, ("d/b",)),
        ({"a": Link("d/b")}, ("a",)),
        ({'new/é "x"': b"mine"}, ('new/é "x"',)),
        ({'new/é "x"/mine': b"mine"}, ('new/é "x"',)),
        ({"new": b"mine"}, ('new/é "x"',)),
        ({"new": Link("d")}, ('new/é "x"',)),
    ],
)
def test_a_conflict_is_named_and_changes_nothing(tmp_path, run, mine, paths):
    folder = plant(plant(tmp_path / "plain", BEFORE), mine)
    before = fingerprint(folder)
    with pytest.raises(Conflict) as conflict:
        apply_to(folder, *run)
    assert (conflict.value.kind, conflict.value.paths, conflict.value.exit_status) == ("content", paths, 1)
    assert fingerprint(folder) == before


def test_line_ends_follow_the_checkout(repo, work):
    plant(repo, {path: text.replace(b"\n", b"\r\n") for path, text in BEFORE.items()})
    assert apply_to(repo, *work(BEFORE, {"a": EDITS["a"], "old/c": None})).only_copies == ()
    assert files_in(repo) == {"a": EDITS["a"].replace(b"\n", b"\r\n"), "d/b": b"b\r\n"}


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_what_git_could_not_give_back_is_told_from_the_rest(tmp_path, work, monkeypatch, hashes):
    monkeypatch.setenv("GIT_DEFAULT_HASH", hashes)
    folder = make_repo(tmp_path / "repo", {f"pkg/{name}": name for name in ("clean", "dirty", "staged")}) / "pkg"
    make_repo(folder / "inner", {"clean": "inner"})
    git(plant(folder, {"dirty": b"mine", "staged": b"mine", "untracked": b"mine"}), "add", "staged")
    edits = {"clean": b"", "dirty": b"", "staged": None, "untracked": None, "inner/clean": None}
    assert apply_to(folder, *work(folder, edits)).only_copies == ("dirty", "untracked")


@pytest.mark.parametrize("in_the_box", [{}, {"d/b": b"b\n"}], ids=["as a new file", "as a changed one"])
def test_a_file_that_a_sparse_checkout_leaves_out_is_not_replaced(repo, work, in_the_box):
    git(repo, "sparse-checkout", "set", "--cone", "old")
    run, before = work(in_the_box, {"d/b": b"b\nmore\n"}), fingerprint(repo)
    with pytest.raises(Conflict) as conflict:
        apply_to(repo, *run)
    assert (conflict.value.kind, conflict.value.paths, fingerprint(repo)) == ("sparse", ("d/b",), before)


def test_a_patch_cannot_plant_a_journal(repo, work):
    with pytest.raises(InputError):
        apply_to(repo, *work(BEFORE, {f"d/{STAGING}/journal.json": b"[[], []]"}))
    assert files_in(repo) == BEFORE


STEPS = (
    r"echo 2 >> a; printf '\0\1' > 'é x.bin'; rm b; ln -s a link; chmod +x d/c",
    "echo 2 >> a; echo back > b; rm link; mkdir link; echo in > link/file; mv d/c c; rmdir d",
    "rm -r link; echo file > d; chmod -x c; : > empty",
    "git checkout -q . ; git clean -fdq",
)


def test_a_checkout_follows_the_workspace_through_each_apply(tmp_path, record, checkout):
    repo = make_repo(tmp_path / "repo", {"a": "1\r\n", "b": "no end", "d/c": "c\n"})
    baseline = record(repo)
    workspace, earlier = checkout(baseline), b""
    for step in STEPS:
        subprocess.run(step, shell=True, cwd=workspace, check=True)
        patch = patch_of(baseline, workspace).data
        assert apply_to(repo, baseline, patch, earlier).only_copies == ()
        assert (files_in(repo), sorted(os.listdir(repo))) == (files_in(workspace), sorted(os.listdir(workspace))), step
        earlier = patch
    assert earlier == b""


FIRST = {"a": numbered(n6="fix"), "d/b": b"B\n", "junk": b"j\n"}


@pytest.mark.parametrize(
    ("between", "kept", "reverted"),
    [
        ({"a": numbered(n6="better")}, {"a": numbered(n6="better", n18="more")}, ()),
        ({"junk": None, "d/b": b"b\n"}, {"junk": None, "d/b": b"b\n"}, ("d/b", "junk")),
        (BEFORE, {}, ()),
        (BEFORE | {"junk": None}, {}, ()),
    ],
    ids=["edited", "partly taken out", "git checkout", "all taken out"],
)
def test_what_the_user_did_between_two_applies(tmp_path, work, between, kept, reverted):
    second, folder = FIRST | {"a": numbered(n6="fix", n18="more"), "extra": b""}, plant(tmp_path / "plain", BEFORE)
    (baseline, earlier), (_, patch) = work(BEFORE, FIRST), work(BEFORE, second)
    apply_to(folder, baseline, earlier)
    assert apply_to(plant(folder, between), baseline, patch, earlier).reverted == reverted
    assert files_in(folder) == {path: text for path, text in (BEFORE | second | kept).items() if text is not None}
    apply_to(folder, baseline, patch, patch)  # Asked for again, the rest goes in too.
    assert {path: files_in(folder)[path] for path in reverted} == {path: second[path] for path in reverted}

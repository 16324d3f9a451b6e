"""What set-up made is in every workspace, and in no patch."""

import pytest

from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch
from tests.support.repos import git, make_repo
from tests.workspaces.trees import Link, Program, apply_to, files_in, numbered, patch_of, plant

SOURCE = {"a.c": b"a\n", "b.c": b"b\n", "lock": numbered(), "stale": b"", ".gitignore": b"*.o\n"}
MADE = {
    "a.o": b"\0",
    "version.h": b"1",
    "deps/tool": Program(b"tool"),
    "deps/link": Link("tool"),
    "deps/clone/.git/HEAD": b"theirs",
    "lock": numbered(n1="set-up"),
    "stale": None,
}


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", SOURCE)


@pytest.fixture
def made(repo, record, checkout, fresh):
    baseline, folder = record(repo), fresh()
    tree = plant(checkout(baseline), MADE)
    (tree / "empty").mkdir()
    baseline.collect(tree, folder)
    return folder


@pytest.fixture
def baseline(repo, record, made):
    return record(repo).with_setup(made)


def test_a_workspace_is_as_set_up_left_it(baseline, checkout):
    tree = checkout(baseline)
    assert files_in(tree) == {path: value for path, value in (SOURCE | MADE).items() if value is not None}
    assert baseline.paths() == tuple(sorted(files_in(tree)))
    assert (tree / "empty").is_dir()
    assert git(tree, "status", "--short") + git(tree, "fsck", "--no-dangling") == ""
    assert patch_of(baseline, tree) == Patch()
    assert files_in(checkout(Baseline(baseline.git_dir))) == SOURCE


def test_changes_to_what_was_made_are_listed_and_left_out(baseline, checkout):
    changes = {"a.c": b"fix\n", "version.h": b"2", "deps/tool": b"hack", "deps/new": b"", "a.o": None}
    patch = patch_of(baseline, plant(checkout(baseline), {**changes, "lock": numbered()}))
    assert (patch.paths, patch.left_out) == (("a.c",), ("deps/new", "deps/tool", "lock", "version.h"))


@pytest.mark.parametrize(
    ("final", "for_the_user"),
    [(numbered(n1="set-up", n20="agent"), numbered(n20="agent")), (numbered(n1="agent"), numbered(n1="agent"))],
    ids=["apart", "same line"],
)
def test_a_file_that_both_changed(repo, baseline, made, checkout, final, for_the_user):
    patch = patch_of(baseline, plant(checkout(baseline), {"lock": final}))
    resumed = Baseline(baseline.git_dir, made)
    assert resumed.read("lock", patch) == files_in(checkout(resumed, patch))["lock"] == final
    assert files_in(checkout(resumed, patch, revert=["lock"]))["lock"] == MADE["lock"]
    apply_to(repo, baseline, patch.data)
    assert (repo / "lock").read_bytes() == for_the_user


def seconds(tree, *names):
    return [int((tree / name).stat().st_mtime) for name in names]


def test_only_patched_sources_are_newer_than_what_was_built(baseline, checkout):
    tree = checkout(baseline, patch_of(baseline, plant(checkout(baseline), {"a.c": b"fix\n"})))
    untouched, built, patched = seconds(tree, "b.c", "a.o", "a.c")
    assert untouched < built < patched


def test_what_was_built_from_other_sources_is_older(repo, made, record, checkout):
    source, built = seconds(checkout(record(plant(repo, {"a.c": b"later\n"})).with_setup(made)), "a.c", "a.o")
    assert built < source


def test_a_cached_set_up_does_not_undo_later_edits(repo, made, record):
    baseline = record(plant(repo, {"lock": b"later", "stale": b"later", "version.h": b"later"})).with_setup(made)
    assert [baseline.read(path) for path in ("lock", "stale", "version.h", "a.o")] == [b"later"] * 3 + [b"\0"]


def test_the_ignored_files_of_a_folder(repo, record, checkout, fresh):
    make_repo(repo / "module", {"m.c": "m"})
    baseline, folder = record(plant(repo, {"a.o": b"built"})), fresh()
    baseline.collect(repo, folder)
    assert files_in(checkout(baseline.with_setup(folder))) == SOURCE | {"a.o": b"built", "module/m.c": b"m"}

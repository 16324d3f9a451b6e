"""A copy that is used again shows nothing of what was done in it."""

import mmap
import os
import shutil
import stat

import pytest

from loopbox.base.deadline import Deadline
from loopbox.workspaces.copies import Copies
from tests.support.repos import fingerprint, git, make_repo
from tests.workspaces.trees import files_in, patch_of, plant

FILES = {"a": b"aaaa", "b": b"bbbb", "dir/c": b"cccc", "dir/deep/d": b"dddd"}


def same_size_and_time(tree):
    was = (tree / "a").stat()
    (tree / "a").write_bytes(b"evil")
    os.utime(tree / "a", ns=(was.st_atime_ns, was.st_mtime_ns))


def through_a_map(tree):
    with open(tree / "a", "r+b") as file, mmap.mmap(file.fileno(), 4) as mapped:
        mapped[:] = mapped[:].upper()


def swapped(tree):
    for old, new in ("at", "ba", "tb"):
        (tree / old).rename(tree / new)


def folder_to_link(tree):
    (tree / "dir").rename(tree / "moved")
    (tree / "dir").symlink_to(tree.parents[2] / "outside")


def in_git(tree):
    git(plant(tree, {"a": b"evil", ".git/hooks/pre-commit": b"evil"}), "commit", "-qam", "Evil")
    next(tree.glob(".git/objects/pack/*.pack")).write_bytes(b"evil")


def attributes(tree):
    for path in (tree, tree / "dir", tree / "a"):
        try:
            os.setxattr(path, "user.note", b"evil")
        except (OSError, AttributeError):
            pytest.skip("no extended attributes here")


TRACES = [
    *(same_size_and_time, through_a_map, swapped, folder_to_link, in_git, attributes),
    lambda tree: plant(tree, {"new": b"", "dir/__pycache__/c.pyc": b""}),
    lambda tree: (tree / "dir/empty").mkdir(),
    lambda tree: os.mkfifo(tree / "dir/pipe"),
    lambda tree: shutil.rmtree(tree / "dir"),
    lambda tree: [path.chmod(0) for path in (tree / "dir/c", tree / "dir/deep", tree)],
    lambda tree: ((tree / "b").unlink(), (tree / "b").hardlink_to(tree / "a")),
    lambda tree: os.utime(tree / "dir/c", (1, 1)),
]


def state(tree):
    """The index differs by its inodes alone."""
    paths = [tree, *tree.rglob("*")]
    notes = [os.listxattr(path, follow_symlinks=False) for path in paths] if hasattr(os, "listxattr") else []
    return (
        {path: found for path, found in fingerprint(tree).items() if path != ".git/index"},
        stat.S_IMODE(tree.stat().st_mode),
        {name for names in notes for name in names},
        [(tree / "dir/c").stat().st_mtime, (tree / "a").stat().st_nlink],
        git(tree, "status", "--short"),
    )


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize("leave", TRACES)
def test_nothing_is_left_for_the_next_check(tmp_path, record, checkout, leave, ahead):
    baseline, outside = record(make_repo(tmp_path / "repo", FILES)), plant(tmp_path / "outside", {"c": b"mine"})
    first, second = (patch_of(baseline, plant(checkout(baseline), edits)) for edits in ({"x/y": b""}, {"z": b""}))
    copies = Copies(baseline, tmp_path / "scratch")
    with copies.lend(first, (), Deadline()) as tree:
        leave(tree)
    if ahead:
        copies.get_ready(Deadline())
    with copies.lend(second, (), Deadline()) as tree:
        assert state(tree) == state(checkout(baseline, second))
    copies.close()
    assert (files_in(outside), list((tmp_path / "scratch").iterdir())) == ({"c": b"mine"}, [])


def test_a_copy_that_was_made_ready_takes_any_patch_and_is_then_searched_whole_again(tmp_path, record, checkout):
    baseline = record(make_repo(tmp_path / "repo", FILES))
    shutil.rmtree((edited := checkout(baseline)) / "dir")
    patch, copies = patch_of(baseline, plant(edited, {"dir": b"a file now"})), Copies(baseline, tmp_path / "scratch")
    with copies.lend(None, (), Deadline()):
        pass
    copies.get_ready(Deadline())
    with copies.lend(patch, (), Deadline()) as tree:
        assert files_in(tree) == files_in(edited)
        plant(tree, {".git/objects/pack/left": b""})
    with copies.lend(None, (), Deadline()) as tree:
        assert state(tree) == state(checkout(baseline))


def test_only_what_differs_is_written_again_and_a_secret_ends_a_copy(tmp_path, record):
    copies = Copies(record(make_repo(tmp_path / "repo", FILES)), tmp_path / "scratch")
    with copies.lend(None, (), Deadline()) as tree:
        untouched = (plant(tree, {"a": b""}) / "dir/c").stat()
    if not tree.exists():
        pytest.skip("this file system hides some writes, so no copy is used twice")
    with copies.lend(None, (), Deadline(), last_use=True) as tree:
        assert ((tree / "dir/c").stat().st_ctime_ns, files_in(tree)) == (untouched.st_ctime_ns, FILES)
    assert not tree.exists()

"""Runs share a large source, and yet each is whole."""

import os
import random
import shutil
import time

import pytest

from loopbox.base import workers
from loopbox.base.deadline import Deadline
from loopbox.base.tree import tree_size
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.store.foreign import copy_recorded, rebuild
from loopbox.workspaces.store.parts import Signposts
from loopbox.workspaces.store.snapshot import PACKS
from tests.support.repos import git, make_repo
from tests.workspaces.trees import apply_to, files_in, patch_of, plant

SIZE = 400 * 10_000


@pytest.fixture
def repo(tmp_path):
    chance = random.Random(0)
    repo = make_repo(tmp_path / "repo", {f"d{n % 7}/f{n}": chance.randbytes(10_000) for n in range(400)})
    time.sleep(0.1)  # A file that was written just now is always read.
    return repo


def inodes(baseline):
    return {path.stat().st_ino for path in (baseline.git_dir / PACKS).iterdir()}


def test_an_edit_costs_about_one_part(repo, tmp_path, record, checkout):
    used = tree_size(tmp_path)
    first, same, of_commit = record(repo), record(repo), record(repo, ref="HEAD")
    assert inodes(first) == inodes(same) == inodes(of_commit)
    was = (repo / "d0/f0").stat()
    (repo / "d0/f0").write_bytes(bytes(10_000))
    os.utime(repo / "d0/f0", ns=(was.st_atime_ns, was.st_mtime_ns))
    edited = record(repo)
    assert tree_size(tmp_path) - used < 1.4 * SIZE
    tree = checkout(edited)
    assert (files_in(tree), git(tree, "status", "--short"), git(tree, "fsck", "--strict")) == (files_in(repo), "", "")
    assert all(path.stat().st_nlink == 1 for path in tree.rglob("*") if path.is_file())


def test_a_run_needs_neither_its_source_nor_another_run(repo, tmp_path, home, record, checkout):
    files, first, second = files_in(repo), record(repo), record(repo)
    moved = shutil.copytree(second.git_dir, tmp_path / "elsewhere/baseline.git")
    for gone in (repo, first.git_dir, home / "parts"):
        shutil.rmtree(gone)
    assert files_in(checkout(Baseline(second.git_dir))) == files
    shutil.rmtree(second.git_dir)
    rebuild(moved, Deadline())
    copy_recorded(moved, tmp_path / "copy", Deadline())
    baseline, target = Baseline(tmp_path / "copy"), plant(tmp_path / "target", files)
    apply_to(target, baseline, patch_of(baseline, plant(checkout(baseline), {"d0/f0": b"new"})).data)
    assert files_in(target) == files | {"d0/f0": b"new"}


def test_a_damaged_part_is_not_passed_on(repo, record, checkout):
    for pack in (record(repo).git_dir / PACKS).glob("*.pack"):
        pack.chmod(0o644)
        pack.write_bytes(pack.read_bytes()[:-30] + bytes(30))
    assert files_in(checkout(record(repo))) == files_in(repo)


def test_a_box_sees_nothing_of_another_runs_files(repo, record, checkout):
    record(plant(repo, {"d0/f00-private": b"of the other run"}))
    tree = checkout(record(repo, ref="HEAD"))
    assert "of the other run" not in git(tree, "cat-file", "--batch-all-objects", "--batch")


def test_sharing_goes_on_when_the_first_run_is_removed(repo, home, record):
    first, second = record(repo), record(repo)
    shutil.rmtree(first.git_dir)
    Signposts(home).mend([second.git_dir / PACKS])
    third = record(repo)
    assert inodes(third) == inodes(second)
    for baseline in (second, third):
        shutil.rmtree(baseline.git_dir)
    Signposts(home).mend([])
    assert list((home / "parts").iterdir()) == []


def test_worker_processes_give_the_same(repo, record, checkout, monkeypatch):
    monkeypatch.setattr(workers, "_PER_WORKER", 1)
    monkeypatch.setattr("loopbox.workspaces.store.checkout._AT_ONCE", 50)
    baseline = record(repo)
    assert (baseline.id, files_in(checkout(baseline))) == (git(repo, "rev-parse", "HEAD:").strip(), files_in(repo))

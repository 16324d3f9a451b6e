import os
import threading

import pytest

from loopbox.base.tree import Tree, read_inside, remove_tree, tree_size, write_inside
from tests.support.users import not_root
from tests.workspaces.trees import Link, Program, files_in, plant


@pytest.fixture
def outside(tmp_path):
    folder = plant(tmp_path / "outside", {"canary": b"canary"})
    yield folder
    assert files_in(folder) == {"canary": b"canary"}


@pytest.fixture
def linked(tmp_path, outside):
    links = {"file": Link(str(outside / "canary")), "folder": Link(str(outside))}
    return plant(tmp_path / "tree", {"real/file": b"real", **links})


def test_only_a_regular_file_within_the_limit_is_read(linked):
    os.mkfifo(linked / "fifo")
    assert read_inside(linked, "real/file", 4) == b"real"
    assert read_inside(linked, "real/file", 3) is None
    for name in ("file", "folder/canary", "fifo", "real", "../outside/canary", str(linked / "real/file"), "no", "\0"):
        assert read_inside(linked, name, 100) is None


def test_writing_replaces_what_is_in_the_way(linked):
    write_inside(linked, "file", b"one", 0o644)
    write_inside(linked, "folder/canary", b"two", 0o100755)
    write_inside(linked, "real", b"three", 0o644)
    assert files_in(linked) == {"file": b"one", "folder/canary": Program(b"two"), "real": b"three"}
    with pytest.raises(ValueError, match="not a path inside"):
        write_inside(linked, "../outside/canary", b"", 0o644)


def test_writing_does_not_go_through_a_hard_link(linked, outside):
    os.link(outside / "canary", linked / "hard")
    write_inside(linked, "hard", b"new", 0o644)
    assert (linked / "hard").read_bytes() == b"new"


def test_a_folder_swapped_for_a_link_during_reads_never_leads_outside(linked):
    plant(linked, {"real/canary": b"inside"})
    stop = threading.Event()

    def swap():
        while not stop.is_set():
            for name in ("real", "folder"):
                (linked / name).rename(linked / "moving")
                (linked / "moving").rename(linked / name)

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        seen = {read_inside(linked, "moving/canary", 100) for _ in range(2000)}
    finally:
        stop.set()
        thread.join()
    assert seen <= {None, b"inside"}


def test_removing_and_measuring_follow_no_link(linked, outside):
    before = tree_size(linked)
    plant(linked, {"big": os.urandom(200_000)})
    os.link(linked / "big", linked / "again")
    with open(linked / "sparse", "wb") as file:
        file.truncate(1 << 30)
    assert 200_000 <= tree_size(linked) - before < 300_000
    remove_tree(linked / "folder")
    remove_tree(linked)
    remove_tree(linked)
    assert not linked.exists()
    assert tree_size(linked) == 0


def test_nesting_deeper_than_any_path(tmp_path):
    with Tree(tmp_path) as tree:
        os.close(os.open("file", os.O_CREAT, dir_fd=tree.at("deep/" * 1100 + "end", make=True)))
    write_inside(tmp_path, "deep/" * 1100 + "data", os.urandom(50_000), 0o644)
    assert tree_size(tmp_path / "deep") >= 50_000
    remove_tree(tmp_path / "deep")
    assert os.listdir(tmp_path) == []


def test_removing_what_was_locked():
    with not_root() as folder:
        tree = plant(folder / "tree", {"a/b/file": b"x", "c/file": b"x"})
        for name, mode in (("a/b/file", 0), ("a/b", 0), ("a", 0o400), ("c", 0o500), (".", 0)):
            (tree / name).chmod(mode)
        remove_tree(tree)
        assert os.listdir(folder) == []

import pytest

from loopbox.base import trash
from loopbox.ops.gc import on_disk
from tests.support.cli import wait_until
from tests.workspaces.trees import Link, files_in, plant


@pytest.mark.parametrize("large", [2, 5000])
def test_a_copy_goes_at_once_and_its_space_soon_after(tmp_path, home, monkeypatch, large):
    monkeypatch.setattr(trash, "_LARGE", large)
    outside = plant(tmp_path / "outside", {"mine": b""})
    copy = plant(tmp_path / "copy", {"a/b": b"", "c": b"", "link": Link(str(outside))})
    trash.throw_away(copy)
    assert (copy.exists(), (home / "trash").exists()) == (False, large == 2)
    wait_until(lambda: not list(home.glob("trash/*")))
    assert files_in(outside) == {"mine": b""}


def test_gc_removes_what_a_kill_left(home):
    plant(home / "trash", {"left/a": b""})
    [item] = [item for item in on_disk(3600).garbage if "discarded" in item.what]
    item.remove()
    assert list(home.glob("trash/*")) == []

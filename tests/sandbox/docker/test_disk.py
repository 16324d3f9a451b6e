"""What boxes write outside the host's folders is measured."""

import pytest

from loopbox.base.deadline import Deadline
from tests.support.boxes import MIB, Place, new_run_id, out


def fill(box, *paths):
    out(box, " && ".join(f"head -c {3 * MIB} /dev/urandom >{path}" for path in paths))


def megabytes(place, run_id, limit=0):
    return round(place.engine.disk_used(run_id, Deadline(), limit=limit) / MIB)


def test_a_mounted_workspace_and_memory_do_not_count(anywhere, folder):
    with anywhere.open(folder, run_id=(run_id := new_run_id())) as box:
        fill(box, "big", "/tmp/big")
        assert megabytes(anywhere, run_id) == 0


@pytest.mark.parametrize(
    ("settings", "paths"),
    [({"writable_root": True, "user": "0"}, ["/big"]), ({"installer": True}, ["/big", "/tmp/big"])],
    ids=["writable root", "set-up"],
)
def test_a_writable_root_counts_for_its_own_run_while_its_box_stands(on_busybox, folder, settings, paths):
    with on_busybox.open(folder, run_id=(run_id := new_run_id()), **settings) as box:
        fill(box, *paths)
        assert (megabytes(on_busybox, run_id), megabytes(on_busybox, "another")) == (3 * len(paths), 0)
        box.container.remove()
        assert megabytes(on_busybox, run_id) == 3 * len(paths)
    assert megabytes(on_busybox, run_id) == 0


def test_a_carried_workspace_and_an_images_own_volume_count(docker_engine, make_image, folder, monkeypatch):
    place = Place(docker_engine, make_image("VOLUME /data"))
    monkeypatch.setattr(docker_engine, "_may_mount", lambda identity: False)
    with place.open(folder, run_id=(run_id := new_run_id()), user="0") as box:
        out(box, "mkdir locked")
        fill(box, "locked/big", "/data/big")
        out(box, "chmod 0 locked")
        assert megabytes(place, run_id) == 6


def test_the_root_is_measured_only_when_it_may_have_passed_the_limit(on_busybox, folder):
    with on_busybox.open(folder, run_id=(run_id := new_run_id()), writable_root=True, user="0") as box:
        fill(box, "/big")
        assert megabytes(on_busybox, run_id, limit=MIB * MIB) == 0
        assert megabytes(on_busybox, run_id, limit=1024) == 3

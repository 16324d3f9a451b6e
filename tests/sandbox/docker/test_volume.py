"""A workspace carried by archive ends up on the host as if it had been mounted."""

import io
import os
import stat
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import SandboxError
from loopbox.base.tree import Tree
from loopbox.sandbox.docker.archive import unpack
from loopbox.sandbox.docker.listing import parse_listing
from tests.support.boxes import made_by, new_run_id, out, run
from tests.support.cli import wait_until
from tests.support.repos import fingerprint, write_files

FILES = {"same": "same", "edit": "old", "gone/deep/file": "x", "to-folder": "x", "to-link/file": "x", "mode": "x"}
CHANGES = r"""
printf new >edit; chmod +x mode; rm -r gone to-folder to-link; mkdir -p to-folder/empty; ln -s /etc to-link
for name in 'é x' '-rf' 'back\nslash' "it's" '*' 'two
lines' "$(printf 'latin\351')" "$(printf %0200d 1)"; do printf %s "$name" >"./$name"; done
seq 200000 >big; ln big hard; ln -s absent dangling; : >nothing
"""


@pytest.fixture(params=["docker", pytest.param("busybox", marks=pytest.mark.slow)])
def carrying(request, monkeypatch):
    place = request.getfixturevalue(f"on_{request.param}")
    monkeypatch.setattr(place.engine, "_may_mount", lambda identity: False)
    return place


def test_every_kind_of_change_comes_back(carrying, tmp_path):
    folder, twin = (write_files(tmp_path / name, FILES) for name in ("workspace", "twin"))
    subprocess.run(["sh", "-ec", CHANGES], cwd=twin, check=True, umask=0o022)
    run_id = new_run_id()
    with carrying.open(folder, run_id=run_id) as box:
        assert out(box, f"set -e\n{CHANGES}\nmkfifo pipe; whoami") == "loopbox\n"
        assert (folder / "edit").read_text() == "old"
        box.sync(deadline=Deadline())
        assert fingerprint(folder) == fingerprint(twin)

        for text in ("one", "two"):  # of one length, within a second
            out(box, f"printf {text} >edit")
            box.sync(deadline=Deadline())
            assert (folder / "edit").read_text() == text

        out(box, "sleep 1")
        box.sync(deadline=Deadline())
        fetched = (folder / "big").stat().st_ctime_ns
        out(box, "echo unsynced >last")
        box.container.remove()
        assert run(box, "cat last").stdout.head == b"unsynced\n"
    assert (folder / "last").exists()
    assert (folder / "big").stat().st_ctime_ns == fetched
    assert not made_by(carrying.engine.api, run_id)


def test_work_comes_back_when_a_run_is_cut_short(on_busybox, folder, monkeypatch):
    monkeypatch.setattr(on_busybox.engine, "_may_mount", lambda identity: False)

    def cut_short():
        with on_busybox.open(folder) as box:
            out(box, "echo work >kept")
            raise Cancelled("interrupted")

    with pytest.raises(Cancelled):
        cut_short()
    assert (folder / "kept").read_text() == "work\n"


def test_the_volume_can_be_read_only_and_goes_with_the_lifelines(on_busybox, folder, monkeypatch):
    monkeypatch.setattr(on_busybox.engine, "_may_mount", lambda identity: False)
    api, run_id = on_busybox.engine.api, new_run_id()
    with on_busybox.open(folder, run_id=run_id, read_only_workspace=True, workdir="/srv/my app") as box:
        assert "Read-only" in run(box, "touch new").stderr.text(200)
        for container in (box._volume._holder, box.container):
            container._lifeline.close()
        wait_until(lambda: not made_by(api, run_id), 20)


def test_a_folder_that_the_engine_cannot_see_is_noticed(on_busybox, bubblewrap_engine, folder):
    """In a mount namespace, as in a container: the engine has an empty folder at the very same path."""
    script = f"""
from pathlib import Path
from loopbox.sandbox.engines import connect
from tests.support.boxes import Place, out
engine, folder = connect("docker"), Path({str(folder)!r})
folder.mkdir()
(folder / "in").write_text("here")
with Place(engine, {on_busybox.image!r}).open(folder) as box:
    out(box, "cp in out")
print(box.mounted, (folder / "out").read_text())
engine.close()
"""
    command = [
        bubblewrap_engine.program,
        "--dev-bind",
        "/",
        "/",
        "--tmpfs",
        folder.parent,
        sys.executable,
        "-c",
        script,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.stdout == "False here\n", done.stderr
    assert not any(folder.iterdir())


def listing(*entries):
    rows = [f"{mode:x} 1 1 1 stamp/{name}" for name, mode in ((".", stat.S_IFDIR), *entries)]
    return parse_listing("".join(f"{row}//\n" for row in ("9", *rows)).encode())


def archive(*members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as file:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, link, 0o6755
            file.addfile(member)
    data.seek(0)
    return data


def test_a_listing_holds_no_path_that_leads_outside():
    odd = ["/abs", "../up", "./..", "./../up", "./link/below", "./absent/below", "./."]
    found = listing(("./link", stat.S_IFLNK), ("./device", stat.S_IFCHR), *((name, stat.S_IFDIR) for name in odd))
    assert list(found) == [b"link"]


@pytest.mark.parametrize("text", [b"", b"9//\n", b"9//\nnonsense//\n"])
def test_a_failed_listing_is_not_an_empty_workspace(text):
    with pytest.raises(SandboxError, match="find, stat and tar"):
        parse_listing(text)


def test_unpacking_writes_only_what_was_asked_for_and_follows_no_link(folder, tmp_path):
    outside = write_files(tmp_path / "outside", {"canary": "safe"})
    before = fingerprint(outside)
    (folder / "file").symlink_to(outside / "canary")
    (folder / "link").symlink_to(outside)
    with Tree(folder) as copy:
        members = [(name, tarfile.REGTYPE, "") for name in ("./file", "./unasked", "../outside/canary")]
        written = unpack(copy, archive(*members, ("./device", tarfile.CHRTYPE, "")), [b"file", b"device"])
        unpack(copy, archive(("./link/canary", tarfile.REGTYPE, "")), [b"link/canary"])
        with pytest.raises(SandboxError, match="damaged"):
            unpack(copy, archive(("./hard", tarfile.LNKTYPE, str(outside / "canary"))), [b"hard"])
    assert written == [b"file"]
    assert sorted(os.listdir(folder)) == ["file", "link"]
    assert not (folder / "link").is_symlink()
    assert (folder / "file").lstat().st_mode == stat.S_IFREG | 0o755
    assert fingerprint(outside) == before


def test_a_link_that_climbs_out_is_carried_and_nothing_is_mounted_by_its_path(carrying, tmp_path):
    folder = write_files(tmp_path / "workspace", {"sub/file": ""})
    for name, target in {"LICENSE": "../LICENSE", "sub/it's": "../../x y"}.items():
        (folder / name).symlink_to(target)
    before = fingerprint(folder)
    with carrying.open(folder) as box:
        assert out(box, "readlink LICENSE; whoami; grep -c localhost /etc/hosts; ! touch /etc/new").split() == [
            "../LICENSE",
            "loopbox",
            "2",
        ]
        mounts = carrying.engine.api.inspect_container(box.container.id)["Mounts"]
        assert {mount["Type"] for mount in mounts} == {"volume"}
    assert fingerprint(folder) == before

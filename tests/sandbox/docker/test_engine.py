"""What only a container has: images, users, set-up, and an engine that may fail."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.sandbox.docker import leftovers
from loopbox.sandbox.docker.box import Blueprint, Mount, container_config
from loopbox.sandbox.docker.container import bare_config
from loopbox.sandbox.identity import Identity
from loopbox.sandbox.policy import Policy
from tests.support.boxes import MIB, execute, made_by, new_run_id, out, run
from tests.support.cli import wait_until

ROOT = Path(__file__).parents[3]
PRELUDE = """
import os, sys, time
from pathlib import Path
from loopbox.sandbox.engines import connect
from tests.support.boxes import *
engine = connect("docker")
place, folder, run_id = Place(engine, sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
"""


def python(script, *args):
    return [sys.executable, "-c", PRELUDE + script, *map(str, args)]


@pytest.fixture
def api(docker_engine):
    return docker_engine.api


@pytest.fixture(scope="module")
def odd_image(make_image):
    files = {
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\n",
        "etc/group": b"root:x:0:\napp:x:1600:",
        "opt/tools/by-env": b"#!/bin/sh\necho found",
        "tmp/left": b"",
    }
    changes = ['ENTRYPOINT ["/bin/false"]', 'CMD ["serve"]', "ENV PATH=/opt/tools:/bin", "USER app", "WORKDIR /opt"]
    return make_image(*changes, files=files)


def test_limits_are_set_and_secrets_are_not_recorded(on_busybox, api, folder):
    run_id = new_run_id()
    with on_busybox.open(folder, run_id=run_id, cpus=4096, env={"TOKEN": "s3cret"}) as box:
        job = box.start("sleep 600", deadline=Deadline())
        assert out(box, f"echo $TOKEN; kill -0 {job.id}; ! kill -0 1 2>/dev/null") == "s3cret\n"
        state = api.inspect_container(box.container.id)
        assert "s3cret" not in json.dumps([state, *map(api.exec_inspect, state["ExecIDs"])])
        host = state["HostConfig"]
        assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (2048 * MIB, 2048 * MIB, 512)
        assert host["NanoCpus"] == api.info()["NCPU"] * 10**9
        assert made_by(api, run_id)
    assert not made_by(api, run_id)


def test_an_entrypoint_is_ignored_and_the_images_path_and_accounts_are_kept(on_busybox, odd_image, folder):
    with on_busybox.open(folder, image=odd_image) as box:
        assert out(box, "by-env; id -u app; whoami; id -gn") == "found\n1500\nloopbox\nloopbox\n"
        assert execute(box, "by-env").stdout.head == b"found\n"


@pytest.mark.parametrize(("user", "expected"), [("app", "1500 1600 app"), ("65533:7", "65533 7 loopbox")])
def test_a_chosen_user_owns_the_workspace(on_busybox, odd_image, folder, user, expected):
    (folder / "file").touch(0o600)
    with on_busybox.open(folder, image=odd_image, user=user) as box:
        assert out(box, "echo x >file; echo $(id -u) $(id -g) $(whoami); ! kill -0 1 2>/dev/null").strip() == expected
    assert (folder / "file").read_text() == "x\n"


def test_root_with_a_writable_root_still_has_no_capabilities(on_busybox, folder):
    with on_busybox.open(folder, user="root", writable_root=True) as box:
        assert out(box, "touch /new; whoami; grep CapEff /proc/self/status").split() == ["root", "CapEff:", "0" * 16]


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"user": "nobody-here"}, InputError, "no user 'nobody-here'"),
        ({"user": "1:nogroup-here"}, InputError, "no group"),
        ({"runtime": "no-such-runtime"}, InputError, "It has: .*run"),
        ({"image": "loopbox-test-absent:1"}, SandboxError, "loopbox-test-absent"),
    ],
)
def test_what_the_engine_lacks_is_named(on_busybox, api, folder, settings, error, words):
    run_id = new_run_id()
    with pytest.raises(error, match=words), on_busybox.open(folder, run_id=run_id, **settings):
        pass
    assert not made_by(api, run_id)


def test_an_image_without_a_shell_is_refused_clearly(on_busybox, make_image, api, folder):
    run_id, image = new_run_id(), make_image(without=["sh"])
    with pytest.raises(SandboxError, match="needs a POSIX sh"), on_busybox.open(folder, image=image, run_id=run_id):
        pass
    assert not made_by(api, run_id)


def test_set_up_becomes_an_image_with_the_original_settings(on_busybox, odd_image, api, folder):
    for image in (odd_image, on_busybox.image):
        tag = f"loopbox-test-{new_run_id()}:done"
        with on_busybox.open(folder, image=image, installer=True, env={"TOKEN": "s3cret"}) as box:
            script = "echo echo installed >/bin/new; chmod +x /bin/new; echo $TOKEN >/tmp/t; touch made; chown 9:9 made"
            assert execute(box, "sh", "-ec", script).exit_code == 0
            assert out(box, "grep CapEff /proc/self/status").split()[1] == "00000000000000db"
            assert box.commit(tag) == tag
        try:
            assert (folder / "made").stat().st_uid == os.getuid()
            assert "s3cret" not in json.dumps([api.inspect_image(tag), api.history(tag)])
            before, after = (api.inspect_image(name)["Config"] for name in (image, tag))
            for key, default in {"Entrypoint": [], "Cmd": [], "User": "0", "WorkingDir": "/"}.items():
                assert (after.get(key) or default) == (before.get(key) or default)
            old, new = (dict(item.split("=", 1) for item in config["Env"]) for config in (before, after))
            assert old.items() <= new.items()
            assert not any(after["Labels"].get(name) for name in (leftovers.RUN, leftovers.OWNER))
            assert b"s3cret" not in b"".join(api.get_image(tag))
            if image == odd_image:
                with on_busybox.open(folder, image=tag) as box:
                    assert out(box, "sh /bin/new") == "installed\n"
        finally:
            api.remove_image(tag)


def test_a_removed_container_is_replaced_and_the_work_kept(on_busybox, api, folder):
    with on_busybox.open(folder) as box, ThreadPoolExecutor(1) as pool:
        out(box, "echo work >kept")
        job = box.start("sleep 600", deadline=Deadline())
        box.container.remove()
        result = run(box, "cat kept")
        assert (result.stdout.head, result.exit_code, result.replaced) == (b"work\n", 0, True)
        assert [(lost.id, lost.exit_code) for lost in box.ended(deadline=Deadline())] == [(job.id, 137)]

        def cut_short(use, *words):
            running = pool.submit(use, box, *words, "echo once >>count; touch begun; sleep 600")
            wait_until(lambda: box.sync(deadline=Deadline()) or (folder / "begun").exists())
            api.remove_container(box.container.id, force=True)
            return running.result()

        result = cut_short(run)
        assert (result.exit_code, result.replaced, result.timed_out) == (137, True, False)
        assert out(box, "cat count; rm begun") == "once\n"
        box.sync(deadline=Deadline())
        with pytest.raises(SandboxError, match="died"):
            cut_short(execute, "sh", "-c")


def test_a_broken_set_up_box_is_not_replaced(on_busybox, folder):
    with on_busybox.open(folder, installer=True) as box:
        box.container.remove()
        with pytest.raises(SandboxError, match="set-up box broke"):
            run(box, "true")


def test_another_caller_can_delete_all_that_is_left(on_busybox):
    """As uid 1234 if the tests run as root, and otherwise as whoever runs them."""
    script = """
import shutil, encodings.idna, netrc
from loopbox.sandbox.shell import channel
channel._supervisor()
if os.getuid() == 0:
    os.chown(folder.parent, 1234, 1234)
    os.setgid(1234); os.setuid(1234)
folder.mkdir()
for settings, uid in (({}, os.getuid()), ({"installer": True}, 0), ({"user": "77"}, 77)):
    with place.open(folder, **settings) as box:
        assert out(box, f"mkdir -p {uid}/deep; touch {uid}/deep/file; id -u") == f"{uid}\\n"
        assert execute(box, "id", "-u").stdout.head == b"%d\\n" % uid
assert {path.lstat().st_uid for path in folder.rglob("*")} == {os.getuid()}
assert len(list(folder.rglob("file"))) == 3
shutil.rmtree(folder)
engine.close()
"""
    parent = Path(tempfile.mkdtemp())
    socket = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
    groups = {"extra_groups": [os.stat(socket).st_gid]} if os.getuid() == 0 and os.path.exists(socket) else {}
    try:
        command = python(script, on_busybox.image, parent / "workspace", "")
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **groups)
        assert done.returncode == 0, done.stderr
        assert os.listdir(parent) == []
    finally:
        shutil.rmtree(parent)


def test_sigkill_leaves_nothing_in_the_engine(on_busybox, api, folder):
    script = """
from loopbox.sandbox.docker.container import Container, bare_config
never_started = Container(engine.api, bare_config(place.image, engine.labels(run_id)))
with place.open(folder, run_id=run_id) as mounted:
    engine._may_mount = lambda identity: False
    with place.open(folder, run_id=run_id) as carried:
        mounted.start("sleep 600", deadline=Deadline())
        execute(carried, "sh", "-c", "echo; sleep 600", sink=lambda *piece: print("running", flush=True))
"""
    run_id = new_run_id()
    with subprocess.Popen(python(script, on_busybox.image, folder, run_id), cwd=ROOT, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"running\n"
            containers = [item for item in made_by(api, run_id) if "Mounts" in item]
            volumes = {
                mount.get("Name") for item in containers for mount in api.inspect_container(item["Id"])["Mounts"]
            }
        finally:
            child.kill()
    assert len(containers) >= 4
    assert volumes - {None, ""}
    wait_until(lambda: not made_by(api, run_id), 20)
    wait_until(lambda: not volumes & {volume["Name"] for volume in api.volumes()["Volumes"] or ()}, 20)


def test_the_lifeline_alone_removes_a_container(on_busybox, api, folder):
    with on_busybox.open(folder) as box:
        out(box, "setsid sleep 600 &")
        box.container._lifeline.close()
        wait_until(lambda: not api.containers(all=True, filters={"id": box.container.id}), 20)


def test_leftovers_are_those_of_dead_processes(on_busybox, docker_engine, api, folder):
    dead, live = new_run_id(), new_run_id()
    with subprocess.Popen(["true"]) as gone:
        pass
    place = docker_engine.labels(dead)[leftovers.OWNER].partition(":")[0]
    labels = {leftovers.RUN: dead, leftovers.OWNER: f"{place}:{gone.pid}:x"}
    api.create_container_from_config(bare_config(on_busybox.image, labels))
    api.create_volume(labels=labels)
    with on_busybox.open(folder, run_id=live):
        found = [item for item in leftovers.find(api) if item.run_id in (dead, live)]
        spared = leftovers.find(api, live_runs=[dead])
    for item in found * 2:
        leftovers.remove(api, item)
    assert [(item.kind, item.run_id) for item in found] == [("container", dead), ("volume", dead)]
    assert not set(found) & set(spared)
    assert not made_by(api, dead)


@pytest.mark.parametrize("selinux", [True, False])
def test_only_the_private_copy_is_mounted_or_relabelled(selinux):
    blueprint = Blueprint(None, Policy("image", "run", runtime="runsc"), {"Id": "i"}, Identity(5, 5), {}, 2, selinux)
    host = container_config(blueprint, [Mount("/runs/1/copy", "/workspace", False)])["HostConfig"]
    assert host["Binds"] == (["/runs/1/copy:/workspace:rw,z"] if selinux else [])
    assert [mount["Source"] for mount in host["Mounts"]] == ([] if selinux else ["/runs/1/copy"])
    assert host["Runtime"] == "runsc"

"""Images and engines that are unlike this machine's."""

import os

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.docker.errors import likely_cause
from loopbox.sandbox.docker.stream import ask, endpoint
from loopbox.sandbox.identity import UNPRIVILEGED, Accounts
from loopbox.sandbox.policy import Policy
from tests.support.boxes import Place, out
from tests.support.cli import write_plan
from tests.support.runs import DONE, broken_repo, receipt_of

ROOTS = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\n",
    "root/.bashrc": b". $HOME/.tool/env\n",
    "root/.tool/env": b"A=found\n",
}


def test_what_the_image_keeps_in_the_users_home_is_found_and_the_home_is_writable(docker_engine, make_image, folder):
    image = make_image(files={**ROOTS, "root/.cache/model": b"kept"})
    with Place(docker_engine, image).open(folder, user="root", shell_init=". ~/.bashrc; export A") as box:
        assert out(box, "echo $A; cat ~/.cache/model; touch ~/new ~/.cache/new") == "found\nkept"


def test_a_program_that_only_root_can_reach_names_user(make_image, tmp_path):
    image = make_image("ENV PATH=/root/bin:/bin", files=ROOTS)
    flags = ("--repo", broken_repo(tmp_path / "repo"), "--plan", write_plan(tmp_path / "plan.json", DONE))
    assert "--user root" in receipt_of("run", "Fix.", *flags, "--image", image, "--check", "tool", status=3)["refusal"]


def test_a_uid_that_a_rootless_engine_cannot_map_is_not_used(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1_234_567)
    uids = [Accounts("", "").identity(Policy("", ""), shifts_uids=shifts).uid for shifts in (False, True)]
    assert uids == [1_234_567, UNPRIVILEGED]


def test_the_likely_cause_of_a_box_that_does_not_start():
    arm = {"Architecture": "aarch64", "DockerRootDir": "/var/lib/docker"}
    assert likely_cause(arm, {"Architecture": "arm64"}) is None
    assert "emulator" in likely_cause(arm, {"Architecture": "amd64"})
    assert "snap" in likely_cause({**arm, "DockerRootDir": "/var/snap/docker/common"}, {})


def test_the_engines_own_message_is_shown(docker_engine):
    api = docker_engine.api
    with pytest.raises(SandboxError, match=r"(?i)no such container"):
        ask("look", lambda: api.get(endpoint(api, "/containers/loopbox-absent/json")).raise_for_status(), Deadline())

import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import SetupError
from loopbox.images.cache import cached_setups, remove_setup
from loopbox.images.setup import set_up
from loopbox.sandbox.policy import Egress, Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from loopbox.workspaces.tree import remove_tree
from tests.support.boxes import Place, made_by, new_run_id, out
from tests.support.cli import call, write_plan
from tests.support.runs import CHECK, DONE, FIX, broken_repo, events, receipt_of, results, sh
from tests.support.web import serve


@pytest.fixture
def baseline(tmp_path):
    return Baseline.record(Source(str(broken_repo(tmp_path / "source"))), tmp_path / "baseline", Deadline())[0]


@pytest.fixture
def prepare(own_cache, docker_engine, shipped, baseline, tmp_path):
    image = shipped("python")

    def prepare(command, deadline=None, secrets=(), **settings):
        tree = tmp_path / new_run_id()
        baseline.checkout(tree, deadline=Deadline())
        policy = Policy(**{"image": image, "run_id": new_run_id(), **settings})
        options = {"deadline": deadline or Deadline(), "progress": print, "secrets": secrets}
        return set_up(docker_engine, policy, tree, baseline, command, **options)

    return prepare


def fetch(url):
    return shlex.join(["python", "-c", f"import urllib.request as r; r.urlopen({url!r})"])


def test_it_is_made_once_kept_in_two_halves_and_made_again_if_one_is_lost(prepare, docker_engine, baseline, tmp_path):
    command = 'echo installed >/opt/tool && mkdir deps && echo "$COLOUR" >deps/one'

    def again(token):
        return prepare(command, env={"COLOUR": "red", "TOKEN": token}, secrets=["TOKEN"])

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(again, ["hunter2", "hunter3"])
    assert {first.cached, second.cached} == {False, True}
    assert (first.image, first.made) == (second.image, second.made)
    assert "hunter" not in str([docker_engine.api.inspect_image(first.image), docker_engine.api.history(first.image)])

    ready, tree = baseline.with_setup(first.made), tmp_path / "workspace"
    ready.checkout(tree, deadline=Deadline())
    assert (tree / "deps/one").stat().st_uid == os.getuid()
    with Place(docker_engine, first.image).open(tree) as box:
        assert out(box, "cat /opt/tool deps/one; touch deps/one") == "installed\nred\n"
    assert not ready.patch(tree, deadline=Deadline()).changes

    with pytest.raises(SetupError):  # Another value is another set-up: this one is run, and fails.
        prepare(command, env={"COLOUR": "red", "TOKEN": "", "PATH": "/nowhere"}, secrets=["TOKEN"])
    remove_tree(first.made)
    third = again("hunter4")
    assert not third.cached
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPBOX_CACHE", str(tmp_path / "another"))
        assert cached_setups(docker_engine) == []
    [listed] = cached_setups(docker_engine)
    assert (listed.image, listed.folder) == (third.image, third.made)
    remove_setup(docker_engine, listed)
    assert not third.made.exists()
    assert not docker_engine.api.images(third.image)


def test_a_deadline_ends_it_and_leaves_nothing(prepare, docker_engine):
    run_id = new_run_id()
    with pytest.raises(Cancelled):
        prepare("sleep 600", Deadline(2), run_id=run_id)
    assert made_by(docker_engine.api, run_id) == []
    assert cached_setups(docker_engine) == []


def test_a_refused_host_is_named_with_the_flag_that_allows_it(prepare):
    with serve({"/": b"private"}) as web, pytest.raises(SetupError, match=f"--allow-host {web.place}"):
        prepare("no_proxy= " + fetch(f"http://{web.place}/"), network=Egress(any_public=True))
    assert web.requests == []


def run(tmp_path, *flags, steps=(FIX, DONE), status=0, files=None, **options):
    folder, plan = broken_repo(tmp_path / "source", **files or {}), write_plan(tmp_path / "plan.json", *steps)
    return receipt_of(
        "run", "Fix.", "--repo", folder, "--check", CHECK, "--plan", plan, *flags, status=status, **options
    )


def test_a_failure_is_a_named_stop_with_the_end_of_the_output(own_cache, tmp_path):
    command = 'seq 100000; echo "token $TOKEN" >&2; gcc --version'
    receipt = run(tmp_path, "--setup", command, "--secret", "TOKEN", status=3, env={"TOKEN": "hunter2"})
    assert (receipt["stopped_because"], receipt["turns"]) == ("setup_failed", 0)
    for part in ("exit code 127", "100000\ntoken ***", "--image build"):
        assert part in receipt["refusal"]
    assert len(receipt["refusal"]) < 2000


def test_only_setup_gets_the_indexs_login_and_a_stale_build_is_named(own_cache, tmp_path):
    with serve({"/simple/": b""}) as index, serve({"/": b"listed"}) as listed:
        command = f"case $PIP_INDEX_URL in *me:hunt*) {fetch(f'http://{index.place}/simple/')};; *) exit 9;; esac"
        steps = (
            sh("env"),
            sh(fetch(f"http://{listed.place}/")),
            sh("no_proxy= " + fetch(f"http://{index.place}/simple/")),
            call("write_file", path="fast.c", content="garbage\n"),
        )
        receipt = run(
            *(tmp_path, "--setup", command, "--host-settings", "--allow-host", listed.place),
            steps=(*steps, FIX, DONE),
            files={"fast.c": "int x;\n"},
            env={"PIP_INDEX_URL": f"http://me:hunter2@{index.place}/simple"},
        )
    assert f"PIP_INDEX_URL=http://{index.place}/simple" in results(receipt["dir"])[0]
    decisions = [(event["port"], event["allowed"]) for event in events(receipt["dir"], "decision")]
    assert decisions == [(index.port, True), (listed.port, True), (index.port, False)]
    assert b"hunter2" not in b"".join(path.read_bytes() for path in Path(receipt["dir"]).glob("*.json*"))
    assert [note["path"] for note in receipt["review"]] == ["fast.c"]

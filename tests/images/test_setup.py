import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import SetupError
from loopbox.base.secrets import Masker
from loopbox.base.tree import remove_tree
from loopbox.images.cache import cached_setups, remove_setup
from loopbox.images.ecosystems.setups import ENVIRONMENT, Step
from loopbox.images.setup import Installed, Installer
from loopbox.images.setup_log import SetupLog
from loopbox.sandbox.policy import Egress, Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source
from tests.support.boxes import MIB, Place, made_by, new_run_id, out
from tests.support.cli import call, write_plan
from tests.support.runs import CHECK, DONE, FIX, broken_repo, events, receipt_of, results, sh
from tests.support.web import serve


@pytest.fixture
def baseline(tmp_path):
    return Baseline.record(Source(str(broken_repo(tmp_path / "source"))), tmp_path / "baseline", Deadline())[0]


@pytest.fixture
def prepare(own_cache, docker_engine, small_image, baseline, tmp_path):
    def prepare(command, deadline=None, secrets=(), progress=print, before_saving=lambda: None, **settings):
        policy = Policy(**{"image": small_image, "run_id": new_run_id(), **settings})
        installer = Installer(
            docker_engine,
            lambda: policy.network,
            tmp_path,
            deadline or Deadline(),
            progress,
            print,
            secrets,
            False,
            before_saving,
        )
        return installer.run(Installed(policy, baseline), Step(command))

    return prepare


def fetch(url):
    return shlex.join(["wget", "-qO-", url])


def test_it_is_made_once_kept_in_two_halves_and_made_again_if_one_is_lost(prepare, docker_engine, baseline, tmp_path):
    command = 'echo installed >/opt/tool && mkdir deps && echo "$COLOUR" >deps/one'

    def again(token):
        return prepare(command, env={"COLOUR": "red", "TOKEN": token}, secrets=["TOKEN"])

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(again, ["hunter2", "hunter2"])
    assert {first.fresh, second.fresh} == {False, True}
    image = first.policy.image
    assert second.policy.image == image
    assert "hunter" not in str([docker_engine.api.inspect_image(image), docker_engine.api.history(image)])

    ready, tree = first.baseline, tmp_path / "workspace"
    ready.checkout(tree, deadline=Deadline())
    assert (tree / "deps/one").stat().st_uid == os.getuid()
    with Place(docker_engine, image).open(tree) as box:
        assert out(box, "cat /opt/tool deps/one; touch deps/one") == "installed\nred\n"
    assert not ready.patch(tree, deadline=Deadline()).changes

    remove_tree(cached_setups(docker_engine)[0].folder)
    third = again("hunter2")
    assert third.fresh
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPBOX_CACHE", str(tmp_path / "another"))
        assert cached_setups(docker_engine) == []
    [listed] = cached_setups(docker_engine)
    assert (listed.image, listed.folder.exists()) == (third.policy.image, True)
    remove_setup(docker_engine, listed)
    assert not listed.folder.exists()
    assert not docker_engine.api.images(listed.image)


def test_a_step_changes_a_copy_of_the_environment_and_a_lost_volume_is_made_again(
    own_cache, docker_engine, small_image, baseline, tmp_path
):
    installer = Installer(docker_engine, lambda: "none", tmp_path, Deadline(), print, print)

    def after(*words):
        state = Installed(Policy(small_image, new_run_id()), baseline)
        for index, word in enumerate(words):
            command = f"cd {ENVIRONMENT}; mkdir -p bin; echo 'echo {word}' >>bin/say; chmod +x bin/say"
            state = installer.run(state, Step(command, {}, saves_image=False, creates=None if index else ENVIRONMENT))
        return state

    def said(state):
        with docker_engine.open(tmp_path / "source", state.for_boxes, Deadline()) as box:
            return out(box, f"say; ! touch {ENVIRONMENT}/new").split()

    both, first = after("one", "two"), after("one")
    assert (said(both), said(first), first.fresh) == (["one", "two"], ["one"], False)
    docker_engine.api.remove_volume(first.policy.volumes[0].name)
    assert (after("one").fresh, after("one", "two").fresh, after("one", "two").fresh) == (True, True, False)


def test_a_wait_in_shell_init_is_shown_and_a_deadline_ends_it_and_leaves_nothing(prepare, docker_engine):
    run_id, deadline, shown = new_run_id(), Deadline(120), []

    def show(text):
        shown.append(text)
        deadline.interrupt()

    waits = "until test -e /opt/tool; do sleep 1; done"
    with pytest.raises(Cancelled):
        prepare("touch /opt/tool", deadline, progress=show, run_id=run_id, shell_init=waits)
    assert "--shell-init" in shown[0]
    assert waits in shown[0]
    assert made_by(docker_engine.api, run_id) == []
    assert cached_setups(docker_engine) == []


def test_its_size_can_be_refused_before_anything_is_kept(prepare, docker_engine):
    run_id = new_run_id()

    def refuse():
        raise OverflowError(docker_engine.disk_used(run_id, Deadline(), limit=MIB * MIB))

    with pytest.raises(OverflowError) as refusal:
        prepare("head -c 3000000 /dev/urandom >/tmp/big", before_saving=refuse, run_id=run_id)
    assert refusal.value.args[0] >= 3_000_000
    assert cached_setups(docker_engine) == []


def test_the_status_follows_the_output_and_is_masked():
    log = SetupLog("install hunter2", "activate", Masker(["hunter2"]), print)
    log.take("stderr", b"")
    assert log.status().endswith("activate")
    log.take("stdout", b"\n")
    assert log.status().endswith("install ***")
    log.take("stdout", b"one\ntwo hunter2\nthree hunt")
    assert log.status().endswith("two ***")


def test_a_refused_host_is_named_with_the_flag_that_allows_it(prepare, shipped):
    with serve({"/": b"private"}) as web, pytest.raises(SetupError, match=f"--allow-host {web.place}"):
        prepare(
            "no_proxy= " + fetch(f"http://{web.place}/"), network=Egress(any_public=True, relay_image=shipped("python"))
        )
    assert web.requests == []


@pytest.fixture
def run(own_cache, small_image, tmp_path):
    def run(*flags, steps=(FIX, DONE), status=0, files=None, **options):
        folder, plan = broken_repo(tmp_path / new_run_id(), **files or {}), write_plan(tmp_path / "plan.json", *steps)
        flags = ("--repo", folder, "--image", small_image, "--check", CHECK, "--plan", plan, *flags)
        return receipt_of("run", "Fix.", *flags, status=status, **options)

    return run


def test_a_failure_is_a_named_stop_with_the_end_of_the_output(run):
    command = 'seq 100000; echo "token $TOKEN" >&2; gcc --version'
    receipt = run("--setup", command, "--secret", "TOKEN", status=3, env={"TOKEN": "hunter2"})
    assert (receipt["stopped_because"], receipt["turns"]) == ("setup_failed", 0)
    for part in ("exit code 127", "100000\ntoken ***", "--image build"):
        assert part in receipt["refusal"]
    assert len(receipt["refusal"]) < 2000


def test_another_value_of_a_secret_is_another_setup_and_the_cache_is_private(run):
    setups = Path(os.environ["LOOPBOX_CACHE"], "setups")
    setups.mkdir()
    setups.chmod(0o755)
    for value in ("hunter2", "hunter3"):
        flags = ("--secret", "TOK", "--setup", "echo $TOK > /etc/app.conf")
        receipt = run(*flags, steps=(sh("cat /etc/app.conf"), FIX, DONE), env={"TOK": value})
    assert "***" in results(receipt["dir"])[0].split()
    assert setups.stat().st_mode & 0o077 == 0


def test_auto_and_commands_all_run_in_order(run):
    flags = ("--setup", "echo first >/opt/order; cd /", "--setup", "auto", "--setup", "ls state.txt >>/opt/order")
    receipt = run(*flags, steps=(sh("cat /opt/order"), FIX, DONE), files={"package.json": "{}"})
    order = [word for word in results(receipt["dir"])[0].split() if word in ("first", "npm", "state.txt")]
    assert [word for word, _ in groupby(order)] == ["first", "npm", "state.txt"]


def test_only_setup_gets_the_indexs_login_and_a_stale_build_is_named(run):
    with serve({"/simple/": b""}) as index, serve({"/": b"listed"}) as listed:
        command = f"case $PIP_INDEX_URL in *me:hunt*) {fetch(f'http://{index.place}/simple/')};; *) exit 9;; esac"
        steps = (
            sh("env"),
            sh(fetch(f"http://{listed.place}/")),
            sh("no_proxy= " + fetch(f"http://{index.place}/simple/")),
            call("write_file", path="fast.c", content="garbage\n"),
        )
        receipt = run(
            *("--setup", command, "--host-settings", "--allow-host", listed.place),
            steps=(*steps, FIX, DONE),
            files={"fast.c": "int x;\n"},
            env={"PIP_INDEX_URL": f"http://me:hunter2@{index.place}/simple"},
        )
    assert f"PIP_INDEX_URL=http://{index.place}/simple" in results(receipt["dir"])[0]
    decisions = [(event["port"], event["allowed"]) for event in events(receipt["dir"], "decision")]
    assert decisions == [(index.port, True), (listed.port, True), (index.port, False)]
    assert b"hunter2" not in b"".join(path.read_bytes() for path in Path(receipt["dir"]).glob("*.json*"))
    assert [note["path"] for note in receipt["review"]] == ["fast.c"]


FLOOD = "head -c 30000000 /dev/urandom >{}"


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        (("--setup", FLOOD.format("/opt/big")), ()),
        (("--setup", FLOOD.format("/tmp/big") + "; sleep 600"), ()),
        (("--writable-root", "--user", "0"), (sh(FLOOD.format("/opt/big") + "; sleep 600"),)),
    ],
    ids=["a quick set-up", "a volume", "a writable root"],
)
def test_the_disk_limit_sees_what_lies_in_the_engine(run, docker_engine, flags, steps):
    limits = ("--max-workspace-size", "10m", "--max-seconds", "60", "--network", "open")
    receipt = run(*flags, *limits, steps=(*steps, FIX, DONE), status=3)
    assert (receipt["stopped_because"], "--max-workspace-size" in receipt["refusal"]) == ("sandbox_error", True)
    assert cached_setups(docker_engine) == made_by(docker_engine.api, receipt["id"]) == []

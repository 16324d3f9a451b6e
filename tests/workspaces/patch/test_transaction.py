"""An apply is ended at each of its steps in turn, in a real process by a real signal."""

import itertools
import json
import os
import signal
import sys
import warnings

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch.apply import plan_apply
from loopbox.workspaces.patch.merge import Conflict
from loopbox.workspaces.patch.scratch import scratch_for
from loopbox.workspaces.patch.transaction import STAGING, transaction
from loopbox.workspaces.source import Source
from tests.support.repos import fingerprint
from tests.support.users import not_root
from tests.workspaces.trees import Link, Program, apply_to, files_in, patch_of, plant

BEFORE = {"a": b"1\n", "link": Link("a"), "was file": b"f", "was folder/in": b"i", "gone/x": b"x", "z": b"1\n"}
AFTER = {"a": Program(b"2\n"), "link": Link("z"), "was file/in": b"F", "was folder": b"I", "n/e/w": b"", "z": b"2\n"}


@pytest.fixture
def run(fresh, record):
    baseline = record(plant(fresh(), BEFORE))
    return baseline, patch_of(baseline, plant(fresh(), AFTER)).data


@pytest.fixture
def scratch(run):
    with scratch_for(run[0].git_dir, Deadline()) as scratch:
        yield scratch


@pytest.fixture
def swapping(scratch, run):
    """`swapping(folder)` plans the apply, and gives the function that carries it out."""

    def swapping(folder):
        swaps = plan_apply(scratch, run[1], folder).swaps

        def swap():
            with transaction(folder, Deadline()) as changing:
                changing.commit(swaps, scratch.blob, Deadline())

        return swap

    return swapping


def mend(folder):
    told = []
    with transaction(folder, Deadline(), lambda: told.append(True)):
        return bool(told)


def ended_at(step, number, work):
    """Do `work` in a child that gets the signal before its step-th change to a folder. False if it had fewer."""
    with warnings.catch_warnings(action="ignore"):  # Other tests leave threads, of which the child needs none.
        child = os.fork()
    if not child:
        steps = itertools.count()

        def watch(event, _):
            if event in ("os.rename", "os.mkdir", "os.rmdir", "os.remove") and next(steps) == step:
                os.kill(os.getpid(), number)

        try:
            sys.addaudithook(watch)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -number)
    return bool(status)


def without_staging(folder):
    return {path: value for path, value in files_in(folder).items() if not path.startswith(STAGING)}


def test_after_a_kill_no_file_is_absent_and_the_next_apply_mends_it(fresh, swapping):
    mended = []
    for step in itertools.count():
        folder = plant(fresh(), BEFORE)
        before = fingerprint(folder)
        if not ended_at(step, signal.SIGKILL, swapping(folder)):
            break
        found = files_in(folder)
        assert all(found[path] in (BEFORE[path], AFTER[path]) for path in BEFORE.keys() & AFTER.keys())
        mended.append(mend(folder))
        assert fingerprint(folder) == before or (files_in(folder) == AFTER and not (folder / "gone").exists())
    assert mended.count(True) >= len(AFTER)


def test_the_mending_may_be_killed_too(fresh, swapping):
    for step in itertools.count():
        folder = plant(fresh(), BEFORE)
        before = fingerprint(folder)
        ended_at(12, signal.SIGKILL, swapping(folder))
        assert without_staging(folder) not in (BEFORE, AFTER)
        killed = ended_at(step, signal.SIGKILL, lambda folder=folder: mend(folder))
        mend(folder)
        assert fingerprint(folder) == before
        if not killed:
            break
    assert step > 5


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_the_last_file(fresh, swapping, number):
    folder = plant(fresh(), BEFORE)
    assert ended_at(6, number, swapping(folder))
    assert files_in(folder) == AFTER


def test_mending_leaves_what_the_user_wrote_after_the_kill(fresh, swapping):
    folder = plant(fresh(), BEFORE)
    ended_at(12, signal.SIGKILL, swapping(folder))
    assert files_in(folder)["a"] == AFTER["a"]
    assert mend(plant(folder, {"a": b"mine", "n/mine": b""}))
    assert files_in(folder) == BEFORE | {"a": b"mine", "n/mine": b""}


def test_a_file_that_is_saved_meanwhile_is_not_overwritten(fresh, swapping):
    folder = plant(fresh(), BEFORE)
    swap, before = swapping(folder), fingerprint(plant(folder, {"z": b"from an editor"}))
    with pytest.raises(Conflict) as conflict:
        swap()
    assert (conflict.value.kind, conflict.value.paths, fingerprint(folder)) == ("busy", ("z",), before)


def test_a_failure_half_way_is_undone():
    with not_root() as top:
        folder = plant(top / "folder", {"a": b"1", "z/kept": b""})
        baseline, _ = Baseline.record(Source(str(folder)), top / "baseline", Deadline())
        patch = patch_of(baseline, plant(top / "final", {"a": b"2", "new/b": b"", "z/kept": b"", "z/new": b""}))
        (folder / "z").chmod(0o555)
        before = fingerprint(folder)
        with pytest.raises(SandboxError) as error:
            apply_to(folder, baseline, patch.data)
        assert (type(error.value.__cause__), fingerprint(folder)) == (PermissionError, before)


def test_applies_that_could_meet_take_turns(tmp_path):
    top = plant(tmp_path / "top", {"one/a": b"", "two/a": b""})
    with transaction(top / "one", Deadline()):
        for folder in (top, top / "one"):
            with pytest.raises(Cancelled), transaction(folder, Deadline(0)):
                pass
        assert not mend(top / "two")


@pytest.mark.parametrize("path", ["../outside", ".git/config", 7])
def test_a_journal_that_came_with_a_clone_reaches_no_further_than_a_patch(tmp_path, path):
    journal = json.dumps([[[path, [0o100644, "0"], None], ["b", [0o100644, "0"], None]], []]).encode()
    folder = plant(tmp_path / "clone", {f"{STAGING}/journal.json": journal, f"{STAGING}/old-0": b"planted"})
    before = fingerprint(tmp_path)
    with pytest.raises(InputError):
        mend(folder)
    assert fingerprint(tmp_path) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another user")
def test_what_root_writes_in_another_users_folder_is_theirs(fresh, run):
    folder = plant(fresh(), BEFORE)
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, 65534, 65534)
    apply_to(folder, *run)
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in folder.rglob("*")} == {(65534, 65534)}

"""`loopbox apply`, from the command line."""

import json
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired
from types import SimpleNamespace

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.checks.notes import HOLDS_SECRET, Review
from loopbox.images.cache import CachedSetup
from loopbox.ops.apply import Delivery
from loopbox.ops.gc import in_engine, on_disk
from loopbox.ops.latest import latest_run_in
from loopbox.record.applied import applies_of
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch.merge import AlreadyApplied, Conflict
from loopbox.workspaces.patch.transaction import STAGING
from tests.loopbox.ops.stored import resumed, stored_batch, stored_run
from tests.loopbox.report.records import cli
from tests.support.cli import call, loopbox, start, write_plan
from tests.support.repos import fingerprint, git, make_repo, write_files
from tests.support.runs import CHECK, DONE, FIX
from tests.workspaces.trees import files_in, numbered, plant


@pytest.fixture(autouse=True)
def _outside_any_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": numbered(), "b": b"b\n"})


def message(repo, branch):
    return git(repo, "log", "-1", "--format=%B", branch)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_the_files_go_in(tmp_path, number):
    before = {f"f{n:03}": numbered() for n in range(300)}
    repo, before["f299"] = make_repo(tmp_path / "repo", before), numbered(n20="uncommitted")
    after = {path: b"new\n" + text for path, text in before.items()}
    stored_run(plant(repo, before), after)
    watched = {path: path.stat().st_ino for path in (repo / "f000", repo / "f299")}
    with start("apply") as process:
        while process.poll() is None and all(
            path.exists() and path.stat().st_ino == was for path, was in watched.items()
        ):
            pass
        process.send_signal(number)
    assert all((repo / path).read_bytes() in (before[path], after[path]) for path in before)
    if number == signal.SIGKILL:
        loopbox("apply")
    assert files_in(repo) == after


def test_two_at_once_give_both_changes(tmp_path):
    many = [f"f{n:03}" for n in range(300)]  # So that the first can be stopped between its reading and its writing.
    repo, ones = make_repo(tmp_path / "repo", dict.fromkeys(many, numbered())), dict.fromkeys(many, numbered(n2="one"))
    runs = [stored_run(repo, edits) for edits in (ones, {"f000": numbered(n18="two")})]
    with start("apply", runs[0].path) as one:
        while one.poll() is None and not any(repo.glob(f"{STAGING}*")):
            pass
        one.send_signal(signal.SIGSTOP)
        with start("apply", runs[1].path) as two:
            with suppress(TimeoutExpired):
                two.wait(3)
            one.send_signal(signal.SIGCONT)
            assert (one.wait(), two.wait()) == (0, 0)
    assert files_in(repo) == {**ones, "f000": numbered(n2="one", n18="two")}


def test_what_git_could_not_give_back_is_named_and_kept(repo):
    plant(repo, {"notes.txt": b"the only copy", "a": numbered(n6="mine")})
    (repo / "notes.txt").chmod(0o600)
    run = stored_run(repo, {"notes.txt": None, "a": numbered(n6="fix"), "b": b""})
    said = cli("apply").stdout
    assert "notes.txt" in said
    shutil.rmtree(run.path)
    kept = Path(re.search(r"/\S+/before", said)[0])
    assert files_in(kept) == {"notes.txt": b"the only copy", "a": numbered(n6="mine"), "b": b"b\n"}
    assert (kept / "notes.txt").stat().st_mode & 0o777 == 0o600
    assert [record.only_copies for record in applies_of(run.path.name)] == [("a", "notes.txt")]


def test_only_an_apply_that_leaves_the_patch_there_is_recorded(repo):
    run = stored_run(repo, {"b": b"fix\n"})
    delivery = Delivery.of(run)
    with pytest.raises(Conflict):
        delivery.to_folder(plant(repo, {"b": b"mine\n"}), Deadline())
    assert applies_of(run.path.name) == []
    for _ in range(2):
        with pytest.raises(AlreadyApplied):
            delivery.to_folder(plant(repo, {"b": b"fix\n"}), Deadline())
    assert [(record.done, record.files) for record in applies_of(run.path.name)] == [(True, {})]


def test_a_failed_patch_needs_force_and_no_force_overrides_a_conflict(repo):
    stored_run(repo, {"a": b"1\n", "b": b"2\n"}, verdict="failed")
    before = fingerprint(plant(repo, {"b": b"mine\n"}))
    assert (cli("apply", "last", "--force").returncode, fingerprint(repo)) == (1, before)
    git(repo, "restore", "b")
    for flags in (("--branch", "try"), ()):
        before = fingerprint(repo)
        assert (cli("apply", "last", *flags).returncode, fingerprint(repo)) == (1, before)
        assert cli("apply", "last", "--force", *flags).returncode == 0
    assert (git(repo, "show", "try:a"), files_in(repo)) == ("1\n", {"a": b"1\n", "b": b"2\n"})


def test_an_edited_patch_needs_force_and_claims_no_pass(repo):
    run = stored_run(repo, {"b": b"fix\n"})
    run.save_patch(run.patch().replace(b"+fix", b"+edited"))
    before = fingerprint(repo)
    assert (cli("apply").returncode, fingerprint(repo)) == (1, before)
    assert cli("apply", "--force", "--branch", "fix").returncode == 0
    assert (git(repo, "show", "fix:b"), "passed" in message(repo, "fix")) == ("edited\n", False)


def test_a_branch_claims_a_pass_only_for_the_files_that_were_checked(repo):
    run = stored_run(plant(repo, {"needed.py": b"uncommitted\n"}), {"b": b"fix\n"})
    done = cli("apply", "--branch", "without")
    assert (done.returncode, "needed.py" in done.stdout) == (0, True)
    assert ("needed.py" in message(repo, "without"), "passed" in message(repo, "without")) == (True, False)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Mine")
    assert Delivery.of(run).to_branch(None, "with", Deadline()).verdict == "passed"
    assert "verdict passed" in message(repo, "with")
    assert git(repo, "log", "-1", "--format=%(trailers:key=Loopbox-Run,valueonly)", "with").strip() == run.path.name


def test_a_bare_command_means_the_latest_run_of_this_repository(repo, tmp_path):
    other, plain = make_repo(tmp_path / "other", {"b": "b\n"}), plant(tmp_path / "plain", {"d/b": b""})
    stored_run(repo, {"b": b"older\n"})
    runs = [
        stored_run(plant(repo, {"d/c": b""}), {"b": b"here\n"}),
        stored_run(plain, {}),
        stored_run(other, {"b": b""}),
    ]
    assert loopbox("diff", cwd=repo / "d").stdout == runs[0].patch().decode()
    assert loopbox("apply", cwd=repo / "d").returncode == 0
    assert ((repo / "b").read_text(), (other / "b").read_text()) == ("here\n", "b\n")
    assert [latest_run_in(folder).run for folder in (plain / "d", tmp_path)] == runs[1:]


@pytest.mark.parametrize("how", ["named", "clone", "worktree", "moved", "file", "remote", "subfolder"])
def test_a_bare_command_knows_its_repository_in_any_form(repo, tmp_path, monkeypatch, how):
    source = {"file": f"file://{repo}", "remote": f"file://{repo}", "subfolder": plant(repo / "d", {"c": b""})}
    run, here, changed = stored_run(source.get(how, repo), {"new": b""}), tmp_path / "here", repo
    other = stored_run(make_repo(tmp_path / "other", {"x": ""}), {"new": b"other"})
    if how in ("clone", "remote"):
        git(tmp_path, "clone", "-q", repo, changed := here)
    elif how == "worktree":
        git(repo, "worktree", "add", "-q", here)
    elif how == "moved":
        changed = repo.rename(here)
    else:
        here, changed = repo, repo / "d" if how == "subfolder" else repo
    flags = ("--repo", here) if how in ("named", "clone", "subfolder") else ()
    if not flags:
        monkeypatch.chdir(here)
        assert latest_run_in(here).run == run
    assert cli("apply", *flags).returncode == 0
    assert ((changed / "new").read_bytes(), applies_of(other.path.name)) == (b"", [])


def test_a_repository_without_runs_never_gets_the_patch_of_another(repo, tmp_path):
    run, other = stored_run(repo, {"b": b"fix\n"}), make_repo(tmp_path / "other", {"b": b"b\n"})
    before = fingerprint(other)
    assert loopbox("apply", "--repo", other).returncode == 2
    done = loopbox("apply", cwd=other)
    assert (done.returncode, run.path.name in done.stderr, fingerprint(other)) == (0, True, before)
    assert (repo / "b").read_text() == "fix\n"


@pytest.mark.parametrize("how", ["merged", "merged and edited", "squashed", "moved", "not merged"])
def test_a_first_patch_counts_as_the_base_however_it_came_in(repo, tmp_path, how):
    run, text = stored_run(repo, {"new": numbered(), "dropped": b""}), numbered()
    assert cli("apply", *(() if how == "moved" else ("--branch", "b"))).returncode == 0
    if how == "moved":
        repo = repo.rename(tmp_path / "moved")
    elif how != "not merged":
        git(repo, "merge", "--squash" if how == "squashed" else "--ff", "b")
    if how == "merged and edited":
        plant(repo, {"new": (text := numbered(n1="mine"))})
    resumed(run, {"new": numbered() + b"more\n"})
    assert cli("apply", "last", "--repo", repo).returncode == 0
    assert files_in(repo) == {"a": numbered(), "b": b"b\n", "new": text + b"more\n"}


def test_a_run_of_release_0_1_is_resumed_after_an_apply_that_left_no_record(image, repo, tmp_path):
    run = stored_run(plant(repo, {"prod.env": b"KEY=k"}), {"new": b"1\n"}, checks=(), personal=False)
    git(repo, "apply", run.path / "patch.diff")
    plan = write_plan(tmp_path / "plan.json", call("write_file", path="new", content="1\n2\n"), DONE)
    done = loopbox("resume", "last", "More", "--plan", plan)
    assert (done.returncode, "prod.env" in done.stderr) == (0, True)
    assert (cli("apply").returncode, (repo / "new").read_text()) == (0, "1\n2\n")


def test_show_and_resume_tell_of_an_edited_patch(repo):
    run = stored_run(repo, {"b": b"fix\n"})
    for edited in (False, True):
        said = [cli(command, "last") for command in ("show", "resume")]
        assert ["patch.diff" in done.stdout + done.stderr for done in said] == [edited, edited]
        run.save_patch(run.patch().replace(b"+fix", b"+edited"))


def test_an_instruction_that_is_not_utf_8_is_refused(repo):
    trace = stored_run(repo, {}).trace
    before, done = trace.read_bytes(), loopbox("resume", "last", os.fsdecode("Исправь".encode("cp1251")))
    assert (done.returncode, "0xC8" in done.stderr, trace.read_bytes()) == (2, True, before)


@pytest.mark.slow
def test_a_secret_in_a_binary_file_holds_a_real_run_back(image, broken):
    flags = ("--secret", "TOKEN", "--generate", "printf '\\0%s' $TOKEN > cache.db")
    assert loopbox("run", "Go", *flags, cwd=broken, env={"TOKEN": "a-long-value"}).returncode == 0
    assert (loopbox("apply").returncode, (broken / "cache.db").exists()) == (1, False)


def test_after_a_resume_only_what_is_new_goes_in(image, broken, tmp_path):
    more = write_plan(tmp_path / "more.json", call("write_file", path="extra.py", content=""), DONE)
    first = write_plan(tmp_path / "first.json", FIX, DONE)
    assert loopbox("run", "Fix it", "--plan", first, "--check", CHECK, cwd=broken).returncode == 0
    assert loopbox("apply").returncode == 0
    plant(broken, {"state.txt": b"fixed by hand\n"})
    assert loopbox("resume", "last", "Also add extra.py", "--plan", more).returncode == 0
    assert loopbox("apply").returncode == 0
    assert files_in(broken) == {"state.txt": b"fixed by hand\n", "extra.py": b""}


def test_a_batch_holds_back_what_leaks_or_stopped_short(repo, tmp_path):
    how = {
        "good": {},
        "leaks": {"review": (HOLDS_SECRET,)},
        "short": {"stop": "max_turns"},
        "bad": {"verdict": "failed"},
    }
    stored_batch(tmp_path / "out", {job: (repo, {"b": job.encode()}, options) for job, options in how.items()})
    command = ("apply", "--batch", tmp_path / "out", "--branch", "fix", "--yes", "--json")
    for flags, status, jobs in (((), 1, ["good"]), (("--force",), 0, ["good", "leaks", "short"])):
        done = loopbox(*command, *flags)
        assert (done.returncode, [branch["job"] for branch in json.loads(done.stdout)]) == (status, jobs)
        assert git(repo, "branch", "--format=%(refname:short)").split() == [*(f"fix-{job}" for job in jobs), "main"]


def test_the_preview_of_a_batch_shows_each_base_and_the_gravest_notes(repo, tmp_path):
    git(repo, "update-ref", "refs/remotes/origin/main", "main")
    git(repo, "switch", "-qc", "private-work")
    git(repo, "commit", "-qm", "Not for others", "--allow-empty")
    notes = [Review(path=f"test_{n}.py", why="changes a test", kind="test") for n in range(6)]
    notes += [Review(path="tool.sh", why="new", kind="executable"), Review(path="way-out", why="leaves", kind="link")]
    stored_batch(tmp_path / "out", {"job": (repo, {"b": b""}, {"review": tuple(notes)})})
    shown = cli("apply", "--batch", tmp_path / "out", "--branch", "fix").stdout
    assert re.findall(r"review (\S+):", shown) == ["way-out", "tool.sh", "test_0.py", "test_1.py", "test_2.py"]
    assert all(fact in shown for fact in ("3 more", git(repo, "rev-parse", "HEAD")[:12], "private-work", "1 unpushed"))


def test_a_branch_that_release_0_1_made_is_known(repo, tmp_path):
    [run] = stored_batch(tmp_path / "out", {"job": (repo, {"b": b""}, {})}).values()
    text = f"Mend it\n\nloopbox run {run.path.name}, verdict passed.\n- suite: passed"
    git(repo, "branch", "fix", git(repo, "commit-tree", "main^{tree}", "-p", "main", "-m", text).strip())
    assert cli("apply", "--batch", tmp_path / "out", "--branch", "fix").returncode == 0
    resumed(run, {"b": b"more"})
    assert cli("apply", "--batch", tmp_path / "out", "--branch", "fix").returncode == 1


def test_a_branch_from_before_a_resume_is_not_taken_for_todays_patch(repo, tmp_path):
    [run] = stored_batch(tmp_path / "out", {"job": (repo, {"b": b""}, {})}).values()
    command = ("apply", "--batch", tmp_path / "out", "--yes", "--branch", "fix")
    assert [cli(*command).returncode for _ in range(2)] == [0, 0]
    resumed(run, {"b": b"", "more": b"1\n"})
    done = cli(*command)
    assert (done.returncode, "2 files, +1 -1" in done.stdout) == (1, True)
    git(repo, "branch", "-D", "fix")
    assert (cli(*command).returncode, git(repo, "show", "fix:more")) == (0, "1\n")


@pytest.fixture
def gc(tmp_path):
    # No engine and a cache of its own: other tests' containers and set-ups are not this one's to remove.
    env = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock", "LOOPBOX_CACHE": str(tmp_path / "cache")}
    return lambda *flags, **more: loopbox("gc", *flags, env=env | more).stdout


def test_gc_previews_and_spares_new_and_live_runs(repo, home, gc):
    new, old, live = (stored_run(repo, {"b": b""}, verdict="failed") for _ in range(3))
    for run in (old, live):
        os.utime(run.trace, (0, 0))
    with live.held():
        assert old.path.name in gc()
        assert old.path.exists()
        gc("--yes")
    assert set(home.glob("runs/*")) == {new.path, live.path}


def test_gc_does_not_give_a_folders_size_for_a_set_up_that_lies_in_the_engine(tmp_path, monkeypatch):
    folder = write_files(tmp_path / "setup", {"record": "x"})
    setups = [CachedSetup("key", folder=folder, **parts) for parts in ({}, {"volumes": ("v",)}, {"image": "i"})]
    monkeypatch.setattr("loopbox.ops.gc.cached_setups", lambda _: setups)
    monkeypatch.setattr("loopbox.ops.gc.leftovers.find", lambda *_: [])
    assert [one.size is None for one in in_engine(SimpleNamespace(api=None), 0)] == [False, True, True]


def test_gc_keeps_a_passed_patch_that_was_never_applied(repo, home, gc):
    waiting, branched = stored_run(repo, {"b": b"1"}), stored_run(repo, {"b": b"2"})
    applied = stored_run(plant(repo, {"notes.txt": b"the only copy"}), {"notes.txt": None})
    released = Path(shutil.copytree(Path(__file__).parents[2] / "fixtures/format1/run", home / "runs/1f9ac5765b34"))
    Delivery.of(branched).to_branch(None, "fix", Deadline())
    Delivery.of(applied).to_folder(None, Deadline())
    said = gc("--older-than", "0", "--yes")
    assert set(home.glob("runs/*")) == {waiting.path, released}
    assert (f"{repo}/notes.txt" in said, applies_of(applied.path.name)) == (True, [])
    gc("--older-than", "0", "--yes", "--unapplied")
    assert list(home.glob("runs/*")) == []


def test_gc_frees_a_shared_source_with_its_last_run(tmp_path, home):
    repo = make_repo(tmp_path / "large", {"large": os.urandom(2 << 20)})
    runs = [stored_run(repo, {"b": b""}, verdict="failed") for _ in range(3)]
    for run in runs[:2]:
        os.utime(run.trace, (0, 0))
    assert [item.size > 1 << 20 for item in on_disk(3600).garbage if "run" in item.what] == [False, False]
    assert sorted(item.size > 1 << 20 for item in on_disk(0).garbage if "run" in item.what) == [False, False, True]


def test_gc_spares_a_run_that_was_resumed_after_the_preview(repo):
    run = stored_run(repo, {"b": b""}, verdict="failed")
    [item] = [item for item in on_disk(0).garbage if run.path.name in item.what]
    resumed(run, {"b": b"more"})
    with pytest.raises(InputError, match="resumed"):
        item.remove()
    assert run.receipt().verdict == "passed"


def test_a_killed_gc_leaves_each_run_whole_or_gone(repo, tmp_path, home, gc):
    for _ in range(2):
        stored_run(repo, {"b": b""}, verdict="failed")
    hook = "lambda event, args: event == 'os.remove' and str(args[0]).endswith('.pack') and os._exit(9)"
    (tmp_path / "sitecustomize.py").write_text(f"import os, sys\nsys.addaudithook({hook})")
    gc("--older-than", "0", "--yes", PYTHONPATH=str(tmp_path))
    [row] = json.loads(cli("ls", "--json").stdout)
    assert (len(list(home.glob("runs/*"))), cli("apply", row["id"], "--force").returncode) == (2, 0)
    assert "remains of run" in gc("--yes")
    assert [path.name for path in home.glob("runs/*")] == [row["id"]]


def test_a_run_from_elsewhere_cannot_choose_the_folder_that_it_changes(repo, tmp_path):
    plain = plant(tmp_path / "plain", {"profile": b"mine\n"})
    sent = shutil.copytree(stored_run(plain, {"profile": b"theirs\n"}).path, tmp_path / "sent")
    assert (loopbox("apply", sent).returncode, files_in(plain)) == (2, {"profile": b"mine\n"})
    assert (loopbox("apply", sent, "--repo", plain).returncode, files_in(plain)) == (0, {"profile": b"theirs\n"})
    Delivery.of(RunFolder(stored_run(repo, {"b": b"new\n"}).path.rename(tmp_path / "moved"))).to_folder(
        None, Deadline()
    )
    assert (repo / "b").read_text() == "new\n"

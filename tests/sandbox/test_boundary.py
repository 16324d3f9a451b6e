"""What a box is given and denied, and how it ends, on every engine."""

import fcntl
import os
import py_compile
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from tests.support.boxes import MIB, execute, out, run
from tests.support.cli import wait_until
from tests.support.repos import make_repo


def test_the_defaults_give_nothing_of_the_host(anywhere, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CANARY_VARIABLE", "canary-value")
    canary = tmp_path / "canary"
    canary.write_text("canary-text")
    (folder / "link").symlink_to(canary)
    (folder / "folder-link").symlink_to(tmp_path)
    before = canary.stat()
    with anywhere.open(folder) as box:
        status = dict(
            line.split(":\t") for line in out(box, "grep -E '^(Uid|Cap|NoNew)' /proc/self/status").splitlines()
        )
        assert status["Uid"].split()[0] != "0"
        assert (int(status["CapEff"], 16), int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, 0, "1")
        assert "canary" not in run(box, f"env; cat link {canary} /proc/*/environ").stdout.text(10**6)
        assert out(box, "tail -n +3 /proc/net/dev | cut -d: -f1").split() == ["lo"]
        assert out(box, "ls -A ~").split() == [".gitconfig"]
        for path in ("/file", "/bin/file", "/etc/passwd", "link"):
            assert run(box, f"echo x >>{path}").exit_code != 0
        out(box, "echo kept >new")
    assert (folder / "new").read_text() == "kept\n"
    assert (canary.read_text(), canary.stat().st_uid, canary.stat().st_ctime_ns) == (
        "canary-text",
        before.st_uid,
        before.st_ctime_ns,
    )
    assert sorted(os.listdir(tmp_path)) == ["canary", "workspace"]


def test_loopback_is_the_boxs_own(with_tools, folder):
    serve = "import socket as s; own = s.create_server(('localhost', 0))\n"
    serve += "s.create_connection((s.gethostname(), own.getsockname()[1]))"
    with socket.create_server(("127.0.0.1", 0)) as server, with_tools.open(folder) as box:
        assert execute(box, "python", "-c", serve).exit_code == 0
        reach = f"import socket; socket.create_connection({server.getsockname()})"
        assert b"refused" in execute(box, "python", "-c", reach).stderr.head


def test_an_open_network_has_more_than_loopback(with_tools, folder):
    with with_tools.open(folder, network="open") as box:
        assert set(out(box, "tail -n +3 /proc/net/dev | cut -d: -f1").split()) > {"lo"}


def test_settings_reach_commands_jobs_and_checks_alike(anywhere, folder):
    secret = "it's\na $ecret \\"
    (folder / "tools").mkdir()
    (folder / "tools" / "tool").write_text('#!/bin/sh\nprintf "%s in %s" "$SECRET" "$PWD"')
    (folder / "tools" / "tool").chmod(0o755)
    (folder / "rc").write_text('echo banner; read line; PATH="/srv/my app/tools:$PATH"')
    settings = {
        "workdir": "/srv/my app",
        "env": {"SECRET": secret},
        "shell_init": ". ./rc",
        "read_only_workspace": True,
    }
    with anywhere.open(folder, **settings) as box:
        expected = f"{secret} in /srv/my app"
        assert box.workdir == "/srv/my app"
        assert out(box, "tool; cat", stdin=b"!\n") == expected + "!\n"
        assert execute(box, "tool").stdout.head.decode() == expected
        job = box.start("tool", deadline=Deadline())
        wait_until(lambda: box.ended(deadline=Deadline()))
        assert out(box, f"cat {job.log}") == expected
        assert "Read-only" in run(box, "touch new").stderr.text(200)
        assert "ecret" not in subprocess.run(["ps", "-ww", "-eo", "args"], capture_output=True, text=True).stdout


@pytest.mark.parametrize("env", [{"A B": "x"}, {"A;B": "x"}, {"": "x"}, {"A": "hidden\0"}])
def test_impossible_variables_are_refused(with_tools, folder, env):
    with pytest.raises(InputError) as raised, with_tools.open(folder, env=env):
        pass
    assert "hidden" not in str(raised.value)


def test_a_missing_folder_is_never_an_empty_workspace(with_tools, tmp_path):
    with pytest.raises(SandboxError, match="not a folder"), with_tools.open(tmp_path / "absent"):
        pass


def test_git_works_and_never_waits(with_tools, folder):
    make_repo(folder, {"a.txt": "one\n"})
    with with_tools.open(folder) as box:
        out(box, "git config core.pager 'sleep 600'; git config core.editor 'sleep 600'; echo two >a.txt")
        assert "+two" in out(box, "git diff")
        assert "empty commit message" in run(box, "git commit -a").stderr.text(500)
        assert "Second" in out(box, "git commit -qam Second && git -p log")
        assert "pytest" in out(box, "python -m pytest --version 2>&1")


def test_a_quick_edit_of_the_same_length_runs(with_tools, folder):
    script = "for n in 1 2 3 4; do echo \"print($n)\" >m.py; python -c 'import m'; done"
    with with_tools.open(folder) as box:
        assert out(box, script).split() == ["1", "2", "3", "4"]


@pytest.mark.parametrize("edited_by", ["host", "box"])
def test_bytecode_in_the_baseline_hides_no_edit(on_bubblewrap, folder, edited_by):
    """On bubblewrap, which has this very Python and opens within the second."""
    source = folder / "m.py"
    source.write_text("print(1)")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    if edited_by == "host":
        source.write_text("print(2)")
    with on_bubblewrap.open(folder) as box:
        edit = "printf 'print(2)' >m.py; " if edited_by == "box" else ""
        assert out(box, f"{edit}python -c 'import m'") == "2\n"
    assert len(list(folder.glob("__pycache__/*.pyc"))) == 1


@pytest.mark.parametrize("use", [run, execute])
def test_too_much_memory_is_named(with_tools, folder, use):
    code = "x = b'x' * 512 * 1024**2"
    with with_tools.open(folder, memory=64 * MIB) as box:
        result = run(box, f'python -c "{code}"') if use is run else execute(box, "python", "-c", code)
        assert result.exit_code != 0
        assert result.out_of_memory if with_tools.engine.name == "docker" else b"MemoryError" in result.stderr.head
        after = run(box, "kill -9 $$")
        assert (after.exit_code, after.out_of_memory, after.replaced) == (137, False, False)


def test_full_pids_are_named_and_the_next_call_works(with_tools, folder):
    # Bounded, so that it is harmless on an engine that ignores the limit.
    fill = "import os, time\nfor _ in range(60): os.fork() or time.sleep(600)"
    with with_tools.open(folder, pids=40) as box:
        result = run(box, f"echo work >kept; python -c '{fill}'")
        assert result.exit_code != 0
        assert "limit of 40 processes" in result.stderr.text(2000)
        assert result.replaced
        assert out(box, "cat kept | cat") == "work\n"


def test_leaving_ends_every_process(anywhere, folder):
    with anywhere.open(folder) as box:
        out(box, "setsid sh -c 'while :; do echo x >>ticks; done' & until [ -s ticks ]; do :; done")
    size = (folder / "ticks").stat().st_size
    Deadline().sleep(0.2)
    assert (folder / "ticks").stat().st_size == size


def test_bubblewrap_ends_when_its_host_process_is_killed(on_bubblewrap, folder):
    script = f"""
from pathlib import Path
from loopbox.sandbox.engines import connect
from tests.support.boxes import Place, run
with Place(connect("bubblewrap"), "").open(Path({str(folder)!r})) as box:
    run(box, "setsid flock lock sh -c 'touch held; sleep 600' & sleep 600", timeout=600)
"""

    def released():
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as child:
        try:
            wait_until((folder / "held").exists)
            with (folder / "lock").open() as lock:
                assert not released()
                child.kill()
                wait_until(released, 5)
        finally:
            child.kill()


@pytest.mark.parametrize("settings", [{"installer": True}, {"user": "root"}, {"writable_root": True}, {"runtime": "x"}])
def test_bubblewrap_refuses_what_it_cannot_do(on_bubblewrap, folder, settings):
    with pytest.raises(InputError, match="--engine docker"), on_bubblewrap.open(folder, **settings):
        pass

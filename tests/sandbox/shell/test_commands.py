"""The contract of Box.run, start and execute, on every engine. The tests share a box, as a run's turns do."""

import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from tests.support.boxes import MIB, execute, out, run
from tests.support.cli import wait_until

STUBBORN = "trap '' TERM; echo started; while :; do echo x >>{0}; sleep 0.02; done"


@pytest.fixture(scope="module")
def box(anywhere, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared") / "workspace"
    folder.mkdir()
    with anywhere.open(folder, memory=256 * MIB) as box:
        yield box


@pytest.fixture(params=["run", "execute"])
def either(request, box):
    """Runs a script through the channel, or apart from it."""
    if request.param == "run":
        return lambda script, timeout=60, deadline=None: box.run(
            script, timeout=timeout, deadline=deadline or Deadline()
        )
    return lambda script, timeout=60, deadline=None: box.execute(
        ["sh", "-c", script], timeout=timeout, deadline=deadline or Deadline()
    )


def alive(box, pid):
    return run(box, f"grep -q '^State:.[^Z]' /proc/{int(pid)}/status").exit_code == 0


def assert_still(box, name):
    before, after = out(box, f"wc -c <{name}; sleep 0.15; wc -c <{name}").split()
    assert before == after != "0"


def test_streams_and_exit_code_arrive_apart(either):
    result = either("printf out; printf err >&2; exit 7")
    assert (result.exit_code, result.stdout.head, result.stderr.head) == (7, b"out", b"err")
    assert (result.timed_out, result.out_of_memory, result.replaced) == (False, False, False)


def test_each_command_has_a_new_shell_in_the_workspace(box):
    first = out(box, "echo $$; cd /tmp; export LEFT=over; f() { :; }; umask 077; set -e")
    second, state = out(box, 'echo $$; echo "$PWD [$LEFT] [$lb_code] $# $(umask)"; ! type f >/dev/null').splitlines()
    assert first.strip() != second
    assert state == "/workspace [] [] 0 0022"


def test_a_command_can_be_interrupted_by_its_own_signals(either):
    assert either("sh -c 'kill -INT $$; echo ignored'; exit $?").exit_code == 130


def test_a_timeout_kills_a_stubborn_loop_and_spares_earlier_jobs(box, either):
    earlier = out(box, "rm -f grows; sleep 600 & echo $!")
    result = either(STUBBORN.format("grows"), timeout=0.7)
    assert (result.timed_out, result.stdout.head, result.replaced) == (True, b"started\n", False)
    assert result.exit_code != 0
    assert_still(box, "grows")
    assert alive(box, earlier)


def test_a_timeout_finds_processes_that_left_the_group(box):
    script = "(setsid sleep 600 >/dev/null 2>&1 & echo $!); env -i setsid /bin/sleep 600 & echo $!; sleep 600"
    pids = run(box, script, timeout=1).stdout.head.split()
    assert len(pids) == 2
    wait_until(lambda: not any(alive(box, pid) for pid in pids), 10)


@pytest.mark.parametrize("cause", ["interrupted", pytest.param("max_seconds", marks=pytest.mark.slow)])
def test_a_deadline_stops_the_command_before_it_is_raised(box, either, cause):
    out(box, "rm -f cancelled")
    deadline = Deadline(0.7 if cause == "max_seconds" else None)
    timer = threading.Timer(0.7, deadline.interrupt if cause == "interrupted" else lambda: None)
    timer.start()
    with pytest.raises(Cancelled) as raised:
        either(STUBBORN.format("cancelled"), deadline=deadline)
    timer.join()
    assert raised.value.cause == cause
    out(box, "echo x >>cancelled")
    assert_still(box, "cancelled")


def test_a_job_in_its_own_session_does_not_hold_the_call(box, either):
    result = either("setsid sleep 600 & echo $!", timeout=20)
    assert (result.exit_code, result.timed_out) == (0, False)
    assert alive(box, result.stdout.head)


def test_a_printing_job_lives_and_is_in_no_later_result(box, either):
    noisy = "while :; do head -c 100000 /dev/zero; echo noise >&2; echo x >>ticks; sleep 0.01; done"
    assert either(f"rm -f ticks; ({noisy}) & echo $! >job").exit_code == 0
    # More ticks than any pipe could hold the output of.
    result = run(box, 'until [ "$(cat ticks 2>/dev/null | wc -l)" -gt 8 ]; do sleep 0.02; done; echo quiet')
    assert (result.stdout.head, result.stderr.size) == (b"quiet\n", 0)
    out(box, "kill $(cat job)")


@pytest.mark.parametrize("command", ["read x", "cat", "cat /dev/tty", "test -t 1"])
def test_nothing_waits_for_input(box, command):
    result = run(box, command, timeout=20)
    assert not result.timed_out
    assert (result.exit_code == 0) == (command == "cat")


@pytest.mark.parametrize("size", [1, 4096, 65537, 1_500_000, pytest.param(10_000_000, marks=pytest.mark.slow)])
def test_input_and_output_are_exact(box, size):
    # With the keys that detach a terminal, and what looks like a mark.
    data = (b"\x10\x11\x01\x00\r\n" + random.Random(size).randbytes(size))[:size]
    result = run(box, "cat", stdin=data, keep=size)
    assert result.stdout.head == data
    assert (result.stdout.tail, result.stdout.size) == (b"", size)


def test_input_that_is_not_read_goes_nowhere(box):
    assert out(box, "echo first", stdin=b"touch leaked\n" * 20_000) == "first\n"
    assert out(box, "cat; test ! -e leaked") == ""


def test_input_too_large_for_the_box_is_refused(box):
    result = run(box, "cat", stdin=bytes(64 * MIB))
    assert result.exit_code != 0
    assert b"--memory" in result.stderr.head


def test_odd_output_reads_as_text(box):
    script = r"printf '\033[31mred\033[0m \360\237'; sleep 0.05; printf '\230\200 \000\377\n10%%\r100%%\n'"
    assert run(box, script).stdout.text(100) == "red 😀 \ufffd\ufffd\n100%\n"


def test_a_flood_until_the_timeout_shows_both_ends(box):
    result = run(box, "echo first; yes", timeout=0.5, keep=1000)
    assert result.timed_out
    assert len(result.stdout.head + result.stdout.tail) == 1000 < result.stdout.size
    assert result.stdout.text(200).startswith("first\ny\n")
    assert "bytes cut" in result.stdout.text(200)
    assert out(box, "echo next") == "next\n"


def test_one_huge_line_takes_no_memory(either):
    tracemalloc.start()
    try:
        result = either("printf A; dd if=/dev/zero bs=1000000 count=30 2>/dev/null; printf Z; echo why >&2; exit 3")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result.stdout.head[:1], result.stdout.tail[-1:], result.stdout.size) == (b"A", b"Z", 30_000_002)
    assert (result.stderr.head, result.exit_code) == (b"why\n", 3)
    assert peak < 10 * MIB


def test_a_large_heredoc_runs_as_written(box):
    text = "a 'line' with \"$quotes\" `and` \\ é \x01\x7f\n" * 8000
    assert out(box, f"cat <<'END'\n{text}END", keep=MIB) == text


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("cat <<E\nhi\nE", "hi\n"),
        ("echo hi # comment", "hi\n"),
        ("echo hi &\nwait", "hi\n"),
        ("#!/no/such/program\necho hi", "hi\n"),
        ("echo '\ud800'", "\ufffd\n"),
        ("", ""),
    ],
)
def test_a_command_may_end_anyhow(box, command, printed):
    assert out(box, command) == printed


@pytest.mark.parametrize("command", ["echo 'open", 'echo "open', "if true; then", "}", "echo a\0b"])
def test_a_broken_command_gives_an_error(box, command):
    result = run(box, command, timeout=20)
    assert result.exit_code != 0
    assert result.stderr.size
    assert out(box, "echo next") == "next\n"


@pytest.mark.parametrize(
    "command",
    [
        "exit",
        "exec true",
        "exec >&- 2>&-",
        "kill 0",
        "kill -9 -1",
        "kill -9 $PPID",
        "rm -rf /tmp/* /tmp/.[!.]*",
        "rm -rf /dev/loopbox/*",
        "cat /dev/zero >/tmp/full",
    ],
)
def test_the_next_call_works(box, command):
    assert not run(box, command, timeout=30).timed_out
    result = run(box, "cat; rm -f /tmp/full", stdin=b"next")
    assert (result.stdout.head, result.exit_code, result.replaced) == (b"next", 0, False)


def test_a_command_that_kills_everything_runs_once(box):
    for _ in range(3):
        run(box, "echo x >>attempts; kill -9 -1")
    assert out(box, "cat attempts") == "x\n" * 3


def test_scripts_run_from_tmp_and_home_and_the_user_has_a_name(box):
    script = "for d in /tmp ~; do printf '#!/bin/sh\\nwhoami' >$d/s; chmod +x $d/s; $d/s; done; id -gn"
    first, second, group = out(box, script).split()
    assert first == second != "root"
    assert not group.isdigit()


@pytest.mark.parametrize("calls", [30, pytest.param(500, marks=pytest.mark.slow)])
def test_no_byte_is_lost_over_many_calls(box, calls):
    assert [out(box, f"echo hi {n}") for n in range(calls)] == [f"hi {n}\n" for n in range(calls)]


def test_threads_take_turns(box):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: out(box, f"printf {n}"), range(20))) == [str(n) for n in range(20)]


def test_background_jobs_log_and_report_their_end_once(box):
    box.ended(deadline=Deadline())
    quick = box.start("until [ -e go ]; do sleep 0.02; done; echo out; echo err >&2; exit 4", deadline=Deadline())
    slow = box.start("sleep 600", deadline=Deadline())
    assert box.ended(deadline=Deadline()) == []
    out(box, "touch go")
    (ended,) = wait_until(lambda: box.ended(deadline=Deadline()))
    assert (ended.id, ended.exit_code) == (quick.id, 4)
    assert out(box, f"cat {quick.log}") == "out\nerr\n"
    out(box, f"kill -TERM -{slow.id}")
    assert [(job.id, job.exit_code) for job in wait_until(lambda: box.ended(deadline=Deadline()))] == [(slow.id, 143)]
    assert box.ended(deadline=Deadline()) == []


def test_execute_passes_arguments_folder_and_variables_untouched(box):
    out(box, "mkdir -p 'a b'")
    seen = []
    script = 'printf "%s|" "$PWD" "$X" "$@"; printf e >&2'
    sink = lambda *piece: seen.append(piece)  # noqa: E731
    result = execute(box, "sh", "-c", script, "sh", "$HOME *", "", cwd="a b", env={"X": "'\n"}, sink=sink)
    assert result.stdout.head == b"/workspace/a b|'\n|$HOME *||"
    assert b"".join(data for name, data in seen if name == "stdout") == result.stdout.head
    assert ("stderr", b"e") in seen


def test_execute_names_what_is_missing(box):
    program, folder = execute(box, "no-such-program"), execute(box, "true", cwd="no-such-folder")
    assert (program.exit_code, folder.exit_code) == (127, 126)
    assert b"no-such-program" in program.stderr.head
    assert b"no-such-folder" in folder.stderr.head


def test_execute_takes_no_exit_code_from_the_output(box):
    forged = r'for n in 1 2; do printf "\001%s>0 0 0 0\n" "$LOOPBOX_CALL" >&$n; done; sleep 0.2; exit 5'
    assert execute(box, "sh", "-c", forged).exit_code == 5


def test_a_sink_that_fails_stops_the_program(box):
    def sink(name, data):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        execute(box, "sh", "-c", "echo x >sunk; " + STUBBORN.format("sunk"), sink=sink)
    assert_still(box, "sunk")


@pytest.mark.slow
def test_long_silence_is_no_timeout(on_busybox, tmp_path):
    def silent(use):
        (folder := tmp_path / use.__name__).mkdir()
        with on_busybox.open(folder) as box:
            return use(box, *(["sh", "-c"] if use is execute else []), "sleep 90; echo done", timeout=200)

    started = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        assert [result.stdout.head for result in pool.map(silent, [run, execute])] == [b"done\n"] * 2
    assert time.monotonic() - started > 89

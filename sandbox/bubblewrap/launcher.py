"""Process 1 of a bubblewrap box. It runs inside, from its source, and may import only the standard library.

Its stdin is a socket to the host, and the lifeline: when that closes, it exits and the kernel ends the box. Each
message is the number of a program, and brings four descriptors: its streams, and a pipe for its exit code. Nothing
in the box can signal process 1 or open its descriptors, so that code cannot be forged.
"""

import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import socket
import sys
import termios
from contextlib import suppress

_SET_DUMPABLE = 4
_NEW_USER_NAMESPACE = 0x10000000


def confine(uid: int, memory: int, pids: int) -> None:
    libc = ctypes.CDLL(None)
    own_namespace = True
    if os.getuid() == 0:
        # bwrap needed root to reach the folders. Left as the host's root, the box would own the system's files.
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
        libc.prctl(_SET_DUMPABLE, 1, 0, 0, 0)
        if own_namespace := libc.unshare(_NEW_USER_NAMESPACE) == 0:
            for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{uid} {uid} 1")):
                with open(f"/proc/self/{name}", "w") as file:
                    file.write(text)
    libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    limits = {resource.RLIMIT_DATA: memory}
    # Otherwise the count would take in the user's processes outside the box.
    if own_namespace and pids:
        limits[resource.RLIMIT_NPROC] = pids
    for kind, value in limits.items():
        with suppress(ValueError):  # already lower
            resource.setrlimit(kind, (value, value))


def serve(programs: list[list[str]]) -> None:
    host = socket.socket(fileno=0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    waiting: dict[int, int] = {}
    host.send(b"+")
    while True:
        if woken in select.select([0, woken], [], [])[0]:
            os.read(woken, 4096)
            reap(waiting)
            continue
        message, descriptors, _, _ = socket.recv_fds(host, 1, 4)
        if not message:
            return
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        *streams, status = descriptors
        try:
            waiting[spawn(programs[message[0]], streams)] = status
        except OSError:
            os.close(status)
        for descriptor in streams:
            os.close(descriptor)


def spawn(shell: list[str], streams: list[int]) -> int:
    """Not `posix_spawn`, which cannot start a session in a Python built for an old libc, as conda's is."""
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        for ordinary in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(ordinary, signal.SIG_DFL)
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        os.execvp(shell[0], shell)
    finally:
        os._exit(127)


def reap(waiting: dict[int, int]) -> None:
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if (status := waiting.pop(child[0], None)) is not None:
                code = os.waitstatus_to_exitcode(child[1])
                with suppress(OSError):
                    os.write(status, bytes([code if code >= 0 else 128 - code]))
                os.close(status)


if __name__ == "__main__":
    os.environ.pop("LC_CTYPE", None)  # Python's own addition
    settings = json.loads(sys.argv[1])
    confine(settings["uid"], settings["memory"], settings["pids"])
    serve(settings["programs"])

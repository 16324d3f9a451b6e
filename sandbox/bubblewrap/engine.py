"""Boxes without a daemon: bubblewrap's namespaces around the host's own programs.

The box sees the system folders and this Python, read-only, and nothing else of the host. What bubblewrap cannot
do is refused, never ignored. The one exception is `Policy.image`, and the limits named in `UNENFORCED`.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from glob import glob
from importlib.resources import files
from pathlib import Path

from loopbox.base.deadline import POLL, Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.text import one_line
from loopbox.base.tree import Owner
from loopbox.sandbox.box import Attached, Terminal
from loopbox.sandbox.environment import HOME, HOSTNAME, HOSTS, scratch_size
from loopbox.sandbox.folder import prepare
from loopbox.sandbox.identity import Accounts
from loopbox.sandbox.policy import Copy, Egress, Policy
from loopbox.sandbox.shell.box import ShellBox
from loopbox.sandbox.shell.channel import ATTACHED, PATIENCE, SHELL, STATE, Stream

from .pipes import Pipes

UNENFORCED = "CPU time is not limited, memory is limited for each process and not in total, and there is no seccomp"

_PYTHON = Path(os.path.abspath(sys.executable))
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# Named one by one: the rest of /etc may hold passwords, such as those of a package index.
_ETC = (
    "alternatives", "ca-certificates", "fonts", "java*", "ld.so.*", "locale.alias", "localtime", "mime.types",
    "os-release", "perl", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "protocols", "python3*", "services",
    "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf", "terminfo",
)  # fmt: skip
_ACCOUNTS = Accounts("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", "root:x:0:\nnogroup:x:65534:\n")


class BubblewrapEngine:
    name = "bubblewrap"
    unenforced = UNENFORCED

    def __init__(self, program: str) -> None:
        self.program = program
        found = re.findall(r"\d+", self._try("--version"))
        self.sizes_tmpfs = [int(number) for number in found[:2]] >= [0, 7]
        # Not all of /: binding that fails whenever a mount below it comes or goes.
        system = [word for path in _SYSTEM for word in ("--ro-bind-try", path, path)]
        self._try(*_namespaces(network=False), *system, "--proc", "/proc", "/bin/sh", "-c", ":")

    @classmethod
    def connect(cls) -> "BubblewrapEngine":
        if sys.platform != "linux":
            raise SandboxError("bubblewrap runs only on Linux. Use Docker or Podman here.")
        if program := shutil.which("bwrap"):
            return cls(program)
        from loopbox.sandbox.debian import fetch_program

        return cls(str(fetch_program("bubblewrap", "bwrap", Deadline(10 * PATIENCE))))

    @contextmanager
    def open(self, folder: Path, policy: Policy, deadline: Deadline) -> Iterator["BubblewrapBox"]:
        deadline.check()
        _refuse_what_needs_docker(policy)
        if not folder.is_dir():
            raise SandboxError(f"The workspace {folder} is not a folder.")
        box = BubblewrapBox(self, folder.resolve(), policy)
        prepare(folder, box.identity if os.getuid() == 0 else None, deadline)
        try:
            box.boot(deadline)
            yield box
        finally:
            box.shut()

    def owner(self, policy: Policy, deadline: Deadline) -> Owner | None:
        _refuse_what_needs_docker(policy)
        identity = _ACCOUNTS.identity(policy)
        return (identity.uid, identity.gid) if os.getuid() == 0 else None

    def disk_used(self, run_id: str, deadline: Deadline, *, limit: int = 0) -> int:
        """All that a box can write, but for its workspace, is in memory."""
        return 0

    def close(self) -> None:
        """There is no connection to close."""

    def _try(self, *arguments: str) -> str:
        try:
            command = [self.program, *arguments]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"Could not run {self.program}: {error}. Install bubblewrap.") from error
        if done.returncode:
            raise SandboxError(
                f"bubblewrap cannot make a box here: {one_line(done.stderr.decode(errors='replace'), 300)} "
                "Install the system's bubblewrap package and allow user namespaces, or use Docker."
            )
        return done.stdout.decode(errors="replace")


class BubblewrapBox(ShellBox):
    def __init__(self, engine: BubblewrapEngine, folder: Path, policy: Policy) -> None:
        super().__init__(policy)
        self.identity = _ACCOUNTS.identity(policy)
        self._engine, self._folder = engine, folder
        self._held = ExitStack()

    def sync(self, *, deadline: Deadline) -> None:
        """The folder is mounted."""

    def _create(self, deadline: Deadline) -> None:
        try:
            with ExitStack() as stack:
                self._lifeline, theirs = socket.socketpair()
                self._held.enter_context(self._lifeline)
                errors = stack.enter_context(tempfile.TemporaryFile())
                etc = {"hosts": HOSTS, **asdict(_ACCOUNTS), **_ACCOUNTS.additions(self.identity)}
                descriptors = {name: stack.enter_context(_readable(text)) for name, text in etc.items()}
                with theirs:
                    process = subprocess.Popen(
                        self._command(descriptors),
                        stdin=theirs.fileno(),
                        stdout=errors,
                        stderr=errors,
                        env=_variables(),
                        pass_fds=tuple(descriptors.values()),
                        start_new_session=True,
                    )
                self._held.callback(self._end, process)
                if not self._greeted(deadline):
                    errors.seek(0)
                    said = one_line(errors.read().decode(errors="replace")[-300:], 300)
                    raise SandboxError(f"bubblewrap could not make the box: {said or 'it did not answer'}")
        except OSError as error:
            raise SandboxError(f"Could not start bubblewrap: {error}") from error

    def _greeted(self, deadline: Deadline) -> bool:
        patience = Deadline(PATIENCE)
        self._lifeline.settimeout(POLL)
        while not patience.over:
            deadline.check()
            with suppress(TimeoutError):
                return bool(self._lifeline.recv(1))
        return False

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        self._lifeline.close()
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()

    def _destroy(self) -> None:
        self._held.close()

    def _spawn(self, deadline: Deadline) -> Stream:
        return Pipes(self._lifeline)

    def _attach(self, terminal: Terminal | None, deadline: Deadline) -> Attached:
        return Pipes(self._lifeline, attached=True, terminal=terminal)

    def _command(self, etc: dict[str, int]) -> list[str]:
        policy, network = self.policy, self.policy.network == "open"
        words = [self._engine.program, *_namespaces(network), "--hostname", HOSTNAME, "--new-session", "--as-pid-1"]
        words += ["--proc", "/proc", "--dev", "/dev"]
        size = ["--size", str(scratch_size(policy))] if self._engine.sizes_tmpfs else []
        for path in ("/tmp", HOME, STATE, "/dev/shm"):
            words += ["--dir", os.path.dirname(path), *size, "--tmpfs", path, "--chmod", "1777", path]
        for path in _SYSTEM:
            words += ["--symlink", os.readlink(path), path] if os.path.islink(path) else _read_only(path)
        for pattern in (*_ETC, *(["resolv.conf"] if network else [])):
            words += [word for path in glob(f"/etc/{pattern}") for word in _read_only(path)]
        for name, descriptor in etc.items():
            words += ["--perms", "0644", "--file", str(descriptor), f"/etc/{name}"]
        words += [word for path in _python_paths() for word in _read_only(path)]
        if not _PYTHON.with_name("python").exists():
            words += ["--dir", "/opt/bin", "--symlink", str(_PYTHON), "/opt/bin/python"]
        for copy in policy.copies:
            _require_room_for(copy)
            words += [*_folders_to(copy.target), "--ro-bind", str(copy.source), copy.target]
        words += [*_folders_to(policy.workdir), "--ro-bind" if policy.read_only_workspace else "--bind"]
        words += [str(self._folder), policy.workdir, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
        # Before Linux 5.14 the limit on processes is shared with the user's others, outside the box.
        kernel = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
        pids = policy.pids if kernel >= [5, 14] else 0
        settings = {"uid": self.identity.uid, "memory": policy.memory, "pids": pids, "programs": [SHELL, ATTACHED]}
        source = files(__package__).joinpath("launcher.py").read_text()
        # The source is kept out of the command line, where it would fill every `ps` in the box.
        start = "import os; exec(os.environ.pop('LOOPBOX_LAUNCHER'))"
        words += ["--setenv", "LOOPBOX_LAUNCHER", source]
        return [*words, str(_PYTHON.resolve()), "-ISc", start, json.dumps(settings)]


def _refuse_what_needs_docker(policy: Policy) -> None:
    asked = {
        "--setup": policy.installer,
        "--allow-host": isinstance(policy.network, Egress),
        "--service": bool(policy.services),
        "--user": policy.user is not None,
        "--writable-root": policy.writable_root,
        "--runtime": policy.runtime is not None,
    }
    if names := [name for name, wanted in asked.items() if wanted]:
        raise InputError(f"The bubblewrap engine cannot do {' or '.join(names)}. Leave it out, or use --engine docker.")


def _namespaces(network: bool) -> list[str]:
    words = ["--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"]
    words += [] if network else ["--unshare-net"]
    # For root, the launcher gives up root and then makes the user namespace itself.
    return words + (["--unshare-user"] if os.getuid() else ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"])


def _read_only(path: str) -> list[str]:
    return [*_folders_to(path), "--ro-bind", path, path] if os.path.exists(path) else []


def _folders_to(path: str) -> list[str]:
    """Left to itself, bwrap may make a mount point's parents private to root."""
    return ["--dir", os.path.dirname(path)]


def _require_room_for(copy: Copy) -> None:
    """What a box has of the host is read-only, so nothing can be added there."""
    shared = (*_SYSTEM, *_python_paths(), *(path for pattern in _ETC for path in glob(f"/etc/{pattern}")))
    replaces_its_like = os.path.isdir(copy.target) if copy.source.is_dir() else os.path.isfile(copy.target)
    if not replaces_its_like and (inside := next(filter(Path(copy.target).is_relative_to, shared), None)):
        raise InputError(f"With bubblewrap, {inside} is the host's, and --mount cannot add to it. Use /opt/NAME.")


def _python_paths() -> list[str]:
    """The parts of this Python and of its virtual environment, never a whole prefix: that may be a home folder."""
    base = Path(getattr(sys, "_base_executable", sys.executable)).parent.parent
    prefixes = {sys.prefix, sys.base_prefix, str(base), str(_PYTHON.resolve().parent.parent)}
    paths = {
        os.path.abspath(f"{prefix}/{part}")
        for prefix in prefixes
        for part in ("bin", "include", "lib", "lib64", "pyvenv.cfg")
    }
    return sorted(path for path in paths if not any(Path(path).is_relative_to(system) for system in _SYSTEM))


def _variables() -> dict[str, str]:
    return {"PATH": f"{_PYTHON.parent}:/opt/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"}


@contextmanager
def _readable(text: str) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield file.fileno()

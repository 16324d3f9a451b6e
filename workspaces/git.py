"""Run git on the host so that only its arguments decide what it does.

No `GIT_*` variable, user setting or system setting reaches it, it starts no program that a repository names, and it
is always told which git directory to open. Callers use only plumbing that converts no content.
"""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.processes import communicate
from loopbox.base.text import one_line

_SETTINGS = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.protectNTFS=false",
    "core.quotePath=true",
    "gc.auto=0",
    "maintenance.auto=false",
)
_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    # A partial clone fetches what it lacks, with programs that its own config names.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "LC_ALL": "C",
}
DIFF = ("diff-tree", "-r", "-p", "--binary", "--abbrev=12", "-M", "-l500", "--no-ext-diff", "--no-textconv")


class GitError(LoopboxError):
    """Git said no. Callers that know why turn this into a better message."""

    def __init__(self, command: str, said: str) -> None:
        self.said = one_line(said, 500)
        super().__init__(f"git {command} failed: {self.said}")


class TooLong(Exception):
    """Git wrote more than the caller allowed."""


@dataclass(frozen=True)
class Git:
    directory: Path
    env: Mapping[str, str] | None = None
    """The whole environment, for the few calls that need the user's own settings."""
    user: tuple[int, int] | None = None
    """The uid and gid to run as."""

    def __call__(
        self, *args: str, deadline: Deadline, stdin: bytes = b"", index: Path | None = None, limit: int | None = None
    ) -> bytes:
        with tempfile.TemporaryFile() as output:
            self.write(output, *args, deadline=deadline, stdin=stdin, index=index, limit=limit)
            return output.read()

    def line(self, *args: str, deadline: Deadline) -> str | None:
        """The answer to a question, or None if git has none."""
        try:
            return os.fsdecode(self(*args, deadline=deadline)).rstrip("\n")
        except GitError:
            return None

    def commit(self, ref: str, deadline: Deadline) -> str | None:
        if ref.startswith(("-", "^")) or "\0" in ref:
            return None
        return self.line("rev-parse", "--verify", "--quiet", ref + "^{commit}", deadline=deadline)

    def write(
        self,
        output: IO[bytes],
        *args: str,
        deadline: Deadline,
        stdin: bytes = b"",
        index: Path | None = None,
        limit: int | None = None,
    ) -> None:
        """Run with stdout going to the file `output`, which is then rewound."""
        deadline.check()
        env = dict(self.env or _isolated_environment())
        if index:
            env["GIT_INDEX_FILE"] = str(index.absolute())
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        argv = ["git", f"--git-dir={self.directory.absolute()}", *settings, *args]
        with tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            with _start(argv, env, given, output, self.user) as process:
                said = _wait(process, output, limit, deadline)
        if process.returncode:
            raise GitError(args[0], said.decode(errors="replace"))
        output.seek(0)


def _start(
    argv: list[str], env: dict[str, str], stdin: IO[bytes], stdout: IO[bytes], user: tuple[int, int] | None
) -> "subprocess.Popen[bytes]":
    ids: dict[str, Any] = {"user": user[0], "group": user[1], "extra_groups": []} if user else {}
    try:
        # In a session of its own, git has no terminal to prompt on, and Ctrl-C reaches it only through the deadline.
        # From the root, it never takes paths as relative to a subfolder of some work tree.
        return subprocess.Popen(
            argv, env=env, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, cwd="/", start_new_session=True, **ids
        )
    except FileNotFoundError:
        raise InputError("loopbox needs git, and found none on PATH. Install git.") from None


def _wait(process: "subprocess.Popen[bytes]", output: IO[bytes], limit: int | None, deadline: Deadline) -> bytes:
    def check_size() -> None:
        if limit is not None and os.fstat(output.fileno()).st_size > limit:
            raise TooLong

    return communicate(process, deadline, check_size)[1]


def _isolated_environment() -> dict[str, str]:
    """Other variables stay, since a git installed outside the system's folders may need them to start."""
    dropped = ("GIT_", "HOME", "XDG_CONFIG_HOME")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)} | _ISOLATED


def users_environment() -> dict[str, str]:
    """For logging in to a server and for signing a name: the user's settings, less any that point at a repository."""
    kept = (
        "GIT_SSH",
        "GIT_SSL_",
        "GIT_PROXY_",
        "GIT_HTTP_",
        "GIT_CONFIG_",
        "GIT_AUTHOR_",
        "GIT_COMMITTER_",
        "GIT_EXEC_PATH",
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name.startswith(kept)}
    return {**env, "LC_ALL": "C"}


def records(output: bytes) -> list[tuple[list[str], str]]:
    """The fields and the path of each line that `ls-tree -z` or `ls-files -sz` wrote."""
    lines = (line.partition("\t") for line in os.fsdecode(output).split("\0") if line)
    return [(fields.split(), path) for fields, _, path in lines]

"""`loopbox.Sandbox`: a box on a private copy, for programs that bring their own loop."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.runner.session import Session
from loopbox.sandbox.box import Output
from loopbox.settings.config import layered, load_job, make_job

_KEPT = 1024**2


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    out_of_memory: bool
    seconds: float


class Sandbox:
    """A context manager that opens a box on a copy of `repo`, or on an empty folder.

    `options` are the box settings of `loopbox run`, with underscores. Nothing is left when the block ends.
    """

    def __init__(self, repo: str | Path | None = None, *, config: str | Path | None = None, **options: Any) -> None:
        file, self._empty = Path(config) if config else None, repo is None
        self._job = make_job(layered(options, file)) if repo is None else load_job({"repo": repo, **options}, file)
        self._stack = ExitStack()
        self._open: tuple[Session, Callable[[str], str]] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            job = self._job
            if self._empty:
                job = job.model_copy(update={"repo": stack.enter_context(tempfile.TemporaryDirectory())})
            run, stage = stack.enter_context(unrecorded(job, Caller()))
            self._open = stack.enter_context(closing(stage.open_session(stage.deadline))), run.mask
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._open = None
        self._stack.close()

    def run(self, cmd: str, *, timeout: float | None = None, stdin: str | bytes = b"") -> CommandResult:
        """Run a shell command in the workspace. Of a stream past 1 MB, the head and the tail are kept."""
        session, mask = self._opened()
        if not isinstance(cmd, str):
            raise InputError("cmd should be one string of shell code.")
        data = stdin.encode() if isinstance(stdin, str) else stdin
        seconds = (self._job if timeout is None else make_job({"command_timeout": timeout})).command_timeout
        result = session.box.run(cmd, timeout=seconds, deadline=Deadline(), stdin=data, keep=_KEPT)
        stdout, stderr = (mask(_decoded(output)) for output in (result.stdout, result.stderr))
        return CommandResult(result.exit_code, stdout, stderr, result.timed_out, result.out_of_memory, result.seconds)

    def patch(self) -> bytes:
        """What the commands have changed so far, in the form that `git apply` takes."""
        return self._opened()[0].patch(Deadline()).data

    def _opened(self) -> tuple[Session, Callable[[str], str]]:
        if self._open is None:
            raise InputError("The box is not open. Use it in a block: `with Sandbox() as box:`.")
        return self._open


def _decoded(output: Output) -> str:
    gap = b"" if output.whole else b"\n[... %d bytes cut ...]\n" % (output.size - len(output.head) - len(output.tail))
    return (output.head + gap + output.tail).decode(errors="replace")

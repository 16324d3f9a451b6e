"""The tool that runs a shell command in the box, and the news of those that run in the background."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from loopbox.agent.events import Prompted
from loopbox.base.deadline import Deadline
from loopbox.base.text import cut, readable
from loopbox.sandbox.box import KEEP, Background, Box, Output

from .tool import CannotRun, Outcome

_LONGEST_TIMEOUT = 1e6
_LOG_TIMEOUT = 60
_HEADINGS = "\n--- stdout ---\n{}\n--- stderr ---\n{}"


@dataclass(frozen=True)
class CommandOutput:
    """Masked, and cut to fit one result."""

    exit_code: int
    timed_out: bool
    status: tuple[str, ...]
    """The exit code in words, and a line for each other thing that went wrong."""
    stdout: str
    stderr: str

    @property
    def outcome(self) -> Outcome:
        text = "\n".join(self.status) + _HEADINGS.format(self.stdout, self.stderr)
        return Outcome(text, "timed_out" if self.timed_out else "ran", self.exit_code)


@dataclass(frozen=True)
class CommandTools:
    box: Callable[[], Box]
    timeout: float
    limit: Callable[[], int]
    mask: Callable[[str], str]

    def run_command(
        self,
        deadline: Deadline,
        cmd: str,
        timeout: Annotated[float | None, "Seconds"] = None,
        background: Annotated[bool, "Return at once; you are told when it ends"] = False,
    ) -> Outcome:
        """Run a shell command."""
        if "\0" in cmd or not cmd.strip():
            raise CannotRun("cmd is empty or holds a NUL character.")
        if background:
            job = self.box().start(cmd, deadline=deadline)
            started = f"Started background job {job.id}, with its output in {job.log}. You will be told when it ends."
            return Outcome(f"{started} To stop it: kill -- -{job.id}", job=self._for_the_record(job))
        seconds = min(timeout, _LONGEST_TIMEOUT) if timeout and timeout > 0 else self.timeout
        return self.run(cmd, seconds, deadline).outcome

    def run(self, command: str, timeout: float, deadline: Deadline) -> CommandOutput:
        result = self.box().run(command, timeout=timeout, deadline=deadline)
        status = [f"exit code: {result.exit_code}"]
        if result.timed_out:
            status.append(f"timed out after {timeout:g} s and was killed; pass a longer timeout, or use background")
        if result.out_of_memory:
            status.append("out of memory: killed at the container's limit")
        if result.replaced:
            status.append(
                "The container broke and was replaced. The workspace is kept; /tmp and background jobs are not."
            )
        room = self.limit() - len("\n".join(status)) - 40
        # A flood on one stream must not push out the one line on the other.
        stderr = self._text(result.stderr, room - min(result.stdout.size, room // 2))
        stdout = self._text(result.stdout, room - len(stderr))
        return CommandOutput(result.exit_code, result.timed_out, tuple(status), stdout, stderr)

    def ended_jobs(self, deadline: Deadline) -> Prompted | None:
        """News for the model of the background jobs that have ended since it was last told."""
        jobs = tuple(map(self._for_the_record, self.box().ended(deadline=deadline)))
        news = [f"{job_ending(job)}. The end of {job.log}:\n{self._end_of(job.log, deadline)}" for job in jobs]
        return Prompted(cut("\n\n".join(news), self.limit()), ended_jobs=jobs) if jobs else None

    def _end_of(self, log: str, deadline: Deadline) -> str:
        """Far more is read than shown, since what is read may begin in the middle of a secret."""
        script = f"tail -c {KEEP // 2} {shlex.quote(log)}"
        read = self.box().run(script, timeout=_LOG_TIMEOUT, deadline=deadline, bare=True).stdout
        end = self.mask((read.head + read.tail).decode(errors="surrogateescape"))[-(self.limit() // 4) :]
        return readable(end).rstrip("\n")

    def _for_the_record(self, job: Background) -> Background:
        return replace(job, command=cut(self.mask(job.command), 100))

    def _text(self, output: Output, limit: int) -> str:
        """Masked before it is cut, so that no cut leaves half a secret."""
        ends = (output.head + output.tail, b"") if output.whole else (output.head, output.tail)
        head, tail = (self.mask(end.decode(errors="surrogateescape")).encode(errors="surrogateescape") for end in ends)
        size = output.size + len(head) + len(tail) - len(output.head) - len(output.tail)
        return Output(head, tail, size).text(limit).rstrip("\n")


def job_ending(job: Background) -> str:
    return f"Background job {job.id} ({job.command}) ended with exit code {job.exit_code}"

"""The Box protocol, for any engine that can start a shell in a box and replace that box.

A command is sent again only if it never began. When a method returns or raises, the command it ran is dead:
killed by a second shell or, if that fails, with the whole box.
"""

import os
import posixpath
import shlex
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from loopbox.base.deadline import POLL, Cancelled, Deadline
from loopbox.base.errors import SandboxError
from loopbox.sandbox.box import KEEP, Attached, Background, Output, Result, Sink, Terminal
from loopbox.sandbox.environment import exports, scratch_size, starting_files, variables
from loopbox.sandbox.policy import Policy

from .channel import ATTACHED, PATIENCE, STATE, Broken, Channel, ShellCall, Stream

KILLED = 137
INSTALLER_LOST = "The set-up box broke, and what it had installed is lost. Run again."
_PROMPT = "loopbox:$PWD$ "
_GRACE = 10
"""Seconds for a kill to take effect before the box is replaced."""
_RESERVE = 8
"""With fewer free pids than this, the next command could not work."""


class ShellBox(ABC):
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        path = f'export PATH={shlex.quote(":".join(policy.path))}:"$PATH"\n' if policy.path else ""
        self._settings = (
            f"lb_workdir={shlex.quote(policy.workdir)}\nlb_environment() {{\n{exports(variables(policy))}{path}}}"
        )
        # Whatever the start-up code reads or prints must not mix with a command's own bytes.
        self._init = f"eval {shlex.quote(policy.shell_init)} </dev/null >/dev/null\n" if policy.shell_init else ""
        self._channel: Channel | None = None
        self._channel_used = False
        self._jobs: list[tuple[Background, Channel]] = []
        self._lost_jobs: list[Background] = []
        self._jobs_started = 0
        self._replaced = False
        self._down = True
        self._busy = threading.Lock()

    @abstractmethod
    def _create(self, deadline: Deadline) -> None:
        """Bring up a box on the workspace."""

    @abstractmethod
    def _destroy(self) -> None:
        """End every process of the box, if there is one. The workspace stays."""

    @abstractmethod
    def _spawn(self, deadline: Deadline) -> Stream:
        """Start `channel.SHELL` in the box, as its user."""

    @abstractmethod
    def _attach(self, terminal: Terminal | None, deadline: Deadline) -> Attached:
        """Start `channel.ATTACHED` in the same way."""

    @abstractmethod
    def sync(self, *, deadline: Deadline) -> None: ...

    @property
    def workdir(self) -> str:
        return self.policy.workdir

    def boot(self, deadline: Deadline) -> None:
        self._create(deadline)
        self._channel, self._channel_used = self._connect(deadline), False
        for path, data in starting_files(self.policy).items():
            if not path.startswith("/home/"):
                self._channel.send(f"mkdir -p {shlex.quote(posixpath.dirname(path))}")
            self._channel.store(path, data, deadline)
        self._channel.ask(":", deadline)
        self._down = False

    def shut(self) -> None:
        self._down = True
        self._drop_channel()
        for job, channel in self._jobs:
            channel.close()
            self._lost_jobs.append(replace(job, exit_code=KILLED))
        self._jobs.clear()
        self._destroy()

    def run(
        self,
        command: str,
        *,
        timeout: float,
        deadline: Deadline,
        stdin: bytes = b"",
        keep: int = KEEP,
        bare: bool = False,
    ) -> Result:
        if "\0" in command:
            return _refusal("a command cannot hold a NUL character")
        if len(stdin) + len(command) > scratch_size(self.policy) * 0.9:
            return _refusal("the input is too large for a box with this little memory; raise --memory")
        write, argv = self._script("command", command, "" if bare else self._init)
        with self._exclusively(deadline):
            for remedy in (self._drop_channel, lambda: self._replace(deadline), None):
                call = ShellCall(keep)
                try:
                    channel = self._channel = self._channel or self._connect(deadline)
                    self._channel_used = True
                    if stdin:
                        channel.store(f"{STATE}/input", stdin, deadline)
                    source = f"{STATE}/input" if stdin else "/dev/null"
                    channel.send(f"{write}; lb_call {call.token} {source} {argv}")
                    return self._see_through(channel, call, timeout, deadline, apart=False)
                except BaseException as error:
                    self._drop_channel()
                    if remedy is None or call.begun() or not isinstance(error, SandboxError):
                        raise
                remedy()
        raise AssertionError("the last attempt returns or raises")

    def execute(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        deadline: Deadline,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        sink: Sink | None = None,
    ) -> Result:
        if any("\0" in word for word in (*argv, cwd)):
            return _refusal("a command cannot hold a NUL character")
        folder = shlex.quote(posixpath.join(self.workdir, cwd))
        code = shlex.quote(f'{self._init}cd {folder} || exit 126\n{exports(env or {})}exec "$@"')
        call = ShellCall(KEEP, sink)
        with self._exclusively(deadline), closing(self._untouched_channel(deadline)) as channel:
            # One compound command, parsed before the program starts: nothing it writes can change what follows.
            channel.send_last(
                f'{{ lb_call {call.token} /dev/null "$lb_shell" -c {code} sh {shlex.join(argv)}\n'
                "read -r lb_rest; lb_retire; exit $lb_code; }",
                deadline,
            )
            return self._see_through(channel, call, timeout, deadline, apart=True)

    def start(self, command: str, *, deadline: Deadline) -> Background:
        with self._exclusively(deadline):
            try:
                return self._start(command, deadline)
            except SandboxError:
                self._replace(deadline)
                return self._start(command, deadline)

    def attach(self, command: str | None, terminal: Terminal | None, *, deadline: Deadline) -> Attached:
        shell = "$(command -v bash || command -v sh)"
        start = f'exec "{shell}" {"${BASH_VERSION:+--norc} -s" if command is None else "-c " + shlex.quote(command)}'
        looks = exports({"TERM": terminal.kind, "PS1": _PROMPT}) + "unset GIT_EDITOR\n" if terminal else ""
        code = f'{self._settings}\ncd "$lb_workdir" || exit 126\nlb_environment\n{self._init}{looks}{start}'
        script = f'export LANG="${{LANG:-C.UTF-8}}"\necho 1000 2>/dev/null >/proc/self/oom_score_adj\n{code}'
        with self._exclusively(deadline):
            self._channel = self._channel or self._connect(deadline)
            self._channel_used = True
            self._channel.store(f"{STATE}/person", os.fsencode(script), deadline)
            self._channel.store(ATTACHED[-1], f'exec "{shell}" {STATE}/person'.encode(), deadline)
            return self._attach(terminal, deadline)

    def ended(self, *, deadline: Deadline) -> list[Background]:
        with self._busy:
            done, self._lost_jobs = self._lost_jobs, []
            for job, channel in list(self._jobs):
                # The first pieces may be what is left of the job's begin marks.
                for _ in range(4):
                    channel.stream.receive(0)
                if channel.stream.ended:
                    code = KILLED
                    with suppress(SandboxError):
                        code = channel.stream.exit_code(deadline)
                    channel.close()
                    self._jobs.remove((job, channel))
                    done.append(replace(job, exit_code=code))
            return done

    def _start(self, command: str, deadline: Deadline) -> Background:
        self._jobs_started += 1
        write, argv = self._script(f"job-{self._jobs_started}", command.replace("\0", ""), self._init)
        log = f"/tmp/job-{self._jobs_started}.log"
        call, channel = ShellCall(), self._connect(deadline)
        try:
            channel.send(f"{{ {write}; lb_launch /dev/null {log} {log} {call.token} {argv}; exit; }}")
            channel.follow(call, call.begun, Deadline(PATIENCE))
            if call.stdout.begin is None:
                raise Broken("The box could not start a background job.")
        except BaseException:
            channel.close()
            raise
        job = Background(call.stdout.begin.number, command, log)
        self._jobs.append((job, channel))
        return job

    def _script(self, name: str, command: str, init: str) -> tuple[str, str]:
        """Code that saves `command` as a file, which has no limit on its length, and the words that run it."""
        path = f"{STATE}/{name}"
        argv = f'"$lb_shell" -c {shlex.quote(f"{init}. {path}")}' if init else f"$lb_interpreter {path}"
        return f"lb_script {path} {shlex.quote(command)}", argv

    def _see_through(
        self, channel: Channel, call: ShellCall, timeout: float, deadline: Deadline, *, apart: bool
    ) -> Result:
        started = time.monotonic()
        try:
            # Even when cancelled: only a command that has said its pid can be killed.
            if not channel.follow(call, call.begun, Deadline(_GRACE if deadline.over else PATIENCE)):
                raise Broken("The box could not start a command. Check the engine, or raise --memory.")
            limit = Deadline(timeout, deadline)
            done = channel.follow(call, call.finished, limit)
            if done:
                channel.send("" if apart else "lb_settle")
                done = not apart or channel.follow(call, lambda: channel.stream.ended, Deadline(_GRACE, deadline))
        except BaseException:
            if call.begun():
                self._kill(channel, call)
            raise
        seconds = time.monotonic() - started
        timed_out = not done and not channel.stream.ended
        code = call.stdout.end.number if done and call.stdout.end else KILLED
        if done and apart:
            code = channel.stream.exit_code(deadline)
        elif not done:
            cut_off = apart and not timed_out and not _was_killed(channel.stream, deadline)
            sound = self._kill(channel, call)
            deadline.check()
            if apart and not sound and not timed_out:
                raise SandboxError("The box died under a running command. Was its container removed?")
            if cut_off:
                raise SandboxError("The connection to the box broke under a running command. Check the engine.")
        memory = self._note_limits(call)
        if self._down and not self.policy.installer:
            self._replace(deadline)
        replaced, self._replaced = self._replaced, False
        return Result(code, call.stdout.output(), call.stderr.output(), seconds, timed_out, memory, replaced)

    def _note_limits(self, call: ShellCall) -> bool:
        """Returns whether memory ran out."""
        begin, end = call.stdout.begin, call.stdout.end
        if begin is None or end is None:
            return False
        full = end.processes >= self.policy.pids - _RESERVE
        if full or end.refused_forks > begin.refused_forks:
            call.stderr.note(f"the box reached its limit of {self.policy.pids} processes")
        if full:
            self.shut()
        return end.memory_kills > begin.memory_kills

    def _kill(self, channel: Channel, call: ShellCall) -> bool:
        """End `call` and collect the rest of its output. False if that took the whole box."""
        assert call.stdout.begin
        grace = Deadline(_GRACE)
        try:
            with closing(self._connect(grace)) as killer:
                killer.ask(f"lb_kill {call.token} {call.stdout.begin.number}", Deadline(), grace.remaining)
        except BaseException:
            self.shut()
            return False
        with suppress(Exception):  # a sink that failed once may fail again
            channel.follow(call, call.finished, Deadline(_GRACE / 5))
        if channel is self._channel and call.finished():
            channel.send("lb_settle")
        elif channel is self._channel:
            self._drop_channel()
        return True

    @contextmanager
    def _exclusively(self, deadline: Deadline) -> Iterator[None]:
        while not self._busy.acquire(timeout=POLL):
            deadline.check()
        try:
            deadline.check()
            if self._down:
                self._replace(deadline)
            yield
        finally:
            self._busy.release()

    def _replace(self, deadline: Deadline) -> None:
        self.shut()
        if self.policy.installer:
            raise SandboxError(INSTALLER_LOST)
        self._replaced = True
        self.boot(deadline)

    def _connect(self, deadline: Deadline) -> Channel:
        return Channel(self._spawn(deadline), self._settings)

    def _untouched_channel(self, deadline: Deadline) -> Channel:
        """A shell that no command has had the chance to tamper with. The first one saves a check an exec."""
        if self._channel is None or self._channel_used or self._jobs_started:
            return self._connect(deadline)
        channel, self._channel = self._channel, None
        return channel

    def _drop_channel(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None


def _was_killed(stream: Stream, deadline: Deadline) -> bool:
    """Whether a stream ended because its shell was killed, as a command may do, and not because it was cut."""
    with suppress(SandboxError, Cancelled):
        return stream.exit_code(Deadline(_GRACE / 2, deadline)) > 128
    return False


def _refusal(why: str) -> Result:
    message = f"loopbox: {why}\n".encode()
    return Result(126, Output(), Output(message, size=len(message)), 0.0)

"""What every engine provides. Code above this package sees only these types."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from loopbox.base.deadline import Deadline
from loopbox.base.text import cut, readable
from loopbox.base.tree import Owner

from .policy import Policy

KEEP = 32_768
Sink = Callable[[Literal["stdout", "stderr"], bytes], None]


@dataclass(frozen=True)
class Output:
    """The two ends of a stream of `size` bytes. A stream that fitted is all in `head`."""

    head: bytes = b""
    tail: bytes = b""
    size: int = 0

    @property
    def whole(self) -> bool:
        """Nothing is missing between the two ends."""
        return self.size <= len(self.head) + len(self.tail)

    def text(self, limit: int) -> str:
        """Readable, and at most `limit` characters, saying how much is missing."""
        if self.whole:
            return cut(readable(self.head + self.tail), limit)
        half = max(1, (limit - 50) // 2)
        head, tail = readable(self.head)[:half], readable(self.tail)[-half:]
        return f"{head}\n[... {self.size - len(head.encode()) - len(tail.encode()):,} bytes cut ...]\n{tail}"


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: Output
    stderr: Output
    seconds: float
    timed_out: bool = False
    out_of_memory: bool = False
    replaced: bool = False
    """The box broke and a new one took its place: the workspace is kept, /tmp and background jobs are not."""


@dataclass(frozen=True)
class Background:
    """A job begun by `Box.start`. Its output goes to the file `log` in the box."""

    id: int
    command: str
    log: str
    exit_code: int | None = None


Piece = tuple[Literal["stdout", "stderr"], bytes]


class Terminal(NamedTuple):
    kind: str
    """As in TERM."""
    rows: int
    columns: int


class Attached(Protocol):
    """A program in a box, with streams for a person to use. No method waits for the program."""

    @property
    def ended(self) -> bool:
        """Its output is over, and all of it has been returned."""

    @property
    def backlog(self) -> int:
        """The bytes sent that have not gone out yet."""

    def fileno(self) -> int:
        """Readable when there may be something to receive."""

    def send(self, data: bytes) -> None: ...

    def end_input(self) -> None:
        """Only with no backlog, and no terminal."""

    def resize(self, terminal: Terminal) -> None: ...

    def receive(self, seconds: float) -> list[Piece]: ...

    def exit_code(self, deadline: Deadline) -> int: ...

    def close(self) -> None: ...


class Box(Protocol):
    """Methods raise SandboxError if the engine fails, and Cancelled once they have stopped their command."""

    @property
    def workdir(self) -> str:
        """Where the workspace is, inside the box."""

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
        """Run a script in a new shell, through the command channel. Each stream keeps `keep` bytes at most.

        A `bare` script runs without the policy's `shell_init`, which could print, change folder or set options.
        """

    def start(self, command: str, *, deadline: Deadline) -> Background:
        """Start a script and return at once."""

    def ended(self, *, deadline: Deadline) -> list[Background]:
        """Jobs from `start` that ended since the last call. Costs nothing while none is running."""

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
        """Run a program apart from the channel: the exit code is the engine's. `sink` sees every byte."""

    def attach(self, command: str | None, terminal: Terminal | None, *, deadline: Deadline) -> Attached:
        """Start a script, or else a shell that reads its input. It lasts until it ends, or until the box is left."""

    def sync(self, *, deadline: Deadline) -> None:
        """Bring the host's folder up to date with the box's workspace. Does nothing if it is mounted."""


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def unenforced(self) -> str:
        """The limits that this engine cannot enforce, as a clause to show the user. Empty if there are none."""

    def open(self, folder: Path, policy: Policy, deadline: Deadline) -> AbstractContextManager[Box]:
        """A new box with `folder` as its workspace. On leaving, no process of the box is left."""

    def owner(self, policy: Policy, deadline: Deadline) -> Owner | None:
        """Whom `open` would give a folder to, if anybody. A folder that is theirs already is left as it is."""

    def disk_used(self, run_id: str, deadline: Deadline, *, limit: int = 0) -> int:
        """The bytes that the run's open boxes keep outside the host's folders: in volumes and in writable roots.

        Any thread may ask, and it costs nothing if there are none. A figure that cannot have passed `limit` may be out
        of date. What cannot be measured counts as it last did.
        """

    def close(self) -> None: ...

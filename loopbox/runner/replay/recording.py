"""What a replay takes from a run's trace."""

from dataclasses import dataclass

from loopbox.agent.context import MAX_RESULT, result_limit
from loopbox.agent.events import Called, Opened, Prompted, Returned, Undone
from loopbox.agent.messages import Call, ToolResult
from loopbox.base.errors import InputError
from loopbox.base.tree import read_inside
from loopbox.record.events import Connected, LaidOut, Resumed, Started, Stopped, Synced, Typed
from loopbox.record.store import RunFolder
from loopbox.settings.config import make_job
from loopbox.workspaces.patch import Patch

_TYPED_TIMEOUT = 1e6
"""What a person types is cut short only by them, or by --max-seconds."""


@dataclass(frozen=True)
class RecordedCall:
    """A call that was let through."""

    called: Called
    result: ToolResult | None
    """None if it was cut off."""
    command_timeout: float
    result_limit: int
    pause: float = 0
    """Seconds since the call before it ended."""


@dataclass(frozen=True)
class Await:
    """The model was told here that these background jobs had ended."""

    jobs: tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    """An instruction begins, which may be undone."""


@dataclass(frozen=True)
class Reopen:
    """The run was resumed in a new box."""

    from_patch: bool
    """A run that ended in order kept its patch, and no ignored file."""


@dataclass(frozen=True)
class LayOut:
    """The user brought the workspace to this patch."""

    patch: bytes


Action = LayOut | RecordedCall | Await | Checkpoint | Undone | Reopen


def read_script(folder: RunFolder) -> list[Action]:
    running: Called | None = None
    script: list[Action] = []
    began = last_end = timeout = 0.0
    ended, limit, turn = False, MAX_RESULT, 0
    for entry in folder.entries():
        match entry.event:
            case Called():
                running, began, turn = entry.event, entry.at, entry.event.turn
            case Returned(_, result) if running:
                if result.ok or result.kind == "half_done":
                    pause, last_end = max(0, began - last_end), entry.at
                    script.append(RecordedCall(running, result if result.ok else None, timeout, limit, pause))
                running = None
            case Started(job=job) | Resumed(job=job):
                timeout = make_job({"command_timeout": job.get("command_timeout", 120)}).command_timeout
                script += [Reopen(from_patch=ended)] if isinstance(entry.event, Resumed) else []
                ended = False
            case Synced():
                script.clear()
            case LaidOut(digest):
                script.append(LayOut(_kept_patch(folder, digest)))
            case Typed(command, result):
                call = Call("typed", "run_command", {"cmd": command})
                script.append(RecordedCall(Called(turn, call), result, _TYPED_TIMEOUT, limit))
            case Connected(budget=budget):
                limit = result_limit(budget)
            case Stopped():
                ended = True
            case event:
                script += _between_calls(event)
    return [*script, RecordedCall(running, None, timeout, limit)] if running else script


def _kept_patch(folder: RunFolder, digest: str) -> bytes:
    data = read_inside(folder.path, folder.laid_out(digest).name, 1 << 31)
    if data is None or Patch(data).digest != digest:
        raise InputError(f"{folder.laid_out(digest)} is missing or damaged. Get the whole run folder again.")
    return data


def _between_calls(event: object) -> list[Action]:
    match event:
        case Opened() | Prompted(by="user"):
            return [Checkpoint()]
        case Prompted(ended_jobs=jobs) if jobs:
            return [Await(tuple(job.id for job in jobs))]
        case Undone():
            return [event]
    return []

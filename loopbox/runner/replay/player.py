"""Plays recorded calls in a box, and remembers what would explain a patch that comes out different."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from loopbox.agent.events import Called, Replied, Returned, Undone
from loopbox.agent.messages import Call, Reply, ToolResult
from loopbox.agent.tools.box import BoxTools
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import POLL, Deadline
from loopbox.base.text import one_line
from loopbox.record.events import Listen
from loopbox.runner.session import Session
from loopbox.sandbox.box import Background
from loopbox.settings.job import Job
from loopbox.workspaces.patch import Patch, listed
from loopbox.workspaces.patch.diffs import parse
from loopbox.workspaces.patch.placing import at_depth

from .recording import Action, Await, Checkpoint, LayOut, RecordedCall, Reopen

_LONGEST_PAUSE = 10
_SENT_TO_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])")
_KILL = re.compile(r"\bkill\b[^;&|\n]*")
_FIGURES = re.compile(r"\S*\d\S*|\s+|[=_-]{3,}")


@dataclass(frozen=True)
class Difference:
    turn: int | None
    """0 before the first turn, and None in the checks on the patch."""
    what: str


@dataclass
class Played:
    calls: int = 0
    differences: list[Difference] = field(default_factory=list)
    """In exit codes: those that cannot be a matter of timing in the output."""
    unrepeatable: list[tuple[int, Call]] = field(default_factory=list)
    """Calls that may have changed something but cannot run again: cut off half-way, or to a tool of the user's."""
    writers: dict[str, Called] = field(default_factory=dict)
    """For each path, the call that changed it last."""
    other_output: Called | None = None
    """The first call whose output differed."""

    def blame(self, recorded: bytes, now: bytes) -> Iterator[Difference]:
        paths = sorted(_differing(_by_file(recorded), _by_file(now)))
        for path in paths:
            if writer := self.writers.get(path):
                yield Difference(writer.turn, f"{named(writer.call)} left {one_line(path)} different from the run's")
        if unwritten := listed(path for path in paths if path not in self.writers):
            if other := self.other_output:
                yield Difference(
                    other.turn, f"{named(other.call)} gave other output, and {unwritten} came out different"
                )
            yield Difference(None, f"the patch differs in {unwritten}, which no replayed call changed")


class Player:
    def __init__(
        self, session: Session, job: Job, emit: Listen, mask: Callable[[str], str], deadline: Deadline
    ) -> None:
        self._session, self._job, self._emit, self._mask, self._deadline = session, job, emit, mask, deadline
        self._played, self._patch = Played(), Patch()
        self._files: dict[str, bytes] = {}
        self._checkpoints: list[tuple[Patch, int, dict[str, Called]]] = []
        self._acts = 0
        self._jobs: dict[Background, Background] = {}
        """Each background job of the run's, and the replay's for it."""
        self._ended: set[int] = set()
        self._in_background = False

    def play(self, actions: list[Action]) -> Played:
        for action in actions:
            match action:
                case RecordedCall():
                    self._call(action)
                case Await(jobs):
                    self._await({new.id for old, new in self._jobs.items() if old.id in jobs})
                case Checkpoint():
                    self._checkpoints.append((self._look(), self._acts, dict(self._played.writers)))
                case Undone() if self._checkpoints:
                    patch, acts, self._played.writers = self._checkpoints.pop()
                    if acts != self._acts or self._look().digest != patch.digest:
                        self._reopen(patch)
                case LayOut(data):
                    self._reopen(Patch(data))
                case Reopen(from_patch):
                    self._reopen(self._look() if from_patch else None)
        return self._played

    def _call(self, recorded: RecordedCall) -> None:
        called, was = replace(recorded.called, call=self._with_new_jobs(recorded.called.call)), recorded.result
        turn, call = called.turn, called.call
        box_tools = BoxTools(
            lambda: self._session.box, recorded.command_timeout, lambda: recorded.result_limit, self._mask
        )
        with box_tools.source(read_only=self._job.read_only) as tools:
            if was is None or not any(tool.spec.name == call.tool and not tool.ends for tool in tools):
                self._played.unrepeatable += [(turn, call)] if called.changes else []
                return
            if self._in_background:  # A server that was started had this long to come up while the model thought.
                self._deadline.sleep(min(recorded.pause, _LONGEST_PAUSE))
            self._emit(Replied(turn, Reply(calls=(call,))))
            self._emit(called)
            result = Toolbox(tools, self._deadline, limit=box_tools.limit, mask=self._mask).run(call)
        self._emit(Returned(turn, result))
        self._compare(called, was, result, recorded.result_limit)
        if was.job and result.job:
            self._jobs[was.job] = result.job
        if call.tool == "run_command":
            self._in_background |= bool(was.job or _SENT_TO_BACKGROUND.search(str(list(call.args.values()))))
        if called.changes:
            self._acts, before = self._acts + 1, self._files
            self._look()
            self._played.writers |= dict.fromkeys(_differing(before, self._files), called)

    def _compare(self, called: Called, was: ToolResult, now: ToolResult, limit: int) -> None:
        played, name = self._played, named(called.call)
        played.calls += 1
        if not now.ok:
            played.differences.append(Difference(called.turn, f"{name} could not run: {one_line(now.text)}"))
        elif now.exit_code != was.exit_code:
            codes = f"exited with {now.exit_code}, and in the run with {was.exit_code}"
            played.differences.append(Difference(called.turn, f"{name} {codes}"))
        elif not played.other_output and not _alike(was.text, now.text, limit // 5):
            played.other_output = called

    def _with_new_jobs(self, call: Call) -> Call:
        """The model names a background job by its process id and its log, which are others now."""
        logs = {old.log: new.log for old, new in self._jobs.items()}
        ids = {str(old.id): str(new.id) for old, new in self._jobs.items()}

        def with_new_ids(kill: re.Match[str]) -> str:
            return re.sub(r"\d+", lambda number: ids.get(number[0], number[0]), kill[0])

        def renamed(value: object) -> object:
            if not isinstance(value, str) or not logs or call.tool not in ("run_command", "read_file"):
                return value
            value = re.sub("|".join(map(re.escape, sorted(logs, reverse=True))), lambda log: logs[log[0]], value)
            return _KILL.sub(with_new_ids, value)

        return replace(call, args={name: renamed(value) for name, value in call.args.items()})

    def _await(self, jobs: set[int]) -> None:
        patience = Deadline(self._job.command_timeout)
        while not jobs <= self._ended and not patience.over:
            self._ended |= {job.id for job in self._session.box.ended(deadline=self._deadline)}
            self._deadline.sleep(POLL)

    def _reopen(self, patch: Patch | None) -> None:
        with self._session.between_boxes(self._deadline) as workspace:
            if patch is not None:
                workspace.lay_out(self._note(patch), self._deadline)
        self._jobs, self._ended, self._in_background = {}, set(), False

    def _look(self) -> Patch:
        return self._note(self._session.patch(self._deadline, leave_out_large=True))

    def _note(self, patch: Patch) -> Patch:
        if patch.digest != self._patch.digest:
            self._patch, self._files = patch, _by_file(patch.data)
        return patch


def _by_file(patch: bytes) -> dict[str, bytes]:
    parts = (at_depth(section, 1) for section in parse(patch))
    return {path: hashlib.sha256(part.render()).digest() for part in parts for path in part.paths}


def _differing(one: dict[str, bytes], other: dict[str, bytes]) -> set[str]:
    return {path for path in {*one, *other} if one.get(path) != other.get(path)}


def _alike(recorded: str, now: str, uncut: int) -> bool:
    """Without figures, and only in the first `uncut` characters: where a result is cut depends on its figures."""
    shorter, longer = sorted((_FIGURES.sub("", text[:uncut]) for text in (recorded, now)), key=len)
    return shorter == longer or (min(len(recorded), len(now)) > uncut and longer.startswith(shorter[:-40]))


def named(call: Call) -> str:
    subject = call.args.get("cmd") or call.args.get("path") or call.args
    return f"{one_line(call.tool, 30)} `{one_line(str(subject), 80)}`"

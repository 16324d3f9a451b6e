"""Plays recorded calls in a box, and remembers what would explain a patch that comes out different."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from loopbox.agent.context import MAX_RESULT
from loopbox.agent.events import Called, Replied, Returned, Undone
from loopbox.agent.messages import Call, Reply
from loopbox.agent.tools import notices
from loopbox.agent.tools.box import CHANGE_NOTHING, BoxTools
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import POLL, Deadline
from loopbox.base.text import one_line
from loopbox.runner.finish import FinishLine
from loopbox.runner.stage import Stage
from loopbox.runner.worker import Worker
from loopbox.workspaces.patch import Patch, listed
from loopbox.workspaces.patch.diffs import parse
from loopbox.workspaces.patch.hunks import at_depth

from .recording import Action, Await, Checkpoint, Reopen, Step

_LONGEST_PAUSE = 10
_SENT_TO_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])")
_KILL = re.compile(r"\bkill\b[^;&|\n]*")
_FIGURES = re.compile(r"\S*\d\S*|\s+|[=_-]{3,}")


@dataclass(frozen=True)
class Difference:
    turn: int | None
    """0 before the first turn, and None in the checks on the patch."""
    what: str


@dataclass(frozen=True)
class _Restarted:
    """A background job of the run's, as it is in the replay."""

    recorded_log: str
    id: str
    log: str


class Player:
    def __init__(self, stage: Stage, finish: FinishLine) -> None:
        self._stage, self._worker, self._deadline = stage, Worker(stage, finish), stage.deadline
        self.calls = 0
        self.differences: list[Difference] = []
        """In exit codes and checks: those that cannot be a matter of timing in the output."""
        self._other_output: Step | None = None
        self._patch = Patch()
        self._files: dict[str, bytes] = {}
        self._writers: dict[str, Step] = {}
        self._checkpoints: list[tuple[Patch, int, dict[str, Step]]] = []
        self._acts = 0
        self._jobs: dict[str, _Restarted] = {}
        """By their recorded ids."""
        self._ended: set[str] = set()
        self._in_background = False

    def play(self, actions: list[Action]) -> Patch:
        with closing(self._worker):
            self._worker.open_box(self._deadline)
            for action in actions:
                match action:
                    case Step():
                        self._call(action)
                    case Await(jobs):
                        self._await({self._jobs[job].id for job in jobs if job in self._jobs})
                    case Checkpoint():
                        self._checkpoints.append((self._look(), self._acts, dict(self._writers)))
                    case Undone() if self._checkpoints:
                        patch, acts, self._writers = self._checkpoints.pop()
                        if acts != self._acts or self._look().digest != patch.digest:
                            self._reopen(patch)
                    case Reopen(from_patch):
                        self._reopen(self._look() if from_patch else None)
        return self._note(self._worker.finish.patch(self._deadline, leave_out_large=True))

    def blame(self, recorded: bytes) -> Iterator[Difference]:
        """For each file that differs, the call that wrote it last."""
        theirs = _by_file(recorded)
        paths = sorted(path for path in {*theirs, *self._files} if theirs.get(path) != self._files.get(path))
        for path in paths:
            if writer := self._writers.get(path):
                yield Difference(writer.turn, f"{named(writer.call)} left {one_line(path)} different from the run's")
        if unwritten := listed(path for path in paths if path not in self._writers):
            if other := self._other_output:
                yield Difference(
                    other.turn, f"{named(other.call)} gave other output, and {unwritten} came out different"
                )
            yield Difference(None, f"the patch differs in {unwritten}, which no replayed call changed")

    def _call(self, step: Step) -> None:
        run, call = self._stage.run, self._with_new_jobs(step.call)
        if self._in_background:  # A server that was started had this long to come up while the model thought.
            self._deadline.sleep(min(step.pause, _LONGEST_PAUSE))
        tools = BoxTools(self._worker.box, self._deadline, step.command_timeout, lambda: MAX_RESULT, run.mask)
        run.emit(Replied(step.turn, Reply(calls=(call,))))
        run.emit(Called(step.turn, call))
        result = Toolbox(tools.all(read_only=run.job.read_only), limit=tools.limit, mask=run.mask).run(call)
        run.emit(Returned(step.turn, result))
        self.calls += 1

        was = step.result
        if not result.ok:
            self.differences.append(Difference(step.turn, f"{named(call)} could not run: {one_line(result.text)}"))
        elif result.exit_code != was.exit_code:
            codes = f"exited with {result.exit_code}, and in the run with {was.exit_code}"
            self.differences.append(Difference(step.turn, f"{named(call)} {codes}"))
        elif not self._other_output and not _alike(was.text, result.text):
            self._other_output = step
        old, new = notices.read_job_started(was), notices.read_job_started(result)
        if old and new:
            (old_id, old_log), (new_id, new_log) = old, new
            self._jobs[old_id] = _Restarted(old_log, new_id, new_log)
        if call.tool == "run_command":
            self._in_background |= bool(old or _SENT_TO_BACKGROUND.search(str(list(call.args.values()))))
        if call.tool not in CHANGE_NOTHING:
            self._acts += 1
            before = self._files
            self._look()
            self._writers |= {p: step for p in {*before, *self._files} if before.get(p) != self._files.get(p)}

    def _with_new_jobs(self, call: Call) -> Call:
        """The model names a background job by its process id and its log, which are others now."""
        logs = {job.recorded_log: job.log for job in self._jobs.values()}
        ids = {recorded: job.id for recorded, job in self._jobs.items()}

        def with_new_ids(kill: re.Match[str]) -> str:
            return re.sub(r"\d+", lambda number: ids.get(number[0], number[0]), kill[0])

        def renamed(value: object) -> object:
            if not isinstance(value, str) or not logs or call.tool not in ("run_command", "read_file"):
                return value
            value = re.sub("|".join(map(re.escape, sorted(logs, reverse=True))), lambda log: logs[log[0]], value)
            return _KILL.sub(with_new_ids, value)

        return replace(call, args={name: renamed(value) for name, value in call.args.items()})

    def _await(self, jobs: set[str]) -> None:
        patience = Deadline(self._stage.run.job.command_timeout)
        while not jobs <= self._ended and not patience.over:
            self._ended |= {str(job.id) for job in self._worker.box.ended(deadline=self._deadline)}
            self._deadline.sleep(POLL)

    def _reopen(self, patch: Patch | None) -> None:
        self._worker.close()
        if patch is not None:
            self._stage.lay_out(self._note(patch), self._deadline)
        self._worker.open_box(self._deadline)
        self._jobs, self._ended, self._in_background = {}, set(), False

    def _look(self) -> Patch:
        self._worker.box.sync(deadline=self._deadline)
        return self._note(self._worker.finish.patch(self._deadline, leave_out_large=True))

    def _note(self, patch: Patch) -> Patch:
        if patch.digest != self._patch.digest:
            self._patch, self._files = patch, _by_file(patch.data)
        return patch


def _by_file(patch: bytes) -> dict[str, bytes]:
    parts = (at_depth(section, 1) for section in parse(patch))
    return {path: hashlib.sha256(part.render()).digest() for part in parts for path in part.paths}


def _alike(recorded: str, now: str) -> bool:
    """Without figures, and only as far as the shorter goes: the run may have cut its results sooner."""
    kept = notices.before_cut(recorded)
    was, new = _FIGURES.sub("", kept), _FIGURES.sub("", notices.before_cut(now))
    return was == new or (kept != recorded and new.startswith(was[:-100]))


def named(call: Call) -> str:
    subject = call.args.get("cmd") or call.args.get("path") or call.args
    return f"{one_line(call.tool, 30)} `{one_line(str(subject), 80)}`"

"""Plays recorded calls in a box, and remembers what would explain a patch that comes out different."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from ..agent.context import MAX_RESULT
from ..agent.events import Called, Replied, Returned, Undone
from ..agent.messages import Call, Reply
from ..agent.toolbox import Toolbox
from ..agent.tools import BoxTools
from ..deadline import POLL, Deadline
from ..text import one_line
from ..workspaces.diffs import parse
from ..workspaces.hunks import at_depth
from ..workspaces.patch import Patch, listed
from .finish import FinishLine
from .recording import Action, Again, Await, Mark, Reopen
from .stage import Stage
from .worker import Worker

_LONGEST_PAUSE = 10
_STARTED = re.compile(r"Started background job (\d+), with its output in (\S+)\. ")
_SENT_TO_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])")
_FIGURES = re.compile(r"\S*\d\S*|\s+|[=_-]{3,}")


@dataclass(frozen=True)
class Difference:
    turn: int | None
    """0 before the first turn, and None in the checks on the patch."""
    what: str


class Player:
    def __init__(self, stage: Stage, finish: FinishLine) -> None:
        self._stage, self._worker, self._deadline = stage, Worker(stage, finish), stage.deadline
        self.calls = 0
        self.differences: list[Difference] = []
        """In exit codes and checks: those that cannot be a matter of timing in the output."""
        self._other_output: Again | None = None
        self._patch = Patch()
        self._files: dict[str, bytes] = {}
        self._writers: dict[str, Again] = {}
        self._marks: list[tuple[Patch, int, dict[str, Again]]] = []
        self._acts = 0
        self._jobs: dict[str, tuple[str, str, str]] = {}
        """By a background job's recorded id: its recorded log, and its id and log now."""
        self._ended: set[str] = set()
        self._in_background = False

    def play(self, actions: list[Action]) -> Patch:
        with closing(self._worker):
            self._worker.open_box(self._deadline)
            for action in actions:
                match action:
                    case Again():
                        self._call(action)
                    case Await(jobs):
                        self._await({self._jobs[job][1] for job in jobs if job in self._jobs})
                    case Mark():
                        self._marks.append((self._look(), self._acts, dict(self._writers)))
                    case Undone() if self._marks:
                        patch, acts, self._writers = self._marks.pop()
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

    def _call(self, again: Again) -> None:
        run, call = self._stage.run, self._with_new_jobs(again.call)
        if self._in_background:  # A server that was started had this long to come up while the model thought.
            self._deadline.sleep(min(again.pause, _LONGEST_PAUSE))
        tools = BoxTools(self._worker.box, self._deadline, again.command_timeout, lambda: MAX_RESULT, run.mask)
        run.emit(Replied(again.turn, Reply(calls=(call,))))
        run.emit(Called(again.turn, call))
        result = Toolbox(tools.all(read_only=run.job.read_only), limit=tools.limit, mask=run.mask).run(call)
        run.emit(Returned(again.turn, result))
        self.calls += 1

        was = again.result
        if not result.ok:
            self.differences.append(Difference(again.turn, f"{named(call)} could not run: {one_line(result.text)}"))
        elif result.exit_code != was.exit_code:
            codes = f"exited with {result.exit_code}, and in the run with {was.exit_code}"
            self.differences.append(Difference(again.turn, f"{named(call)} {codes}"))
        elif not self._other_output and not _alike(was.text, result.text):
            self._other_output = again
        if (old := _STARTED.match(was.text)) and (new := _STARTED.match(result.text)):
            self._jobs[old[1]] = (old[2], new[1], new[2])
        if call.tool == "run_command":
            self._in_background |= bool(old or _SENT_TO_BACKGROUND.search(str(list(call.args.values()))))
        if call.tool != "read_file":
            self._acts += 1
            before = self._files
            self._look()
            self._writers |= {p: again for p in {*before, *self._files} if before.get(p) != self._files.get(p)}

    def _with_new_jobs(self, call: Call) -> Call:
        """The model names a background job by its process id and its log, which are others now."""
        names = {log: new_log for log, _, new_log in self._jobs.values()}
        ids = {old: new for old, (_, new, _) in self._jobs.items()}

        def renamed(value: object) -> object:
            if not isinstance(value, str) or not names or call.tool not in ("run_command", "read_file"):
                return value
            value = re.sub("|".join(map(re.escape, sorted(names, reverse=True))), lambda log: names[log[0]], value)
            return re.sub(
                r"\bkill\b[^;&|\n]*", lambda kill: re.sub(r"\d+", lambda n: ids.get(n[0], n[0]), kill[0]), value
            )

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
    was, new = (_FIGURES.sub("", re.split(r"\n\[(?:\.\.\.|lines) ", text)[0]) for text in (recorded, now))
    return was == new or (bool(re.search(r"\n\[(\.\.\.|lines) ", recorded)) and new.startswith(was[:-100]))


def named(call: Call) -> str:
    subject = call.args.get("cmd") or call.args.get("path") or call.args
    return f"{one_line(call.tool, 30)} `{one_line(str(subject), 80)}`"

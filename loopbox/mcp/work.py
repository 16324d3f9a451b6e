"""Work that outlasts a call. Clients give up on one after a minute, so each tool begins its work, and can be polled."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from loopbox.agent.events import Replied
from loopbox.base.deadline import POLL, Deadline, in_background
from loopbox.base.errors import InputError
from loopbox.base.text import cut, one_line
from loopbox.record.events import Busy, Entry, Started
from loopbox.record.store import RunFolder
from loopbox.report.history import read_history, state_of
from loopbox.report.markdown import run_markdown
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.settings.job import Job

Answer = dict[str, Any]
AT_ONCE = 4
_REMEMBERED = 200
_LONGEST_OUTPUT = 20_000


@dataclass(eq=False)
class Work:
    deadline: Deadline
    id: str = ""
    turns: int = 0
    doing: str = "starting"
    future: Future[Any] = field(init=False)

    def listen(self, entry: Entry) -> None:
        match entry.event:
            case Started(id=run_id):
                self.id = run_id
            case Busy(text):
                self.doing = one_line(text, 200)
            case Replied(turn):
                self.turns, self.doing = turn, "working"


class Works:
    def __init__(self, deadline: Deadline) -> None:
        self._deadline, self._lock = deadline, threading.Lock()
        self._all: list[Work] = []

    def begin(self, start: Callable[[Caller], object]) -> Work:
        """Returns once it has an id, or has failed."""
        with self._lock:
            running = [one for one in self._all if not one.future.done()]
            if len(running) >= AT_ONCE:
                raise InputError(f"{AT_ONCE} are running: {', '.join(one.id for one in running)}. Poll or stop one.")
            work = Work(Deadline(parent=self._deadline))
            work.future = in_background(lambda: start(Caller(work.deadline, work.listen)))
            self._all = [*(one for one in self._all if one in running or one in self._all[-_REMEMBERED:]), work]
        while not (work.id or wait([work.future], POLL / 5).done):
            pass
        return work

    def find(self, run_id: str) -> Work | None:
        return next((one for one in self._all if one.id == run_id), None)

    def close(self) -> None:
        """Runs end with their patch so far, and can be resumed."""
        self._deadline.interrupt()
        wait([one.future for one in self._all])


def run_command(job: Job, command: str, caller: Caller) -> Answer:
    with unrecorded(job, caller) as (run, stage), closing(stage.open_session(stage.deadline)) as session:
        result = session.box.run(command, timeout=job.command_timeout, deadline=stage.deadline, keep=1 << 20)
        changed = session.patch(stage.deadline, leave_out_large=True).paths
        out, err = (cut(run.mask(one.text(1 << 21)), _LONGEST_OUTPUT) for one in (result.stdout, result.stderr))
        return {
            "state": "ended",
            "exit_code": result.exit_code,
            "stdout": out,
            "stderr": err,
            "timed_out": result.timed_out,
            "changes_thrown_away": [run.mask(one_line(path, 300)) for path in list(changed)[:100]],
        }


def of_run(folder: RunFolder) -> Answer:
    """It has nothing of a hidden check but its id and its counts."""
    if (state := state_of(folder)) != "ended":
        return {"id": folder.path.name, "state": state}
    history = read_history(folder)
    fields = history.receipt.model_dump(include={"verdict", "stopped_because", "turns"})
    files = [one_line(path, 300) for path in history.receipt.files_changed[:100]]
    return {"id": folder.path.name, "state": state, **fields, "files_changed": files, "report": run_markdown(history)}

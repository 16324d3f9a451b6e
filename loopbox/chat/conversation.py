"""One box and one conversation, moved on by a person's instructions.

However an instruction ends, every call has its result before the next one is taken, so any wire accepts the history.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from loopbox.agent import prompts
from loopbox.agent.events import Prompted, Returned, Undone
from loopbox.agent.loop import Objection
from loopbox.agent.messages import ToolResult
from loopbox.agent.stops import FINISHED, Stop
from loopbox.agent.tools.box import CHANGE_NOTHING
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line
from loopbox.checks.results import Judgement
from loopbox.ops.apply import NotVerified
from loopbox.record.receipt import Receipt
from loopbox.runner.finish import FinishLine
from loopbox.runner.lifecycle import carry_out
from loopbox.runner.models import model_for
from loopbox.runner.run import Caller, new_run
from loopbox.runner.stage import Stage
from loopbox.runner.worker import Worker
from loopbox.settings.job import Job
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.patch.apply import AlreadyApplied, apply_patch

from .increment import increment

_NOT_RUN = "Not run: the work was stopped before this call."


class _ChatWorker(Worker):
    def __init__(self, stage: Stage, finish: FinishLine) -> None:
        super().__init__(stage, finish)
        self._transcript = stage.run.transcript

    def objection(self, deadline: Deadline, *, judged: bool = True) -> Objection | None:
        """Only `done` is judged. A plain reply is an answer or a question, and the person reads it."""
        return super().objection(deadline, judged=judged and self._transcript.running is not None)


@dataclass(frozen=True)
class _Checkpoint:
    """How things stood before an instruction."""

    instruction: str
    patch: Patch
    steps: int


class Chat:
    """Cancelled, ModelError and InputError end only the method that raised them. The chat can go on."""

    def __init__(self, stage: Stage, worker: Worker) -> None:
        self._stage, self._worker, self.run = stage, worker, stage.run
        self._checkpoints: list[_Checkpoint] = []
        self._last_turn = 0
        self.applied = Patch()
        """What the user's checkout has been given."""
        self.last_stop: Stop | None = None
        """How the model's last stretch of work ended. None if it was cut short or undone."""

    def instruct(self, text: str, deadline: Deadline) -> Stop:
        run, worker, text = self.run, self._worker, encodable(text)
        self.last_stop = None
        if len(text.encode()) > run.job.max_task_size:
            raise InputError(f"That is over {run.job.max_task_size:,} bytes. Shorten it, or raise --max-task-size.")
        worker.box.sync(deadline=deadline)
        checkpoint = _Checkpoint(text, worker.finish.patch(deadline, leave_out_large=True), len(run.ledger.steps))
        if run.transcript.opened:
            self.hear_of_jobs(deadline)
            worker.go_on(text)
            worker.finish = FinishLine(self._stage)  # A stall under one instruction does not count against the next.
        else:
            run.job = run.job.model_copy(update={"task": text})  # Hooks are told the task.
            worker.begin(text, deadline)
        self._checkpoints.append(checkpoint)
        self._last_turn = run.transcript.turns + run.job.max_turns
        return self.work(deadline)

    def work(self, deadline: Deadline) -> Stop:
        """Let the model go on, within the turns that the last instruction has left."""
        self.last_stop, transcript = None, self.run.transcript
        try:
            self.last_stop = self._worker.converse(deadline, self._last_turn)
            return self.last_stop
        finally:
            for call in list(transcript.unanswered):
                text = prompts.HALF_DONE if call == transcript.running else _NOT_RUN
                self.run.emit(Returned(transcript.total_turns, ToolResult(call.id, text, ok=False)))

    def hear_of_jobs(self, deadline: Deadline) -> bool:
        """Put the end of any background job into the conversation. False if none has ended."""
        if news := self._worker.ended_jobs(deadline):
            self.run.emit(Prompted(news))
        return bool(news)

    @property
    def wakeful(self) -> bool:
        """Whether news may set the model going unasked. Never after the person or a limit has stopped it."""
        return bool(
            self.last_stop and self.last_stop.reason in FINISHED and self.run.transcript.turns < self._last_turn
        )

    @property
    def budget(self) -> int:
        return self._worker.budget.tokens

    def patch(self, deadline: Deadline) -> Patch:
        return self._worker.patch(deadline)

    def check(self, deadline: Deadline) -> Judgement:
        return self._worker.finish.judge(self.patch(deadline), deadline)

    def compact(self, focus: str, deadline: Deadline) -> bool:
        return bool(self.run.transcript.opened) and self._worker.context(deadline).compact(encodable(focus))

    def undo(self) -> str | None:
        """Take back the last instruction, and return it. Only the end of the whole run cuts this short."""
        if not self._checkpoints:
            return None
        checkpoint, worker, deadline = self._checkpoints.pop(), self._worker, self._stage.deadline
        acted = any(step.tool not in CHANGE_NOTHING for step in self.run.ledger.steps[checkpoint.steps :])
        worker.box.sync(deadline=deadline)
        # A background job may have written with no call at all.
        replaced = acted or worker.finish.patch(deadline, leave_out_large=True).digest != checkpoint.patch.digest
        if replaced:
            worker.close()
            self._stage.lay_out(checkpoint.patch, deadline)
        self.run.emit(Undone())
        self.last_stop = None
        if replaced:
            worker.open_box(deadline)
        if self.run.ledger.latest and not checkpoint.patch.changes:
            worker.finish.judge(checkpoint.patch, deadline)  # Or the model would be told how the undone work fared.
        return checkpoint.instruction

    def apply(self, deadline: Deadline, *, force: bool = False) -> Path | None:
        """Give the user's checkout what is new since the last time. Returns where, or None if nothing is new."""
        origin, patch = self.run.ledger.origin, self.patch(deadline)
        if patch.digest == self.applied.digest:
            return None
        if origin is None or origin.root is None:
            raise InputError("The source is not a folder on this machine. After /quit, use `loopbox apply --repo`.")
        if patch.changes and not force:
            judgement = self._worker.finish.judge(patch, deadline)
            if judgement.verdict == "failed":
                failing = one_line(", ".join(judgement.residual_failing), 200)
                raise NotVerified(f"The patch fails its checks ({failing}). To apply it anyway: /apply --force")
        folder = Path(origin.location)
        try:
            apply_patch(increment(self._stage.baseline, self.applied, patch, deadline), folder, deadline=deadline)
        except AlreadyApplied:
            self.applied = patch
            return None
        self.applied = patch
        self._worker.finish.save(patch)  # The trace then has what was handed over, and what in it to review.
        return folder


def hold_chat(job: Job, caller: Caller, talk: Callable[[Chat], Stop]) -> Receipt:
    """Open a box, and let `talk` steer until it returns. The patch is then saved and checked as in any run."""
    if job.generate:
        raise InputError("A chat needs a model, and `generate` takes the model's place. Give --model.")
    with new_run(job, caller, "chat") as run, model_for(run) as get_model:

        def work(stage: Stage, finish: FinishLine) -> Stop:
            with closing(_ChatWorker(stage, finish)) as worker:
                worker.start(get_model, stage.deadline)
                return talk(Chat(stage, worker))

        return carry_out(run, work)

"""One box and one conversation, moved on by a person's instructions.

However an instruction ends, every call has its result before the next one is taken, so any wire accepts the history.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from loopbox.agent import prompts
from loopbox.agent.events import Undone
from loopbox.agent.model import Remark
from loopbox.agent.recovery import abandon_calls
from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable
from loopbox.checks.results import Judgement
from loopbox.ops.apply import Delivered, Delivery
from loopbox.ops.handover import HeldBack, holds_on
from loopbox.record.receipt import Receipt
from loopbox.runner.agents import conversation_for
from loopbox.runner.conversation import Conversation
from loopbox.runner.ending import save_patch
from loopbox.runner.lifecycle import carry_out
from loopbox.runner.run import Caller, Run, new_run
from loopbox.runner.stage import Stage
from loopbox.settings.job import Job
from loopbox.settings.values import check_instruction
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.patch.merge import AlreadyApplied


@dataclass(frozen=True)
class _Checkpoint:
    """How things stood before an instruction."""

    instruction: str
    patch: Patch
    changing_calls: int


class Chat:
    """Cancelled, ModelError and InputError end only the method that raised them. The chat can go on."""

    def __init__(self, run: Run, stage: Stage, agent: Conversation) -> None:
        self.run, self._stage, self._agent = run, stage, agent
        self._session, self._finish = agent.harness.session, stage.finish
        self._checkpoints: list[_Checkpoint] = []
        self.applied = Patch()
        """What the user's checkout has been given."""
        self.last_stop: Stop | None = None
        """How the model's last stretch of work ended. None if it was cut short or undone."""

    def instruct(self, text: str, deadline: Deadline) -> Stop:
        check_instruction(text)
        run, text = self.run, encodable(text)
        self.last_stop = None
        if len(text.encode()) > run.job.max_task_size:
            raise InputError(f"That is over {run.job.max_task_size:,} bytes. Shorten it, or raise --max-task-size.")
        checkpoint = _Checkpoint(
            text, self._session.patch(deadline, leave_out_large=True), run.transcript.changing_calls
        )
        if run.transcript.opened:
            self.hear_of_jobs(deadline)
            self._agent.take_up(run.job.task, text, deadline, more_turns=True)
            self._finish.forget_failures()
        else:
            self._agent.begin(text, deadline)
        self._checkpoints.append(checkpoint)
        return self.work(deadline)

    def work(self, deadline: Deadline) -> Stop:
        """Let the model go on, within the turns that the last instruction has left."""
        self.last_stop = None
        try:
            self.last_stop = self._agent.converse(deadline)
            return self.last_stop
        finally:
            abandon_calls(self.run.transcript, self.run.emit, prompts.STOPPED)

    def hear_of_jobs(self, deadline: Deadline) -> bool:
        """Put the end of any background job into the conversation. False if none has ended."""
        if news := self._agent.ended_jobs(deadline):
            self.run.emit(news)
        return bool(news)

    @property
    def wakeful(self) -> bool:
        """Whether news may set the model going unasked. Never after the person or a limit has stopped it."""
        return bool(self.last_stop and self.last_stop.reason in FINISHED and self._agent.has_turns_left)

    @property
    def budget(self) -> int:
        return self._agent.harness.budget()

    def patch(self, deadline: Deadline) -> Patch:
        return self._session.patch(deadline)

    def check(self, deadline: Deadline) -> Judgement:
        return self._finish.judge(self.patch(deadline), deadline)

    def compact(self, focus: str, deadline: Deadline) -> bool:
        return bool(self.run.transcript.opened) and self._agent.context(deadline).compact(encodable(focus))

    def undo(self) -> str | None:
        """Take back the last instruction, and return it. Only the end of the whole run cuts this short."""
        if not self._checkpoints:
            return None
        checkpoint, deadline = self._checkpoints.pop(), self._stage.deadline
        acted = self.run.transcript.changing_calls != checkpoint.changing_calls
        # A background job may have written with no call at all.
        if acted or self._session.patch(deadline, leave_out_large=True).digest != checkpoint.patch.digest:
            with self._session.between_boxes(deadline) as workspace:
                workspace.lay_out(checkpoint.patch, deadline)
                self.run.emit(Undone())
        else:
            self.run.emit(Undone())
        self.last_stop = None
        if self.run.ledger.latest and not checkpoint.patch.changes:
            self._finish.judge(checkpoint.patch, deadline)  # Or the model would be told how the undone work fared.
        return checkpoint.instruction

    def apply(self, deadline: Deadline, *, force: bool = False) -> Delivered | None:
        """Give the user's checkout what is new since the last time. None if nothing is new."""
        patch, ledger = self.patch(deadline), self.run.ledger
        if patch.digest == self.applied.digest:
            return None
        save_patch(self.run, self._stage, patch)  # The trace then has what is handed over, and what in it to review.
        if patch.changes and not force:
            self._finish.judge(patch, deadline)
            if holds := holds_on(ledger, patch.data):
                raise HeldBack(holds, "To apply it anyway: /apply --force")
        done = None
        with suppress(AlreadyApplied):
            delivery = Delivery(ledger, patch.data, self.run.folder.baseline)
            done = delivery.to_folder(None, deadline, lambda text: self.run.emit(Remark(text)))
        self.applied = patch
        return done


def hold_chat(job: Job, caller: Caller, talk: Callable[[Chat], Stop]) -> Receipt:
    """Open a box, and let `talk` steer until it returns. The patch is then saved and checked as in any run."""
    if job.generate:
        raise InputError("A chat needs a model, and `generate` takes the model's place. Give --model.")
    with new_run(job, caller, "chat") as run, conversation_for(run) as open_conversation:

        def work(stage: Stage) -> Stop:
            with stage.session_after_first_checks() as session, open_conversation(stage, session) as agent:
                return talk(Chat(run, stage, agent))

        return carry_out(run, work)

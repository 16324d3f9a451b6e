"""One box and one conversation, moved on by a person's instructions.

However an instruction ends, every call has its result before the next one is taken, so any wire accepts the history.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from loopbox.agent import prompts
from loopbox.agent.context import MAX_RESULT
from loopbox.agent.events import Prompted, Undone
from loopbox.agent.excerpts import shortened
from loopbox.agent.model import Remark
from loopbox.agent.recovery import abandon_calls
from loopbox.agent.stops import FINISHED, Stop
from loopbox.agent.tools.commands import CommandOutput, CommandTools
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.base.text import encodable
from loopbox.base.trash import throw_away
from loopbox.checks.results import Judgement
from loopbox.ops.apply import Delivered, Delivery
from loopbox.ops.handover import HeldBack, holds_on
from loopbox.record.applied import applies_for
from loopbox.record.events import Copied, Typed
from loopbox.record.store import RunFolder
from loopbox.runner.conversation import Conversation
from loopbox.runner.ending import note_laid_out, save_patch
from loopbox.runner.prepare import prepare
from loopbox.runner.run import Run, temporary_run
from loopbox.runner.stage import Stage
from loopbox.runner.sync import Rebased, rebase
from loopbox.settings.values import check_instruction
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.patch.merge import AlreadyApplied
from loopbox.workspaces.store.foreign import copy_recorded


@dataclass(frozen=True)
class _Checkpoint:
    """How things stood before an instruction, or before a command of the user's that changed the patch."""

    instruction: str
    patch: Patch
    changing_calls: int | None
    """None for such a command."""


class Chat:
    """Cancelled, ModelError and InputError end only the method that raised them. The chat can go on."""

    def __init__(self, run: Run, stage: Stage, agent: Conversation) -> None:
        self.run, self._stage, self._agent = run, stage, agent
        self._session, self._finish = agent.harness.session, stage.finish
        self._checkpoints: list[_Checkpoint] = []
        self._untold: list[str] = []
        """What the user did before there was a conversation to tell it in."""
        given = [one for one in applies_for(run.ledger) if one.in_force and not one.branch]
        self.applied = Patch(given[-1].patch() if given else b"")
        """What the user's checkout has been given."""
        self.moved = False
        """The run has a new baseline. This chat is then of no further use, and another takes its place."""
        self.last_stop: Stop | None = None
        """How the model's last stretch of work ended. None if it was cut short or undone."""
        abandon_calls(run.transcript, run.emit, prompts.STOPPED)

    def instruct(self, text: str, deadline: Deadline) -> Stop:
        check_instruction(text)
        run, text = self.run, encodable(text)
        self.last_stop = None
        self.require_short(text)
        checkpoint = _Checkpoint(
            text, self._session.patch(deadline, leave_out_large=True), run.transcript.changing_calls
        )
        is_task = not run.transcript.opened and run.ledger.started.kind == "chat"
        if not run.transcript.opened:
            self._agent.begin(text if is_task else run.job.task, deadline)
            while self._untold:
                self._tell(self._untold.pop(0))
        if not is_task:
            self.report_ended_jobs(deadline)
            self._agent.take_up(run.job.task, text, deadline, more_turns=True)
            self._finish.forget_failures()
        self._checkpoints.append(checkpoint)
        return self.work(deadline)

    def work(self, deadline: Deadline) -> Stop:
        """Let the model go on, within the turns that the last instruction has left."""
        self.last_stop = None
        try:
            self.last_stop = self._agent.loop(deadline).run()
            return self.last_stop
        finally:
            abandon_calls(self.run.transcript, self.run.emit, prompts.STOPPED)

    def run_command(self, command: str, deadline: Deadline) -> CommandOutput:
        """The user's own, so no gate or hook is asked. The model reads of it with the next instruction."""
        if not command.strip() or "\0" in command:
            raise InputError("Give a command after the !, without a NUL character, as in: !git status")
        run, session, result = self.run, self._session, None
        command = encodable(command)
        before = session.patch(deadline, leave_out_large=True)
        commands = CommandTools(lambda: session.box, run.job.max_seconds, lambda: MAX_RESULT, run.mask)
        try:
            output = commands.run(command, commands.timeout, deadline)
            result = output.outcome.as_result("typed")
            return output
        finally:
            run.emit(Typed(command, result))
            shown = shortened(result.text, self._agent.harness.result_limit()) if result else None
            self._tell(prompts.user_ran(run.mask(command), shown))
            if session.patch(self._stage.deadline, leave_out_large=True).digest != before.digest:
                self._checkpoints.append(_Checkpoint(f"!{command}", before, None))

    def require_short(self, text: str) -> None:
        if len(text.encode(errors="replace")) > (most := self.run.job.max_task_size):
            raise InputError(f"That is over {most:,} bytes. Shorten it, or raise --max-task-size.")

    def sync(self, deadline: Deadline) -> tuple[str, ...]:
        """Take in what the user has changed in their checkout, and return its paths. See `moved`."""
        run, patch = self.run, self.patch(deadline)
        delivery = Delivery(run.ledger, patch.data, run.folder.baseline)
        if not (rebased := rebase(run, self._stage, patch, delivery.earlier_patch, deadline)):
            return ()
        try:
            self._try_setup(rebased, deadline)
        except BaseException:
            throw_away(rebased.folder)
            raise
        self._session.close()
        save_patch(run, self._stage, patch)
        self._stage.workspace.discard()
        rebased.folder.rename(run.folder.synced)
        self.moved = True
        if run.transcript.opened:
            self._tell(prompts.user_edited(rebased.taken_in))
        return rebased.taken_in

    def _try_setup(self, rebased: Rebased, deadline: Deadline) -> None:
        """Tried first, since a run whose baseline cannot be set up is stuck. What this installs is cached."""
        run = self.run
        try:
            with temporary_run(run.job, replace(run.caller, deadline=deadline), run.inputs) as scratch:
                copy_recorded(RunFolder(rebased.folder).baseline, scratch.folder.baseline, deadline, share=True)
                scratch.emit(Copied(rebased.origin))
                with prepare(scratch):
                    pass
        except SetupError as error:
            raise InputError(run.mask(f"{error}\nNothing was taken in. Mend your checkout, and /sync again.")) from None

    def _tell(self, news: str) -> None:
        if self.run.transcript.opened:
            self.run.emit(Prompted(news))
        else:
            self._untold.append(news)

    def report_ended_jobs(self, deadline: Deadline) -> bool:
        """Put the end of any background job into the conversation. False if none has ended."""
        if news := self._agent.ended_jobs(deadline):
            self.run.emit(news)
        return bool(news)

    @property
    def may_wake(self) -> bool:
        """Whether news may set the model going unasked. Never after the person or a limit has stopped it."""
        return bool(self.last_stop and self.last_stop.reason in FINISHED and not self._agent.harness.turns.is_reached)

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
        if checkpoint.changing_calls is None:
            with self._session.between_boxes(deadline) as workspace:
                workspace.lay_out(checkpoint.patch, deadline)
                note_laid_out(self.run, checkpoint.patch.data)
            self._tell(prompts.user_undid(checkpoint.instruction[1:]))
            return checkpoint.instruction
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
        save_patch(self.run, self._stage, patch)  # The trace then has what is handed over, and what in it to review.
        if patch.changes and not force:
            self._finish.judge(patch, deadline)
            if holds := holds_on(ledger, patch.data):
                raise HeldBack(holds, "To apply it anyway: /apply --force")
        done = None
        with suppress(AlreadyApplied):
            delivery = Delivery(ledger, patch.data, self.run.folder.baseline, not ledger.started.from_elsewhere)
            done = delivery.to_folder(None, deadline, lambda text: self.run.emit(Remark(text)))
        self.applied = patch
        return done

"""Which way a model works: with the tools, or guided. Each attempt has at most one guided stretch."""

from loopbox.agent import prompts
from loopbox.agent.messages import ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.recovery import abandon_calls, settle
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.runner.conversation import Conversation

from .guide import Guide

_STUCK = ("repeated_call", "tool_error")


class ModelAgent:
    """A small model is guided first. One of unknown size is guided once it has shown that it cannot use the tools."""

    def __init__(self, conversation: Conversation) -> None:
        self.harness, self._conversation = conversation.harness, conversation
        self._transcript, self._task = conversation.harness.ledger.transcript, ""
        self._small = conversation.budget.model.size == "small"

    def take_up(self, task: str, instruction: str | None, deadline: Deadline, *, more_turns: bool) -> None:
        self._task = task
        opened = self._transcript.opened
        if self._has_tools or self._transcript.other_agent or (not opened and (instruction or not self._small)):
            self._conversation.take_up(task, instruction, deadline, more_turns=more_turns)
        else:  # It is being guided, or is about to be.
            settle(self._transcript, self.harness.emit, instruction)
            self.harness.turns.resume(more_turns=more_turns)

    def begin(self, task: str, deadline: Deadline) -> None:
        self._conversation.begin(task, deadline)

    def work(self, deadline: Deadline) -> Stop | None:
        loop, stop = self._conversation.loop(deadline), None
        while not stop and self._has_tools and not self._needs_guidance:
            stop = loop.turn()
        if self._may_guide and (not stop or (stop.reason in _STUCK and not self._has_changed(deadline))):
            stop = Guide(self.harness, self._conversation.budget, loop.rules, self._task, deadline).work() or stop
        if not stop and not self._has_tools:
            self._give_tools(deadline)
        stop = stop or loop.run()
        return None if self.harness.job.max_iters > 1 and stop.reason in (*_STUCK, "max_turns") else stop

    @property
    def _has_tools(self) -> bool:
        return bool(self._transcript.opened and self._transcript.opened.tools)

    @property
    def _needs_guidance(self) -> bool:
        """A small model does at once. Any other does if it has made no call in two replies or more."""
        transcript = self._transcript
        if transcript.turns < 2:
            return self._small and not transcript.turns
        return not (transcript.unfinished or any(isinstance(one, ToolResult) for one in transcript.messages))

    @property
    def _may_guide(self) -> bool:
        job, conversation, opened = self.harness.job, self._conversation, self._transcript.opened
        # Guidance runs a reply's code before any call is made, so a gate or a hook could not stop it.
        approves = job.gate == "all" or (job.hooks and job.hooks.before_tool)
        # Guidance mends what fails. It could not tell whether a later instruction has been followed.
        unfit = job.read_only or approves or self._transcript.instructions
        was_guided = opened and opened.tools and opened.same_attempt
        return not (unfit or was_guided or conversation.scripted or conversation.budget.model.size == "large")

    def _has_changed(self, deadline: Deadline) -> bool:
        return bool(self.harness.session.patch(deadline, leave_out_large=True).changes)

    def _give_tools(self, deadline: Deadline) -> None:
        transcript = self._transcript
        if transcript.opened:
            abandon_calls(transcript, self.harness.emit, prompts.STOPPED)
            self.harness.emit(Remark("The model now gets the tools."))
        task = transcript.with_instructions(self._task)
        self.harness.brief(task, deadline, same_attempt=bool(transcript.opened))

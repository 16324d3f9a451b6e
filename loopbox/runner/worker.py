"""Puts the loop to work: a model, a box on the workspace, the user's hooks, and the finish line."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from loopbox.agent.context import Budget, Context
from loopbox.agent.loop import Loop, Objection
from loopbox.agent.messages import Call, ToolResult
from loopbox.agent.model import Model
from loopbox.agent.plan import Plan
from loopbox.agent.recovery import settle
from loopbox.agent.stops import Limits, Rules, Stop
from loopbox.agent.tools.box import CHANGE_NOTHING, BoxTools
from loopbox.agent.tools.gate import Gate
from loopbox.agent.tools.toolbox import Tool, Toolbox
from loopbox.base.deadline import Deadline, in_background
from loopbox.base.errors import InputError
from loopbox.base.text import cut
from loopbox.record.events import Connected
from loopbox.sandbox.box import Box
from loopbox.workspaces.patch import Patch

from . import briefing
from .finish import FinishLine
from .hooks import HookRunner
from .models import Generator, GetModel
from .stage import Stage


class Worker:
    """Each method takes the deadline that it is to obey: a chat has a new one for each instruction."""

    def __init__(self, stage: Stage, finish: FinishLine) -> None:
        self._stage, self._run, self._job, self.finish = stage, stage.run, stage.run.job, finish
        self._boxes, self._hooks = ExitStack(), HookRunner(stage.run)
        self._seen_steps = len(stage.run.ledger.steps)

    def start(self, get_model: GetModel, deadline: Deadline) -> None:
        """Open the box beside the first checks. `open_worker` closes it."""
        opening = in_background(lambda: self.open_box(deadline))
        try:
            self.finish.before(deadline)
        finally:
            opening.exception()  # It obeys the deadline, and must not be left to open a box that nobody closes.
        opening.result()
        self.model: Model = get_model(deadline)
        self.budget = Budget(self._job.context_budget, self.model)
        self._scripted = isinstance(self.model, Plan | Generator) or self.model is self._run.caller.model
        self._run.emit(Connected(self.model.name, self.budget.tokens, self._scripted))

    def open_box(self, deadline: Deadline) -> None:
        self._stage.restore_workspace(deadline)
        self.box: Box = self._boxes.enter_context(self._stage.open_workspace(deadline))

    def close(self) -> None:
        self._boxes.close()

    def patch(self, deadline: Deadline) -> Patch:
        self.box.sync(deadline=deadline)
        return self.finish.patch(deadline)

    def begin(self, task: str, deadline: Deadline) -> None:
        """A fresh conversation about the workspace as it is now."""
        run, tokens = self._run, self.budget.tokens
        patch = self.patch(deadline) if run.transcript.total_turns else Patch()
        judgement = run.ledger.last_known or self.finish.before(deadline)
        specs = tuple(tool.spec for tool in self._tools(self._box_tools(deadline), deadline))
        state = briefing.state_of_things(self._stage, judgement, patch, tokens)
        run.emit(briefing.opening(self._stage, task, specs, tokens))
        run.emit(state)

    def ended_jobs(self, deadline: Deadline) -> str | None:
        """News for the model of background jobs that have ended since it was last told."""
        return self._box_tools(deadline).ended_jobs()

    def go_on(self, instruction: str | None) -> None:
        """Take up a conversation that was stopped."""
        settle(self._run.transcript, self._run.emit, instruction)

    def context(self, deadline: Deadline) -> Context:
        def last_check() -> str:
            known = run.ledger.last_known
            return (known.feedback or known.verdict) if known and known.results else ""

        run = self._run
        return Context(self.budget, run.transcript, run.emit, deadline, last_check, summarise=not self._scripted)

    def converse(self, deadline: Deadline, max_turns: int, *, judged: bool = True) -> Stop:
        """Run the loop until it stops. Unless `judged`, it may finish without the checks being run."""
        run, job = self._run, self._job
        box_tools = self._box_tools(deadline)
        gate = Gate("off" if job.generate else job.gate, self.box.workdir, run.caller.confirm, deadline)
        tools = Toolbox(
            self._tools(box_tools, deadline),
            limit=lambda: self.budget.result_limit,
            guards=[lambda call: self._hooks.before_tool(call, deadline), gate],
            after=lambda call, result: self._after_call(call, result, deadline),
            mask=run.mask,
        )
        limits = Limits(
            max_turns, job.max_tool_calls, job.token_budget, job.max_cost, job.max_repeats, job.max_tool_errors
        )
        return Loop(
            run.transcript,
            self.context(deadline),
            tools,
            Rules(limits, run.transcript),
            run.emit,
            may_finish=lambda: self.objection(deadline, judged=judged),
            news=lambda: self._news(deadline),
        ).run()

    def objection(self, deadline: Deadline, *, judged: bool = True) -> Objection | None:
        """What the checks and the stop hooks have against finishing now."""
        try:
            patch = self.patch(deadline)
        except InputError as error:
            return Objection(f"Not done. {error} Delete large files that do not belong in the patch.")
        objection = self.finish.objection(patch, deadline) if judged and not self._job.read_only else None
        latest = self._run.ledger.latest
        verdict = latest.judgement.verdict if latest and latest.patch == patch.digest else "unchecked"
        reasons = self._hooks.stop(list(patch.paths), verdict, deadline)
        if not objection and not reasons:
            return None
        texts = [objection and objection.text, reasons and f"You may not finish yet:\n{reasons}"]
        share = self.budget.result_limit // sum(map(bool, texts)) - 1
        return Objection("\n".join(cut(text, share) for text in texts if text), objection.stop if objection else None)

    def _after_call(self, call: Call, result: ToolResult, deadline: Deadline) -> str | None:
        if call.tool not in CHANGE_NOTHING:
            self.box.sync(deadline=deadline)  # Before the trace calls it finished, so that no kill can lose it.
        return self._hooks.after_tool(call, result, deadline)

    def _news(self, deadline: Deadline) -> Stop | str | None:
        steps = self._run.ledger.steps
        acted = any(step.tool not in CHANGE_NOTHING for step in steps[self._seen_steps :])
        self._seen_steps = len(steps)
        news: Stop | str | None = None
        if acted:
            self._stage.allowance.check()
            news = self._check_after_edit(deadline) if self._job.check_after_edit else None
        if isinstance(news, Stop):
            return news
        return "\n\n".join(filter(None, [news, self.ended_jobs(deadline)])) or None

    def _check_after_edit(self, deadline: Deadline) -> Stop | str | None:
        ledger = self._run.ledger
        try:
            patch = self.finish.patch(deadline)
        except InputError:
            return None
        if patch.digest == (ledger.latest.patch if ledger.latest else Patch().digest):
            return None
        judgement = self.finish.judge(patch, deadline)
        if judgement.verdict == "failed":
            return cut(f"The checks ran on your change. {judgement.feedback}", self.budget.result_limit)
        if judgement.verdict != "passed" or self.finish.before(deadline).verdict != "failed":
            return None  # Checks that passed from the start cannot tell when the task is done.
        objection = self.objection(deadline)
        return objection.text if objection else Stop("done", "The checks went from failing to passing.")

    def _box_tools(self, deadline: Deadline) -> BoxTools:
        return BoxTools(self.box, deadline, self._job.command_timeout, lambda: self.budget.result_limit, self._run.mask)

    def _tools(self, box_tools: BoxTools, deadline: Deadline) -> list[Tool]:
        extra = [replace(tool, function=_bounded(tool.function, deadline)) for tool in self._run.caller.tools]
        return [*box_tools.all(read_only=self._job.read_only), *extra]


def _bounded(function: Callable[..., object], deadline: Deadline) -> Callable[..., object]:
    """A user's own tool knows nothing of deadlines, so it runs in a thread that can be left behind."""
    return lambda **args: deadline.result(in_background(lambda: function(**args)))


@contextmanager
def open_worker(stage: Stage, finish: FinishLine, get_model: GetModel) -> Iterator[Worker]:
    with closing(Worker(stage, finish)) as worker:
        worker.start(get_model, stage.deadline)
        yield worker

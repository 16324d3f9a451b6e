"""loopbox's own agent: a model in the loop."""

from collections.abc import Callable

from loopbox.agent import prompts
from loopbox.agent.context import Budget, Context
from loopbox.agent.events import Prompted
from loopbox.agent.loop import Loop
from loopbox.agent.model import Remark
from loopbox.agent.recovery import settle
from loopbox.agent.steps import Objection
from loopbox.agent.stops import COLONS, Stop
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import cut, one_line
from loopbox.workspaces.patch import Patch

from .disk import DiskQuota
from .finish import TURNED_GREEN
from .harness import Harness


class Conversation:
    def __init__(
        self,
        harness: Harness,
        budget: Budget,
        quota: DiskQuota,
        ended_jobs: Callable[[Deadline], Prompted | None],
        *,
        scripted: bool,
        attended: bool,
    ) -> None:
        """If `attended`, a plain reply is an answer or a question for a person, and only `done` is judged."""
        self.harness, self.ended_jobs = harness, ended_jobs
        self.budget, self._quota, self.scripted, self._attended = budget, quota, scripted, attended
        self._job, self._ledger, self._transcript = harness.job, harness.ledger, harness.ledger.transcript
        self._last_turn, self._changes_seen = self._job.max_turns, self._transcript.changing_calls

    @property
    def has_turns_left(self) -> bool:
        return self._transcript.turns < self._last_turn

    def begin(self, task: str, deadline: Deadline) -> None:
        self.harness.brief(task, deadline)
        self._last_turn = self._job.max_turns

    def take_up(self, task: str, instruction: str | None, deadline: Deadline, *, more_turns: bool) -> None:
        transcript, emit = self._transcript, self.harness.emit
        if not transcript.opened or transcript.other_agent:
            self.begin("\n\n".join([task, *transcript.instructions]), deadline)
        settle(transcript, emit, instruction)
        self.allow_turns(more=more_turns)
        offered = {spec.name for spec in transcript.page().tools}
        if gone := sorted(offered - {tool.spec.name for tool in self.harness.tools}):
            names = one_line(", ".join(gone), 500)
            emit(Remark(f"The run was started from Python with tools of its own ({names}). It goes on without them."))
            if not transcript.unfinished:  # Nothing may come between a reply and its results.
                emit(Prompted(prompts.tools_gone(gone)))

    def allow_turns(self, *, more: bool) -> None:
        if more or self._transcript.turns > self._job.max_turns:
            self._last_turn = self._transcript.turns + self._job.max_turns

    def converse(self, deadline: Deadline) -> Stop:
        return self.loop(deadline).run()

    def loop(self, deadline: Deadline) -> Loop:
        harness, transcript = self.harness, self._transcript
        return Loop(
            transcript,
            self.context(deadline),
            harness.toolbox(self._job.gate, deadline),
            harness.rules(self._last_turn),
            harness.emit,
            may_finish=lambda: self._objection(deadline),
            news=lambda: self._news(deadline),
            may_be_half_done=self._may_be_half_done,
        )

    def context(self, deadline: Deadline) -> Context:
        emit = self.harness.emit
        return Context(self.budget, self._transcript, emit, deadline, self._last_check, summarise=not self.scripted)

    def _objection(self, deadline: Deadline) -> Objection | None:
        # Being told of no proof must not cost a run its ending: it takes one more call to finish anyway.
        calls_left = self._job.max_tool_calls is None or self._transcript.calls < self._job.max_tool_calls
        judged = not self._attended or bool(self._transcript.running)
        return self.harness.objection(deadline, judged=judged, may_add_proof=self.has_turns_left and calls_left)

    def _may_be_half_done(self) -> bool:
        """In a chat, a person can say "go on". A run is taken at its word if it has something to show."""
        if self._attended or self.scripted:
            return False
        if self._transcript.messages[-1].text.rstrip().endswith(COLONS):
            return True
        shown = self._transcript.calls if self._job.read_only else self._ledger.turned_green
        return not shown or bool(self._transcript.instructions)  # That may be from before the last instruction.

    def _last_check(self) -> str:
        known = self._ledger.last_known
        return (known.feedback or known.verdict) if known and known.results else ""

    def _news(self, deadline: Deadline) -> Stop | Prompted | None:
        seen, self._changes_seen = self._changes_seen, self._transcript.changing_calls
        if seen != self._changes_seen:
            self._quota.check()
            news = self._check_after_edit(deadline) if self._job.check_after_edit else None
            if isinstance(news, Stop):
                return news
            if news:
                self.harness.emit(Prompted(news))
        return self.ended_jobs(deadline)

    def _check_after_edit(self, deadline: Deadline) -> Stop | str | None:
        harness, latest = self.harness, self._ledger.latest
        try:
            patch = harness.session.patch(deadline)
        except InputError:
            return None
        if patch.digest == (latest.patch if latest else Patch().digest):
            return None
        judgement = harness.finish.judge(patch, deadline)
        if judgement.verdict == "failed":
            return cut(f"The checks ran on your change. {judgement.feedback}", harness.result_limit())
        if not self._ledger.turned_green:
            return None  # Checks that passed from the start cannot tell when the task is done.
        objection = harness.objection(deadline, judged=not self._attended)
        return objection.text if objection else TURNED_GREEN

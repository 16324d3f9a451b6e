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
        self._changes_seen = self._transcript.changing_calls

    def begin(self, task: str, deadline: Deadline) -> None:
        self.harness.brief(task, deadline)
        self.harness.turns.restart()

    def take_up(self, task: str, instruction: str | None, deadline: Deadline, *, more_turns: bool) -> None:
        transcript, emit = self._transcript, self.harness.emit
        if not transcript.opened or transcript.other_agent:
            self.begin(transcript.with_instructions(task), deadline)
        settle(transcript, emit, instruction)
        self.harness.turns.resume(more_turns=more_turns)
        offered = {spec.name for spec in transcript.page().tools}
        if gone := sorted(offered - {tool.spec.name for tool in self.harness.tools}):
            names = one_line(", ".join(gone), 500)
            emit(Remark(f"The run goes on without these tools, which it had before: {names}."))
            if not transcript.unfinished:  # Nothing may come between a reply and its results.
                emit(Prompted(prompts.tools_gone(gone)))

    def loop(self, deadline: Deadline) -> Loop:
        harness, transcript = self.harness, self._transcript
        return Loop(
            transcript,
            self.context(deadline),
            harness.toolbox(self._job.gate, deadline),
            harness.rules(),
            harness.emit,
            may_finish=lambda: self._objection(deadline),
            news=lambda: self._news(deadline),
            may_be_announcement=self._may_be_announcement,
        )

    def context(self, deadline: Deadline) -> Context:
        return Context(
            self.budget,
            self._transcript,
            self.harness.emit,
            deadline,
            last_check=self._last_check,
            changed_files=lambda: self._changed_files(deadline),
            summarise=not self.scripted,
        )

    def _objection(self, deadline: Deadline) -> Objection | None:
        # The model is asked for proof only if it would have a turn and a call left to finish with.
        calls_left = self._job.max_tool_calls is None or self._transcript.calls < self._job.max_tool_calls
        judged = not self._attended or bool(self._transcript.running)
        may_add_proof = calls_left and not self.harness.turns.is_reached
        return self.harness.objection(deadline, judged=judged, may_add_proof=may_add_proof)

    def _may_be_announcement(self) -> bool:
        """Never in a chat, where a person can say "go on". A model with something to show is taken at its word."""
        if self._attended or self.scripted:
            return False
        if self._transcript.messages[-1].text.rstrip().endswith(COLONS):
            return True
        shown = self._transcript.calls if self._job.read_only else self._ledger.turned_green
        return not shown or bool(self._transcript.instructions)  # What it shows may predate the last instruction.

    def _last_check(self) -> str:
        known = self._ledger.last_known
        return (known.feedback or known.verdict) if known and known.results else ""

    def _changed_files(self, deadline: Deadline) -> list[str]:
        paths = self.harness.session.patch(deadline, leave_out_large=True).paths
        return [one_line(self.harness.mask(path), 200) for path in paths]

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

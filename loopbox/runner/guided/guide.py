"""The guided loop: ask afresh until a reply makes a failing test pass, keep that, and go on with what still fails.

A reply is tried in a box of its own. Only one that helps reaches the workspace, as an ordinary call in the trace.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from loopbox.agent import tokens
from loopbox.agent.context import Budget
from loopbox.agent.events import Opened, Replied
from loopbox.agent.messages import Call, Page, Prompt, Reply, Sampling
from loopbox.agent.model import Overflow, Remark
from loopbox.agent.steps import Steps
from loopbox.agent.stops import Rules, Stop
from loopbox.agent.tools.editing import edit
from loopbox.agent.tools.rewriting import as_shown
from loopbox.agent.tools.tool import CannotRun
from loopbox.base.deadline import Deadline
from loopbox.base.text import count, encodable, one_line, some
from loopbox.checks.filetypes import is_code
from loopbox.checks.results import Judgement
from loopbox.checks.trials import Trials, fails
from loopbox.record.events import Busy
from loopbox.runner.harness import Harness
from loopbox.workspaces.patch import Patch

from .questions import SYSTEM, Edit, edit_from, questions
from .suspects import Sources, Suspect, mentioned, suspects

TRIES = 30
"""Replies in a row that do not help, after which the model gets the tools."""
_WITHOUT_CODE = 4
"""Replies in a row without the function, after which it gets them sooner."""
_IN_A_ROW = 3
"""Times that one question is asked before the next, since a server has the last one in its cache."""
_LARGEST_FILE = 1_000_000
_END_OF_CODE = ("```\n\n",)
_MENDED = Stop("done", "The model was guided to make the failing tests pass, and did nothing else.")


@dataclass(frozen=True)
class _Round:
    """The work as it stands, and what fails."""

    patch: Patch
    judgement: Judgement
    trials: Trials
    sources: Sources


class Guide:
    def __init__(self, harness: Harness, budget: Budget, rules: Rules, task: str, deadline: Deadline) -> None:
        self._harness, self._budget, self._rules, self._deadline = harness, budget, rules, deadline
        self._task, self._transcript = harness.mask(task), harness.ledger.transcript
        self._checker, self._baseline = harness.finish.checker, harness.briefing.baseline
        self._thinks = False

    def work(self) -> Stop | None:
        """None if this way leads no further."""
        harness, deadline = self._harness, self._deadline
        steps = Steps(self._transcript, harness.toolbox(harness.job.gate, deadline), self._rules, harness.emit)
        stop, seen = steps.run(), set[str]()  # A resumed run may have an edit yet to make.
        while not stop and (now := self._round()) and now.patch.digest not in seen:
            seen.add(now.patch.digest)
            stop = self._search(now) or steps.run()
        if not harness.ledger.turned_green:
            return stop
        objection = harness.objection(deadline)
        return (stop or objection.stop) if objection else _MENDED

    def _round(self) -> _Round | None:
        finish, patch = self._harness.finish, self._harness.session.patch(self._deadline)
        judgement = finish.judge(patch, self._deadline) if patch.changes else finish.before(self._deadline)
        if judgement.under_old_judges or not any(fails(one) and not one.hidden for one in judgement.results):
            return None

        def read(path: str) -> str:
            self._deadline.check()
            data = self._baseline.read(path, patch) or b""
            return as_shown(data, self._harness.mask) if len(data) <= _LARGEST_FILE else ""

        paths = list(filter(is_code, self._baseline.source_paths()))
        sources = Sources(paths, read, lambda path: self._checker.may_change(path, judgement))
        return _Round(patch, judgement, self._checker.trials(patch, judgement, self._deadline), sources)

    def _search(self, now: _Round) -> Stop | None:
        """Ask until a reply helps. That one is recorded with a call that makes its change, for `work` to run."""
        emit, tried, without_code = self._harness.emit, set[Edit](), 0
        emit(Busy("finding the code that the failing checks run"))
        found = suspects(now.trials.findings(self._deadline), self._task, now.sources)
        if "old-failures" in self._harness.job.accept:  # Then a failing test need not be the task.
            found = [one for one in found if mentioned(one.definition.name, self._task)]
        if not found:
            return None
        names = some([suspect.definition.name for suspect in found])
        emit(Remark(f"Guided mode: the model is asked to mend one function at a time, from this list: {names}."))
        for suspect, text, temperature in _schedule({one: questions(one, self._task, now.sources) for one in found}):
            if stop := self._rules.before_turn():
                return stop
            if not (reply := self._ask(suspect, text, temperature)):
                return None
            source = now.sources.text(suspect.path)
            why: str | None = "it holds no such function"
            try:
                if change := edit_from(reply.text, suspect, source, whole=reply.ending == "complete"):
                    why = "it was tried before" if change in tried else self._objection(change, now)
                    tried.add(change)
                    reply = reply if why else replace(reply, calls=self._calls(change))
            finally:  # Its tokens count even if time runs out.
                emit(Replied(self._transcript.total_turns + 1, reply))
            if not why:
                return None
            emit(Remark(f"That version of {one_line(suspect.definition.name)} is dropped: {one_line(why, 200)}."))
            if (without_code := 0 if change else without_code + 1) >= _WITHOUT_CODE:
                return None
        emit(Remark(f"None of {count(TRIES, 'version')} helped."))
        return None

    def _ask(self, suspect: Suspect, question: str, temperature: float) -> Reply | None:
        """None if the question does not fit."""
        emit, text = self._harness.emit, encodable(self._harness.mask(question))
        sampling = Sampling(temperature)
        if not self._thinks:
            sampling = replace(sampling, cap=2 * tokens.of_text(suspect.definition.code) + 80, stop=_END_OF_CODE)
        rules = self._harness.briefing.inputs.instructions
        page = Page(f"{SYSTEM}\n\n{rules}".strip(), (), (Prompt(text),), sampling)
        if tokens.of_page(page) > self._budget.tokens:
            return None
        emit(Opened(page.system, (), text, same_attempt=bool(self._transcript.opened)))
        try:
            reply = self._budget.model.ask(page, self._deadline, emit)
        except Overflow:
            return None
        self._thinks |= bool(reply.reasoning)
        return replace(reply, calls=(), native=None)

    def _objection(self, change: Edit, now: _Round) -> str | None:
        if change.old == change.new:
            return "it changes nothing"
        was = self._baseline.read(change.path, now.patch) or b""
        try:
            content, _ = edit(was, change.old, change.new, False)
        except CannotRun as error:
            return str(error)
        if self._checker.special_cases(change.path, content, now.patch, now.judgement):
            return "it special-cases a test"
        return now.trials.objection(change.path, was, content, self._deadline)

    def _calls(self, change: Edit) -> tuple[Call, ...]:
        return (Call(f"call_{self._transcript.total_turns + 1}", "edit_file", asdict(change)),)


def _schedule(asking: Mapping[Suspect, Sequence[str]]) -> Iterator[tuple[Suspect, str, float]]:
    """Each try's suspect, question and temperature. The likelier a suspect, the more tries it gets."""
    asked = Counter[Suspect]()
    for _ in range(TRIES // _IN_A_ROW):
        suspect = max(asking, key=lambda one: one.score / (1 + asked[one]))
        earlier, place = divmod(asked[suspect], len(asking[suspect]))
        asked[suspect] += 1
        for number in range(_IN_A_ROW):
            yield suspect, asking[suspect][place], 0.9 if earlier or number else 0.6

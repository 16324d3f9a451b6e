"""The finish line of one run: which patch was judged how, and what stands against finishing."""

from collections.abc import Callable

from loopbox.agent import prompts
from loopbox.agent.context import MAX_RESULT
from loopbox.agent.model import Remark
from loopbox.agent.steps import Objection
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import count, cut, one_line
from loopbox.checks.checker import Checker
from loopbox.checks.results import Judgement
from loopbox.record.events import Audited, Busy, Checked, Listen, ToldOfNoProof
from loopbox.record.ledger import Ledger
from loopbox.workspaces.patch import Patch

from .hooks import HookRunner

TURNED_GREEN = Stop("done", "The checks went from failing to passing.")


class FinishLine:
    def __init__(
        self,
        checker: Checker,
        hooks: HookRunner,
        ledger: Ledger,
        emit: Listen,
        *,
        stall_limit: int,
        advise: Callable[[Judgement], str | None],
    ) -> None:
        """`advise` may name a set-up that the checks on the baseline seem to lack."""
        self.checker, self._hooks, self._ledger, self._emit = checker, hooks, ledger, emit
        self._stall_limit, self._advise = stall_limit, advise
        self.has_checks = bool(ledger.started.inputs.checks)
        self._streak: tuple[str | None, int] = (None, 0)

    def before(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline. They run once in a run, however often it is resumed."""
        if self._ledger.before:
            return self._ledger.before
        return self.begin_with(self.try_baseline(deadline))

    def try_baseline(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline, without recording them: the set-up may yet be repaired."""
        self._announce("running the checks on the baseline")
        return self.checker.before(deadline)

    def begin_with(self, judgement: Judgement) -> Judgement:
        self._emit(Checked(None, judgement))
        if advice := self._advise(judgement):
            self._emit(Remark(advice))
        return judgement

    def judge(self, patch: Patch, deadline: Deadline) -> Judgement:
        """The same patch is not checked twice in a row, so asking again cannot get past a flaky check."""
        if known := self._ledger.judgement_of(patch.digest):
            return known
        before = self.before(deadline)
        if patch.changes:
            self._announce("checking the patch in a fresh box")
        judgement = self.checker.after(patch, before, deadline)
        if not patch.changes and judgement.verdict == "unchecked":
            judgement = Judgement(verdict="unchanged")
        self._emit(Checked(patch.digest, judgement))
        return judgement

    def audit(self, patch: Patch, deadline: Deadline) -> None:
        """Audit the patch, if it has passed and is not yet audited."""
        known = self._ledger.judgement_of(patch.digest)
        if known and known.verdict == "passed" and not known.audited:
            self._announce("undoing each hunk in turn")
            self._emit(Audited(self.checker.audit(patch, known, deadline)))

    def judge_without_a_box(self, patch: Patch) -> None:
        """When no check can run any more. A patch that breaks `--protect` fails all the same."""
        if not self._ledger.judgement_of(patch.digest) and (judgement := self.checker.without_running(patch)):
            self._emit(Checked(patch.digest, judgement))

    def objection(
        self,
        take_patch: Callable[[Deadline], Patch],
        deadline: Deadline,
        *,
        judged: bool = True,
        may_add_proof: bool = False,
        room: int = MAX_RESULT,
    ) -> Objection | None:
        """What the checks, if `judged`, and the stop hooks have against finishing now, in `room` characters.

        An agent that `may_add_proof` is also told, once in a run, if nothing shows that its patch does anything.
        """
        try:
            patch = take_patch(deadline)
        except InputError as error:
            stall = Stop("stalled", f"The patch stayed too large. {error}") if self._stalls("too large") else None
            return Objection(f"Not done. {error} Delete large files that do not belong in the patch.", stall)
        of_checks = self._objection_of_checks(patch, deadline) if judged else None
        known = self._ledger.judgement_of(patch.digest)
        unproven = known and (known.verdict, known.proof) == ("passed", "none")
        if judged and may_add_proof and unproven and not self._ledger.told_of_no_proof:
            self._emit(ToldOfNoProof())
            return Objection(prompts.NO_PROOF)
        of_hooks = self._hooks.stop(list(patch.paths), known.verdict if known else "unchecked", deadline)
        texts = [
            text for text in (of_checks and of_checks.text, of_hooks and f"You may not finish yet:\n{of_hooks}") if text
        ]
        if not texts:
            return None
        share = room // len(texts) - 1
        return Objection("\n".join(cut(text, share) for text in texts), of_checks.stop if of_checks else None)

    def forget_failures(self) -> None:
        """The failures so far no longer count towards a stall."""
        self._streak = (None, 0)

    def _objection_of_checks(self, patch: Patch, deadline: Deadline) -> Objection | None:
        judgement = self.judge(patch, deadline)
        if judgement.verdict != "failed":
            self.forget_failures()
            return None
        unchanged = "" if patch.changes else "You have changed nothing yet. "
        left_out = (
            f"\nIgnored, so not in the patch: {one_line(', '.join(patch.left_out), 300)}" if patch.left_out else ""
        )
        text = f"Not done. {unchanged}{judgement.feedback}{left_out}"
        if not self._stalls(judgement.signature):
            return Objection(text)
        failing = one_line(", ".join(judgement.residual_failing), 200)
        remedy = judgement.advice or "Resume with a hint, try a stronger model, or raise --stall-limit."
        times = count(self._streak[1], "time")
        return Objection(text, Stop("stalled", f"{failing} failed the same way {times} running. {remedy}"))

    def _stalls(self, signature: str) -> bool:
        """Count one more refusal with this signature, and say whether that reaches --stall-limit."""
        self._streak = (signature, self._streak[1] + 1 if self._streak[0] == signature else 1)
        return self._streak[1] >= self._stall_limit

    def _announce(self, text: str) -> None:
        if self.has_checks:
            self._emit(Busy(text))

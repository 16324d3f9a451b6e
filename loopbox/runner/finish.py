"""The finish line of one run: which patch was judged how, and whether the run has stalled."""

from loopbox.agent.loop import Objection
from loopbox.agent.model import Remark
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.base.secrets import Masker
from loopbox.base.text import count, one_line
from loopbox.checks.checker import Checker
from loopbox.checks.notes import HOLDS_SECRET
from loopbox.checks.results import Judgement
from loopbox.checks.review import review
from loopbox.images.auto import suggest_setup
from loopbox.images.resolve import HOST
from loopbox.record.events import Checked, Saved
from loopbox.workspaces.patch import Patch

from .hidden import kept_checks
from .stage import Stage


class FinishLine:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._run = stage, stage.run
        job = self._run.job
        self.checker = Checker(
            kept_checks(self._run),
            stage.baseline,
            stage.open_box,
            self._run.folder.scratch,
            protect=job.protect,
            unprotect=job.unprotect,
            roots=(origin.location, stage.policy.workdir) if (origin := self._run.ledger.origin) else (),
            build=stage.prepared.build,
            mask=self._run.mask,
        )
        self._streak: tuple[str | None, int] = (None, 0)

    def before(self, deadline: Deadline) -> Judgement:
        """The checks on the baseline. They run once in a run, however often it is resumed."""
        if self._run.ledger.before is None:
            self._announce("running the checks on the baseline")
            self._run.emit(Checked(None, judgement := self.checker.before(deadline)))
            if not self._stage.prepared.setup:
                failures = "\n".join(result.output for result in judgement.results if not result.passed)
                tried_auto, on_host = "auto" in self._run.job.setup, self._stage.prepared.image == HOST
                if advice := suggest_setup(failures, tried_auto=tried_auto, on_host=on_host):
                    self._run.emit(Remark(advice))
        assert self._run.ledger.before
        return self._run.ledger.before

    def patch(self, deadline: Deadline, *, leave_out_large: bool = False) -> Patch:
        """Of the host's copy of the workspace: sync an open box first."""
        workspace, most = self._run.folder.workspace, self._run.job.max_patch_size
        return self._stage.baseline.patch(workspace, max_bytes=most, leave_out_large=leave_out_large, deadline=deadline)

    def judge(self, patch: Patch, deadline: Deadline) -> Judgement:
        """The same patch is not checked twice running, so asking again cannot get past a flaky check."""
        latest = self._run.ledger.latest
        if latest and latest.patch == patch.digest:
            return latest.judgement
        before = self.before(deadline)
        if patch.changes:
            self._announce("checking the patch in a fresh box")
        judgement = self.checker.after(patch, before, deadline)
        if not patch.changes and judgement.verdict == "unchecked":
            judgement = Judgement(verdict="unchanged")
        self._run.emit(Checked(patch.digest, judgement))
        return judgement

    def objection(self, patch: Patch, deadline: Deadline) -> Objection | None:
        judgement = self.judge(patch, deadline)
        if judgement.verdict != "failed":
            self._streak = (None, 0)
            return None
        times = self._streak[1] + 1 if self._streak[0] == judgement.signature else 1
        self._streak = (judgement.signature, times)
        unchanged = "" if patch.changes else "You have changed nothing yet. "
        left_out = (
            f"\nIgnored, so not in the patch: {one_line(', '.join(patch.left_out), 300)}" if patch.left_out else ""
        )
        text = f"Not done. {unchanged}{judgement.feedback}{left_out}"
        if times < self._run.job.stall_limit:
            return Objection(text)
        failing = one_line(", ".join(judgement.residual_failing), 200)
        remedy = judgement.advice or "Resume with a hint, try a stronger model, or raise --stall-limit."
        return Objection(
            text, Stop("stalled", f"{failing} failed the same way {count(times, 'time')} running. {remedy}")
        )

    def save(self, patch: Patch) -> None:
        run, prepared = self._run, self._stage.prepared
        stale_build = bool(prepared.setup and not prepared.build)
        notes = review(
            patch, self._stage.baseline, run.inputs.checks, stale_build=stale_build, before=run.ledger.before
        )
        if spans := Masker(run.secrets.values()).spans(patch.data):
            notes = (*notes, HOLDS_SECRET)
            run.emit_last(Remark("The patch holds the value of a --secret. Read it before you share it."))
        run.folder.save_patch(patch.data)
        run.emit_last(Saved(patch.digest, tuple(patch.paths), patch.added, patch.removed, patch.left_out, notes, spans))

    def _announce(self, text: str) -> None:
        if self._run.inputs.checks:
            self._run.busy(text)

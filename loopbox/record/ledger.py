"""The state of a run, folded from its events. A live run, a resumed one and a report all use this one fold."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_jsonable_python

from loopbox.agent.events import Called, Opened, Reported, Returned
from loopbox.agent.stops import FINISHED, Stop
from loopbox.agent.transcript import Transcript, clipped
from loopbox.checks.results import Judgement, Verdict
from loopbox.checks.spec import with_found
from loopbox.settings.job import Settings, having
from loopbox.settings.traits import Trait
from loopbox.workspaces.source import Origin

from .events import (
    Audited,
    Checked,
    Connected,
    Copied,
    Entry,
    FoundCheck,
    LaidOut,
    OnGreenStarted,
    Prepared,
    Resumed,
    Saved,
    Started,
    Stopped,
    Synced,
    ToldOfNoProof,
    Typed,
)
from .receipt import CheckOutcome, Checks, Receipt, RunUsage, Step

PATCH_FILE = "patch.diff"
KILLED = Stop("interrupted", "loopbox was killed before the run ended. Resume the run to go on.")
_LONGEST_ARGUMENT = 500
_DEFAULTS = {name: to_jsonable_python(field.default) for name, field in Settings.model_fields.items()}
"""For the settings that did not exist when a run was stored."""


class Ledger:
    started: Started
    """The first event, with the fields of each `Resumed` laid over it."""

    def __init__(self) -> None:
        self.transcript = Transcript()
        self.origin: Origin | None = None
        self.agents: set[str | None] = set()
        """All that have worked in the run."""
        self.found_checks: tuple[str, ...] = ()
        self.prepared: Prepared | None = None
        self.connected: Connected | None = None
        self.before: Judgement | None = None
        self.latest: Checked | None = None
        """The last time that a patch was checked."""
        self.saved: Saved | None = None
        self.ancestors: dict[str, tuple[str, ...]] = {}
        """As in `Started`, with this run last."""
        self.by_hand = False
        """Whether the user, or another agent, has had a hand in the workspace."""
        self.synced_at = 0.0
        self.stop: Stop | None = None
        self._given_turns_at: int | None = None
        self.on_green_patch: str | None = None
        """The last patch for which `--on-green` was started."""
        self.told_of_no_proof = False
        self.steps: list[Step] = []
        self._plan_began = 0
        self.started_at = self.seconds = self.last_at = 0.0

    def apply(self, entry: Entry) -> None:
        event, running = entry.event, self.transcript.running
        if isinstance(event, Opened) and self.started.kind == "chat" and not self.transcript.opened:
            self.started = replace(self.started, job={**self.started.job, "task": event.task})  # its first instruction
        self.transcript.apply(event)
        if not isinstance(event, Started | Resumed) and not self.stop:
            self.seconds += max(0, entry.at - self.last_at)
        self.last_at = entry.at
        match event:
            case Started():
                self.started, self.started_at = event, entry.at
                self.ancestors = {**(event.ancestors or {}), event.id: ()}
            case Synced(origin):
                self.origin, self.synced_at, self.ancestors = origin, entry.at, {self.started.id: ()}
                self.before = self.latest = self.saved = None
            case LaidOut() | Typed() | Opened(agent=str()):
                self.by_hand = True
                self._workspace_may_change()
                self.agents |= {event.agent} if isinstance(event, Opened) else set()
            case Resumed():
                self._resume(event)
            case FoundCheck(command, more):
                self.found_checks = (command, *more) if command else ()
                inputs = replace(self.started.inputs, checks=with_found(self.started.inputs.checks, self.found_checks))
                self.started = replace(self.started, inputs=inputs)
            case Called(turn, call):
                self.steps.append(Step(turn=turn, tool=call.tool, args=clipped(call.args, _LONGEST_ARGUMENT), ok=False))
                self._workspace_may_change()
            case Returned(_, result, seconds) if running:
                update = {"ok": result.ok, "exit_code": result.exit_code, "seconds": seconds}
                self.steps[-1] = self.steps[-1].model_copy(update=update)
            case _:
                self._note(event)

    def _workspace_may_change(self) -> None:
        """No verdict holds until the patch is saved anew."""
        self.saved = self.saved and replace(self.saved, patch="")

    def _resume(self, event: Resumed) -> None:
        old, new = self.started.inputs.plan, event.inputs.plan or ()
        if old is None or old[: self.played] != new[: min(self.played, len(old))]:
            self._plan_began = self.transcript.total_turns
        changed = {
            name for name, value in event.job.items() if self.started.job.get(name, _DEFAULTS.get(name, value)) != value
        }
        if changed.intersection(having(Trait.AFFECTS_CHECKS | Trait.AFFECTS_VERDICT)):
            self.latest = None
        if changed.intersection(having(Trait.AFFECTS_CHECKS)):
            self.before = None
        given = self.ran_out and changed.isdisjoint({"max_turns", "max_iters"})
        self._given_turns_at = self.transcript.total_turns if given else None
        self.started, self.stop = replace(self.started, **vars(event)), None

    def _note(self, event: object) -> None:
        """The events that are only remembered."""
        match event:
            case Copied(origin):
                self.origin = origin
            case Reported(turn, call, result):
                self.steps.append(
                    Step(turn=turn, tool=call.tool, args=clipped(call.args, _LONGEST_ARGUMENT), ok=result.ok)
                )
            case Prepared():
                self.prepared = event
            case Connected():
                self.connected = event
            case Checked(None, judgement):
                self.before = judgement
            case Checked():
                self.latest = event
            case Audited(notes) if self.latest:
                known = self.latest.judgement
                audited = known.model_copy(update={"audited": True, "notes": (*known.notes, *notes)})
                self.latest = replace(self.latest, judgement=audited)
            case Saved():
                self.saved = event
                self.ancestors[self.started.id] += (event.patch,)
            case ToldOfNoProof():
                self.told_of_no_proof = True
            case Stopped(stop):
                self.stop = stop
            case OnGreenStarted(patch):
                self.on_green_patch = patch

    @property
    def has_work(self) -> bool:
        """A model was asked, or the user has done something that only this run holds."""
        return bool(self.transcript.total_turns or self.by_hand)

    @property
    def ran_out(self) -> bool:
        """Of turns or of fresh starts. That outlasts a resume that got no reply, as when the server was down."""
        at_limit = self.stop is not None and self.stop.reason in ("max_turns", "max_iters")
        return at_limit or self._given_turns_at == self.transcript.total_turns

    @property
    def only_by_hand(self) -> bool:
        """The run came of `shell`, and no agent has worked in it yet."""
        return bool(self.started.ancestors) and not self.transcript.opened

    @property
    def played(self) -> int:
        """Turns of the plan so far. On a resume, a plan that does not begin like the last one starts from its top."""
        return self.transcript.total_turns - self._plan_began

    @property
    def after(self) -> Judgement | None:
        """The judgement of exactly the patch that is handed back, if there is one."""
        return self.judgement_of(self.saved.patch) if self.saved else None

    def judgement_of(self, digest: str) -> Judgement | None:
        """If that is the patch that was checked last."""
        return self.latest.judgement if self.latest and self.latest.patch == digest else None

    @property
    def turned_green(self) -> bool:
        before, now = self.before, self.last_known
        return bool(before and now and before.verdict == "failed" and now.verdict == "passed")

    @property
    def last_known(self) -> Judgement | None:
        return self.latest.judgement if self.latest else self.before

    @property
    def verdict(self) -> Verdict:
        return self.after.verdict if self.after else "unchecked"

    def receipt(self, folder: Path | None) -> Receipt:
        stop, transcript, saved = self.stop or KILLED, self.transcript, self.saved
        spent, finished = transcript.usage, stop.reason in FINISHED
        return Receipt(
            id=self.started.id,
            dir=folder,
            task=self.started.job.get("task") or "",
            repo=self.started.job.get("repo"),
            judged=self.started.judged or ("a patch" if self.started.kind == "verify" else None),
            based_on=next(reversed(self.started.ancestors or {}), None),
            model=self.connected.model if self.connected else None if self.by_hand else self.started.job.get("model"),
            agent=self.connected.agent if self.connected else None,
            image=self.prepared.image if self.prepared else None,
            started=datetime.fromtimestamp(self.started_at, UTC).isoformat(timespec="seconds"),
            seconds=round(self.seconds, 2),
            stopped_because=stop.reason,
            verdict=self.verdict,
            answer=stop.text if finished else None,
            refusal=None if finished else stop.text,
            turns=transcript.total_turns,
            iterations=transcript.conversations,
            steps=self.steps,
            checks=self._checks(),
            patch=PATCH_FILE if folder else None,
            files_changed=list(saved.files_changed) if saved else [],
            lines_added=saved.added if saved else 0,
            lines_removed=saved.removed if saved else 0,
            left_out=list(saved.left_out) if saved else [],
            withheld=list(self.origin.withheld) if self.origin else [],
            uncommitted=list(self.origin.uncommitted) if self.origin else [],
            review=[*(saved.review if saved else ()), *(self.after.notes if self.after else ())],
            usage=RunUsage(
                input_tokens=spent.input_tokens,
                cached_tokens=spent.cached_tokens,
                output_tokens=spent.output_tokens,
                cost_usd=spent.cost_usd and round(spent.cost_usd, 8),
                compactions=transcript.compactions,
            ),
        )

    def _checks(self) -> Checks:
        known, after = (judgement or Judgement(verdict="unchecked") for judgement in (self.last_known, self.after))
        return Checks(
            before=_outcomes(self.before),
            after=_outcomes(self.after),
            residual_failing=list(known.residual_failing),
            evidence=known.evidence,
            tests_fixed=list(after.tests_fixed),
            proof=after.proof,
            tests_proving=list(after.tests_proving),
            tests_broken=list(after.tests_broken),
            tests_still_failing=list(after.tests_still_failing),
            tests_changed=list(after.tests_changed),
            tests_flaky=list(after.tests_flaky),
            own_tests_ran=after.own_tests_ran,
            accepted=list(self.started.job.get("accept") or ()),
            lines_unrun=after.lines_unrun,
            tests_failing=list(known.tests_failing),
            advice=known.advice,
        )


def _outcomes(judgement: Judgement | None) -> list[CheckOutcome]:
    results = judgement.results if judgement else ()
    return [CheckOutcome(id=r.id, passed=r.passed, exit_code=r.exit_code, output=r.output, why=r.why) for r in results]

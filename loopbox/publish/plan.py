"""What publishing one job would do. Nothing is changed here."""

import hashlib
from dataclasses import dataclass, replace
from typing import Literal

from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.batch.branches import deliverable
from loopbox.ops.apply import PATCH_TRAILER, TRAILER, Delivery
from loopbox.record.published import Publication
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch import Patch, listed
from loopbox.workspaces.patch.commit import require_valid_name
from loopbox.workspaces.patch.merge import AlreadyApplied, Conflict
from loopbox.workspaces.source.branch import borrower

from .commits import Base, Merged, merged_onto
from .context import Context
from .holds import publishable, require_allowed
from .remote import NOWHERE, holding
from .target import Target, find_target, own_commit

Step = Literal["push", "check", "repair", "describe", "nothing", "blocked"]
"""`check` and `repair` end in a push too, and all but the last two end with the pull request."""


@dataclass(frozen=True)
class Plan:
    record: Publication
    job_run: RunFolder | None
    step: Step = "blocked"
    why: str = ""
    work: Delivery | None = None
    """That of the job's run, or of the one that repaired it."""
    target: Target | None = None
    base: Base | None = None
    merged: Merged | None = None
    old: bytes = b""
    """The commit that the branch has."""

    @property
    def title(self) -> str:
        assert self.work
        return (
            one_line(self.record.title or (self.record.message or "").strip().partition("\n")[0], 200)
            or self.work.subject
        )

    @property
    def message(self) -> str:
        assert self.work
        trailers = f"{TRAILER}: {self.work.ledger.started.id}\n{PATCH_TRAILER}: {Patch(self.work.patch).digest}"
        return f"{(self.record.message or self.title).strip()}\n\n{trailers}"

    def made_of(self, base: str) -> str:
        return digest_of(self.message, base)

    def run_beside(self, name: str | None) -> RunFolder | None:
        assert self.job_run
        run = RunFolder(self.job_run.path.with_name(name)) if name and name.isalnum() else None
        return self.job_run if name == self.job_run.path.name else run if run and run.finished else None


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def plan_all(context: Context, name: str, run: RunFolder | None) -> list[Plan]:
    """Of `run`, or else of the batch."""
    require_valid_name(NOWHERE, name, context.deadline)
    if name.startswith("refs/"):
        raise InputError("Give --branch the name alone, without refs/.")
    wishes = context.wishes
    jobs: list[tuple[str, RunFolder | None, str]]
    if run:
        jobs = [(run.receipt().id, run, name)]
    else:
        found = deliverable(context.folder, name, allow_unchecked=wishes.allow_unchecked)
        jobs = [(result.job, result.run, branch) for result, branch in found]
    words = {key: text for key, text in (("title", wishes.title), ("message", wishes.message)) if text}
    records = [(context.latest(Publication(job=job, name=name, branch=branch)), folder) for job, folder, branch in jobs]
    return context.each(lambda item: plan(context, item[0].model_copy(update=words), item[1]), records)


def plan(context: Context, record: Publication, run: RunFolder | None) -> Plan:
    begun = Plan(record, run)
    try:
        if not run:
            raise InputError("Its run's folder is gone. Run the job again, with `loopbox batch --only`.")
        work = publishable(run, context.wishes)
        target = find_target(context, work.ledger, record)
        if repaired := begun.run_beside(record.repaired.get(Patch(work.patch).digest)):
            work = publishable(repaired, context.wishes)
        record = record.model_copy(update={"remote": without_login(target.url), "base": target.base})
        return _step(context, begun := replace(begun, record=record, work=work, target=target), target)
    except (LoopboxError, OSError) as error:
        return replace(begun, why=str(error))


def _step(context: Context, begun: Plan, target: Target) -> Plan:
    record, on_forge, deadline = begun.record, target.on_forge, context.deadline
    assert begun.job_run
    state = on_forge.pull.state if on_forge and on_forge.pull else None
    if state == "closed":
        return replace(begun, step="nothing", why="It was closed, and is not opened again.")
    if state == "merged" and record.patch == Patch(begun.job_run.patch()).digest:
        return replace(begun, step="nothing", why="It is merged.")
    is_there = (target.tip, begun.made_of(target.base_tip)) == (record.commit, record.made_of)
    if is_there and state != "merged" and begun.run_beside(record.report):
        return replace(begun, step="describe")
    # A fork may lack the base, and a shallow clone could not give it that.
    history = bool(on_forge and on_forge.forks)
    git, commit, tree = holding(target.url, target.base, target.base_tip, target.checkout, deadline, history=history)
    planned = onto(context, begun, Base(borrower(git, commit, context.new_folder()), commit, tree))
    if planned.step == "nothing":
        return planned
    if state == "merged":
        raise InputError("Its pull request is merged, without this patch. Give --branch a new name.")
    if target.push_url and target.tip:
        return replace(planned, old=own_commit(context, target.push_url, target.tip, record, target.settings))
    return planned


def onto(context: Context, begun: Plan, base: Base) -> Plan:
    work = begun.work
    assert work
    begun, name = replace(begun, base=base), begun.record.base
    try:
        merged = merged_onto(base, work, context.deadline)
    except AlreadyApplied:
        return replace(begun, step="nothing", why=f"{name} has the change already.")
    except Conflict as conflict:
        if conflict.kind != "content":
            what = f"{listed(conflict.paths)} (a {conflict.kind})"
            raise InputError(f"A commit cannot hold what it does to {what}. Use `loopbox apply`.") from None
        why = f"It conflicts with {name} in {listed(conflict.paths)}."
        if not context.wishes.repair:
            raise InputError(f"{why} To give it back to the agent, add --repair.") from None
        return replace(begun, step="repair", why=why)
    require_allowed(merged.paths, context.wishes)
    unchecked = work.ledger.verdict != "passed"
    return replace(begun, merged=merged, step="push" if merged.as_checked or unchecked else "check")

"""What publishing one job would do. Nothing is changed here."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.base.urls import without_login
from loopbox.batch.branches import branch_of, deliverable
from loopbox.ops.apply import PATCH_TRAILER, TRAILER, Delivery
from loopbox.record.published import Publication
from loopbox.record.store import RunFolder
from loopbox.workspaces.patch import Patch, listed
from loopbox.workspaces.patch.commit import require_valid_name
from loopbox.workspaces.patch.merge import AlreadyApplied, Conflict
from loopbox.workspaces.source.branch import borrower
from loopbox.workspaces.source.remote import NOWHERE
from loopbox.workspaces.source.sites import site_of

from .commits import Base, Merged, Missing, merged_onto
from .context import Context
from .holds import publishable, require_allowed
from .remote import holding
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

    def run_named(self, context: Context, name: str | None) -> RunFolder | None:
        """The job's, or one that publishing it has made."""
        assert self.job_run
        run = RunFolder(context.runs / name) if name and name.isalnum() else None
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
    plans = context.each(lambda item: plan(context, item[0].model_copy(update=words), item[1]), records)
    # Two clones or work trees can have one remote.
    wanted = Counter(_place(one.record) for one in plans)
    return [
        plan(context, one.record.model_copy(update={"branch": branch_of(name, one.record.job)}), one.job_run)
        if one.record.remote and wanted[_place(one.record)] > 1 and not one.record.commit
        else one
        for one in plans
    ]


def _place(record: Publication) -> tuple[str, str]:
    site = site_of(record.remote)
    path = f"{site.root.partition('://')[2]}/{site.path_of(record.remote)}" if site else record.remote
    return path.lower().rstrip("/").removesuffix(".git"), record.branch


def plan(context: Context, record: Publication, run: RunFolder | None) -> Plan:
    begun = Plan(record, run)
    try:
        if not run:
            raise InputError("Its run's folder is gone. Run the job again, with `loopbox batch --only`.")
        work = publishable(run, context.wishes)
        target = find_target(context, work.ledger, record)
        if repaired := begun.run_named(context, record.repaired.get(Patch(work.patch).digest)):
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
    if is_there and state != "merged" and begun.run_named(context, record.report):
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
    assert work.ledger.origin
    begun, name, folder = replace(begun, base=base), begun.record.base, work.ledger.origin.prefix
    try:
        merged = merged_onto(base, work, context.deadline)
    except AlreadyApplied:
        return replace(begun, step="nothing", why=f"{name} has the change already.")
    except Conflict as conflict:
        if conflict.kind != "content":
            what = f"{listed(conflict.paths)} (a {conflict.kind})"
            raise InputError(f"A commit cannot hold what it does to {what}. Use `loopbox apply`.") from None
        missing = isinstance(conflict, Missing)
        why = f"{conflict}." if missing else f"It conflicts with {name} in {listed(conflict.paths)}."
        if folder and not base.git.line(
            "rev-parse", "--verify", "-q", f"{base.tree}:{folder}", deadline=context.deadline
        ):
            raise InputError(f"{name} has no folder {one_line(folder)}. Run the job on where that is now.") from None
        if not context.wishes.repair:
            first = " If that is your own work, push it first." * missing
            raise InputError(f"{why}{first} To give the job back to its agent, add --repair.") from None
        return replace(begun, step="repair", why=why)
    require_allowed(context, merged)
    unchecked = work.ledger.verdict != "passed"
    return replace(begun, merged=merged, step="push" if merged.as_checked or unchecked else "check")

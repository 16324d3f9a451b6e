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

from .commits import BaseCommit, Merged, NotOnRemote, merged_onto
from .context import Context
from .holds import publishable, require_no_ci_change, require_no_private_text
from .remote import repository_with
from .target import Target, find_target, own_commit

Step = Literal["push", "check", "repair", "describe", "nothing"]
"""Where publishing starts. `check` and `repair` lead to `push`, and that to `describe`: the pull request."""


@dataclass(frozen=True)
class Blocked:
    record: Publication
    why: str


@dataclass(frozen=True)
class Plan:
    record: Publication
    original: Delivery
    """The job's own run."""
    work: Delivery
    """What is published: `original`, or the run that repaired it."""
    target: Target
    step: Step = "nothing"
    why: str = ""
    base: BaseCommit | None = None
    merged: Merged | None = None
    old_commit: bytes = b""
    """The object at the tip of the branch, if there is one."""

    @property
    def title(self) -> str:
        subject = (self.record.message or "").strip().partition("\n")[0]
        return one_line(self.record.title or subject, 200) or self.work.subject

    @property
    def message(self) -> str:
        trailers = f"{TRAILER}: {self.work.ledger.started.id}\n{PATCH_TRAILER}: {Patch(self.work.patch).digest}"
        return f"{(self.record.message or self.title).strip()}\n\n{trailers}"

    @property
    def patch_digest(self) -> str:
        return Patch(self.original.patch).digest

    @property
    def folder(self) -> str:
        """The part of the repository that the job worked on."""
        assert self.work.ledger.origin
        return self.work.ledger.origin.prefix

    def made_of(self, base: str) -> str:
        """A digest of all that decides the commit on `base`."""
        return digest_of(self.message, base)

    def run_named(self, context: Context, name: str | None) -> RunFolder | None:
        """The job's own run, or one that publishing it has made."""
        own = run_of(self.original)
        return own if name == own.path.name else context.finished_run(name)


def run_of(work: Delivery) -> RunFolder:
    return RunFolder(work.baseline.parent)


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def plan_all(context: Context, name: str, run: RunFolder | None) -> list[Plan | Blocked]:
    """For `run`, or else for each job of the batch. `name` is the branch's."""
    require_valid_name(NOWHERE, name, context.deadline)
    if name.startswith("refs/"):
        raise InputError("Give --branch the name alone, without refs/.")
    options = context.options
    words = {key: text for key, text in (("title", options.title), ("message", options.message)) if text}

    def record_of(job: str, branch: str) -> Publication:
        return context.latest(Publication(job=job, name=name, branch=branch)).model_copy(update=words)

    if run:
        return [plan(context, record_of(run.receipt().id, name), run)]
    jobs = deliverable(context.folder, name, allow_unchecked=options.allow_unchecked)
    plans = context.each(lambda job: plan(context, record_of(job[0].job, job[1]), job[0].run), jobs)
    # Two clones or work trees can have one remote, which shows only now.
    sharing = Counter(_destination(one.record) for one in plans)
    for place, (result, _) in enumerate(jobs):
        record = plans[place].record
        if record.remote and not record.commit and sharing[_destination(record)] > 1:
            plans[place] = plan(context, record.model_copy(update={"branch": branch_of(name, record.job)}), result.run)
    return plans


def _destination(record: Publication) -> tuple[str, str]:
    """The same for every spelling of a remote's address."""
    site = site_of(record.remote)
    path = f"{site.root.partition('://')[2]}/{site.path_of(record.remote)}" if site else record.remote
    return path.lower().rstrip("/").removesuffix(".git"), record.branch


def plan(context: Context, record: Publication, run: RunFolder | None) -> Plan | Blocked:
    if not run:
        return Blocked(record, "Its run's folder is gone. Run the job again, with `loopbox batch --only`.")
    try:
        original = publishable(run, context.options)
        target = find_target(context, original.ledger, record)
        record = record.model_copy(update={"remote": without_login(target.url), "base": target.base})
        repaired = context.finished_run(record.repaired.get(Patch(original.patch).digest))
        work = publishable(repaired, context.options) if repaired else original
        return _with_step(context, Plan(record, original, work, target))
    except (LoopboxError, OSError) as error:
        return Blocked(record, str(error))


def _with_step(context: Context, planned: Plan) -> Plan:
    record, target = planned.record, planned.target
    state = target.pull.state if target.pull else None
    if state == "closed":
        return replace(planned, step="nothing", why="It was closed, and is not opened again.")
    if state == "merged" and record.patch == planned.patch_digest:
        return replace(planned, step="nothing", why="It is merged.")
    is_pushed = (target.tip, planned.made_of(target.base_tip)) == (record.commit, record.made_of)
    if is_pushed and state != "merged" and planned.run_named(context, record.report):
        return replace(planned, step="describe")
    # A fork may lack the base, and a shallow clone could not give it that.
    git, commit, tree = repository_with(
        target.url, target.base, target.base_tip, target.checkout, context.deadline, history=target.uses_fork
    )
    planned = onto(context, planned, BaseCommit(borrower(git, commit, context.new_folder()), commit, tree))
    if planned.step == "nothing":
        return planned
    if state == "merged":
        raise InputError("Its pull request is merged, without this patch. Give --branch a new name.")
    return replace(planned, old_commit=own_commit(context, target, record))


def onto(context: Context, planned: Plan, base: BaseCommit) -> Plan:
    """With the patch merged onto `base`, and the step that follows from how that went."""
    planned = replace(planned, base=base)
    try:
        merged = merged_onto(base, planned.work, context.deadline)
    except AlreadyApplied:
        return replace(planned, step="nothing", why=f"{planned.record.base} has the change already.")
    except Conflict as conflict:
        return replace(planned, step="repair", why=_reason_to_repair(context, planned, base, conflict))
    require_no_ci_change(context, merged)
    summary = planned.work.ledger.receipt(None).answer if planned.target.on_forge else None
    require_no_private_text(context, planned.original, merged, summary or "")
    needs_check = planned.work.ledger.verdict == "passed" and not merged.as_checked
    return replace(planned, merged=merged, step="check" if needs_check else "push")


def _reason_to_repair(context: Context, planned: Plan, base: BaseCommit, conflict: Conflict) -> str:
    """Raises InputError if a repair cannot help, or was not asked for."""
    name, folder, paths = planned.record.base, planned.folder, listed(conflict.paths)
    if conflict.kind != "content":
        raise InputError(
            f"A commit cannot hold what it does to {paths} (a {conflict.kind}). Keep the change out of that, or "
            f"use `loopbox apply {run_of(planned.work).path} --repo CHECKOUT`, and git."
        )
    if folder and not base.git.line("rev-parse", "--verify", "-q", f"{base.tree}:{folder}", deadline=context.deadline):
        raise InputError(f"{name} has no folder {one_line(folder)}. Run the job on where that is now.")
    why, hint = f"It conflicts with {name} in {paths}.", ""
    if isinstance(conflict, NotOnRemote):
        why, hint = str(conflict), " If that is your own work, push it first."
    if not context.options.repair:
        raise InputError(f"{why}{hint} To give the job back to its agent, add --repair.")
    return why

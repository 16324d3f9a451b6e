"""Handing a run's patch over to the user: into a folder, or onto a new branch. Each time, a record is kept."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.base.tree import remove_tree
from loopbox.checks.results import Verdict
from loopbox.checks.spec import hidden_paths
from loopbox.record.applied import Applied, applies_for, applies_of
from loopbox.record.ledger import Ledger
from loopbox.record.store import RunFolder, was_edited
from loopbox.runner.provenance import is_own
from loopbox.workspaces.patch import listed
from loopbox.workspaces.patch.apply import FolderPlan, held_patch, plan_apply
from loopbox.workspaces.patch.commit import CommitPlan, Start, make_commit, plan_commit
from loopbox.workspaces.patch.merge import AlreadyApplied
from loopbox.workspaces.patch.scratch import Scratch, scratch_for
from loopbox.workspaces.patch.transaction import Transaction, transaction
from loopbox.workspaces.source.listing import LocalFolder, locate

from .handover import HeldBack, holds_on

TRAILER = "Loopbox-Run"
"""Names the run in each commit that loopbox makes."""
PATCH_TRAILER = "Loopbox-Patch"
"""Gives the digest of its patch, which a resume changes."""


@dataclass(frozen=True)
class Delivered:
    record: Applied
    verdict: Verdict
    """Of what was handed over: `unchecked` if that is not what the checks ran on."""
    parent: str | None = None
    unlike_checked: tuple[str, ...] = ()
    reverted: tuple[str, ...] = ()


@dataclass(frozen=True)
class Delivery:
    """A patch that may be handed over."""

    ledger: Ledger
    patch: bytes
    baseline: Path
    own: bool = True
    """False for a run from elsewhere, which could name any folder as its source."""

    @classmethod
    def of(cls, run: RunFolder, *, force: bool = False, in_batch: bool = False) -> Self:
        run.require_ended()
        ledger = run.ledger()
        own = is_own(run, ledger) and not ledger.started.from_elsewhere
        return cls(ledger, run.patch(), run.baseline, own).cleared(force=force, in_batch=in_batch)

    def cleared(self, *, force: bool = False, in_batch: bool = False) -> Self:
        if not force and (holds := holds_on(self.ledger, self.patch, in_batch=in_batch)):
            raise HeldBack(holds)
        return self

    def to_folder(
        self, repo: Path | None, deadline: Deadline, say: Callable[[str], None] = lambda text: None
    ) -> Delivered | None:
        """Into `repo`, or the run's source. None if the patch is empty, and no earlier one is to be taken out."""
        run = self.ledger.started.id
        if not self.patch and not applies_for(self.ledger):
            return None
        place = self._work_tree(repo, deadline)
        with scratch_for(self.baseline, deadline) as scratch, changing_folder(place.folder, deadline, say) as changing:
            here = (one for one in applies_of(run) if one.folder == str(place.folder))
            records = [one for one in here if not (one.branch or one.undone)]
            plan = plan_apply(scratch, self.patch, place.folder, self.earlier_patch(scratch, place))
            record = Applied.new(run, self.patch, place.folder)
            latest = records[-1] if records and records[-1].digest == record.digest else None
            if plan.swaps:
                record = self._swap(changing, scratch, plan, record)
            elif latest and not latest.done:  # It was killed when its last file was in.
                record = latest.finish()
            else:
                if not latest:  # So that `gc`, and the apply after a resume, know that the patch is there.
                    self._swap(changing, scratch, plan, record)
                if self.patch:
                    raise AlreadyApplied(place.folder)
                return None
        return Delivered(record, self._verdict(), reverted=plan.reverted)

    def preview(self, repo: Path | None, branch: str | None, deadline: Deadline) -> Delivered | None:
        """What `to_folder` or `to_branch` would return or raise. Nothing is changed, and the record is not kept."""
        if not self.patch and (branch is not None or not applies_for(self.ledger)):
            return None
        place = self._work_tree(repo, deadline) if branch is None else locate(repo or self._source(deadline))
        record = Applied.new(self.ledger.started.id, self.patch, place.folder)
        if branch is not None:
            with self.planning(place.folder, branch, deadline) as (_, commit):
                record = replace(record, branch=branch)
                return Delivered(record, self._verdict(commit), commit.parent, commit.unlike_checked)
        with scratch_for(self.baseline, deadline) as scratch:
            plan = plan_apply(scratch, self.patch, place.folder, self.earlier_patch(scratch, place))
        if self.patch and not plan.swaps:
            raise AlreadyApplied(place.folder)
        return Delivered(_with_files(record, plan), self._verdict(), reverted=plan.reverted) if plan.swaps else None

    def earlier_patch(self, scratch: Scratch, place: LocalFolder) -> bytes:
        """The run's patch as this folder last got it. A record may say so, and else the folder's files may."""

        def came_here(record: Applied) -> bool:
            if not (record.commit and place.git):
                return record.in_force and not record.branch and record.folder == str(place.folder)
            is_merged = ("merge-base", "--is-ancestor", record.commit, "HEAD")
            return place.git.line(*is_merged, deadline=scratch.deadline) is not None

        known, later = b"", list[bytes]()
        for record in reversed(applies_for(self.ledger)):
            if came_here(record):
                known = record.patch()
                break
            later.insert(0, record.patch())
        return held_patch(scratch, place.folder, known, later)

    def _work_tree(self, repo: Path | None, deadline: Deadline) -> LocalFolder:
        place = locate(repo or self._source(deadline))
        if place.bare:
            raise InputError(f"{place.folder} is a bare repository, which has no files to change. Add --branch NAME.")
        return place

    def _swap(self, changing: Transaction, scratch: Scratch, plan: FolderPlan, record: Applied) -> Applied:
        record = _with_files(record, plan)
        replaced = ((s.path, scratch.blob(s.before), s.status.st_mode) for s in plan.swaps if s.before and s.status)
        try:
            record.begin(self.patch, replaced)
            changing.commit(plan.swaps, scratch.blob, scratch.deadline)
        except (LoopboxError, OSError, Cancelled):
            if not changing.unsettled:
                remove_tree(record.path)
            raise
        return record.finish()

    def to_branch(self, repo: Path | None, branch: str, deadline: Deadline) -> Delivered | None:
        """None if the patch is empty."""
        if not self.patch:
            return None
        folder = locate(repo or self._source(deadline)).folder
        with self.planning(folder, branch, deadline) as (scratch, plan):
            record = replace(Applied.new(self.ledger.started.id, self.patch, folder), branch=branch)
            commit = make_commit(scratch, plan, self._message(plan, record.digest))
        record.begin(self.patch)
        return Delivered(replace(record, commit=commit).finish(), self._verdict(plan), plan.parent, plan.unlike_checked)

    @contextmanager
    def planning(self, folder: Path, branch: str, deadline: Deadline) -> Iterator[tuple[Scratch, CommitPlan]]:
        """Changes nothing."""
        with scratch_for(self.baseline, deadline) as scratch:
            yield scratch, plan_commit(scratch, self.patch, folder, branch, self.start())

    def _source(self, deadline: Deadline) -> Path:
        origin = self.ledger.origin
        if origin is None or origin.root is None or not Path(origin.location).is_dir():
            raise InputError(
                "The run's source is not a folder on this machine, or has moved. Name a checkout of it with "
                "`loopbox apply --repo`."
            )
        place = locate(origin.location)
        has_its_commit = place.git and origin.commit and place.git.commit(origin.commit, deadline) == origin.commit
        if not (
            self.own or place.folder == Path.cwd() or (has_its_commit and ".git" not in place.prefix.lower().split("/"))
        ):
            raise InputError(
                f"This run was not started here, and names {one_line(origin.location, 300)} as its source. "
                "Say where the patch is to go with `loopbox apply --repo`."
            )
        return place.folder

    def start(self) -> Start:
        origin, job = self.ledger.origin, self.ledger.started.job
        if origin is None:
            return Start()
        checks_file, source = job.get("checks_file"), Path(origin.location)
        hidden = hidden_paths(self.ledger.started.inputs.checks, Path(checks_file) if checks_file else None)
        kept_out = [path.relative_to(source).as_posix() for path in hidden if source in path.parents]
        kept_out += [path.rstrip("/") for path in origin.withheld]
        return Start(origin.commit, bool(origin.commit and (origin.root is None or job.get("ref"))), kept_out)

    def _verdict(self, plan: CommitPlan | None = None) -> Verdict:
        other_files = plan and plan.unlike_checked and self.ledger.verdict == "passed"
        return "unchecked" if other_files or was_edited(self.ledger, self.patch) else self.ledger.verdict

    @property
    def subject(self) -> str:
        return (
            one_line(str(self.ledger.started.job.get("task") or "").strip().partition("\n")[0], 72) or "Apply a patch"
        )

    def _message(self, plan: CommitPlan, digest: str) -> str:
        receipt, verdict = self.ledger.receipt(None), self._verdict(plan)
        lines = [f"loopbox run {one_line(receipt.id)}, verdict {verdict}."]
        if was_edited(self.ledger, self.patch):
            lines.append("The patch was edited after the run.")
        elif verdict != receipt.verdict:
            lines.append(f"The checks ran on files that differ from this commit's: {listed(plan.unlike_checked)}.")
        else:
            lines += [f"- {one_line(c.id)}: {'passed' if c.passed else 'failed'}" for c in receipt.checks.after]
        return "\n".join(
            [self.subject, "", *lines, "", f"{TRAILER}: {one_line(receipt.id)}", f"{PATCH_TRAILER}: {digest}"]
        )


def changing_folder(
    folder: Path, deadline: Deadline, say: Callable[[str], None]
) -> AbstractContextManager[Transaction]:
    mended = partial(say, f"An earlier apply to {folder} was killed half way, and has been taken back.")
    return transaction(folder, deadline, mended)


def _with_files(record: Applied, plan: FolderPlan) -> Applied:
    files = {swap.path: (swap.before, swap.after) for swap in plan.swaps}
    return replace(record, files=files, only_copies=plan.only_copies)

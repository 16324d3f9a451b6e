"""Handing a run's patch over to the user: into a folder, or onto a new branch. Each time, a record is kept."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
from loopbox.workspaces.ignore import is_git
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
    """See `CommitPlan`."""
    reverted: tuple[str, ...] = ()
    """See `FolderPlan`."""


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
        self,
        repo: Path | None,
        deadline: Deadline,
        say: Callable[[str], None] = lambda text: None,
        *,
        dry_run: bool = False,
    ) -> Delivered | None:
        """Into `repo`, or the run's source. None if the patch is empty, and no earlier one is to be taken out."""
        if not self.patch and not applies_for(self.ledger):
            return None
        place = self._target(repo, deadline)
        if place.bare:
            raise InputError(f"{place.folder} is a bare repository, which has no files to change. Add --branch NAME.")
        lock = nullcontext() if dry_run else changing_folder(place.folder, deadline, say)
        with scratch_for(self.baseline, deadline) as scratch, lock as changing:
            plan = plan_apply(scratch, self.patch, place.folder, self.earlier_patch(scratch, place))
            files = {swap.path: (swap.before, swap.after) for swap in plan.swaps}
            record = replace(self._new_record(place), files=files, only_copies=plan.only_copies)
            done = self._carry_out(changing, scratch, plan, record) if changing else record if files else None
        if done:
            return Delivered(done, self._verdict(), reverted=plan.reverted)
        if self.patch:
            raise AlreadyApplied(place.folder)
        return None

    def earlier_patch(self, scratch: Scratch, place: LocalFolder) -> bytes:
        """The version of the run's patch that this folder has: the last on record, or a later one that it shows."""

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

    def _carry_out(self, changing: Transaction, scratch: Scratch, plan: FolderPlan, record: Applied) -> Applied | None:
        """None if the folder had the patch already. That is recorded too, for `gc` and the apply after a resume."""
        here = [one for one in applies_of(record.run) if one.folder == record.folder and not (one.branch or one.undone)]
        if not plan.swaps and here and here[-1].digest == record.digest:
            return None if here[-1].done else here[-1].finish()  # Killed just after its last file went in.
        replaced = ((s.path, scratch.blob(s.before), s.status.st_mode) for s in plan.swaps if s.before and s.status)
        try:
            record.begin(self.patch, replaced)
            changing.commit(plan.swaps, scratch.blob, scratch.deadline)
        except (LoopboxError, OSError, Cancelled):
            if not changing.unsettled:
                remove_tree(record.path)
            raise
        finished = record.finish()
        return finished if plan.swaps else None

    def to_branch(
        self, repo: Path | None, branch: str, deadline: Deadline, *, dry_run: bool = False
    ) -> Delivered | None:
        """None if the patch is empty."""
        if not self.patch:
            return None
        place = self._target(repo, deadline)
        record = replace(self._new_record(place), branch=branch)
        with self.planning(place.folder, branch, deadline) as (scratch, plan):
            if not dry_run:
                commit = make_commit(scratch, plan, self._message(plan, record.digest))
                record.begin(self.patch)
                record = replace(record, commit=commit).finish()
        return Delivered(record, self._verdict(plan), plan.parent, plan.unlike_checked)

    def _new_record(self, place: LocalFolder) -> Applied:
        return Applied.new(self.ledger.started.id, self.patch, place.folder)

    @contextmanager
    def planning(self, folder: Path, branch: str, deadline: Deadline) -> Iterator[tuple[Scratch, CommitPlan]]:
        """Changes nothing."""
        with scratch_for(self.baseline, deadline) as scratch:
            yield scratch, plan_commit(scratch, self.patch, folder, branch, self.start())

    def _target(self, repo: Path | None, deadline: Deadline) -> LocalFolder:
        """`repo`, or else the run's source."""
        if repo:
            return locate(repo)
        origin = self.ledger.origin
        if origin is None or origin.root is None or not Path(origin.location).is_dir():
            raise InputError(
                "The run's source is not a folder on this machine, or has moved. Name a checkout of it with "
                "`loopbox apply --repo`."
            )
        place = locate(origin.location)
        has_its_commit = place.git and origin.commit and place.git.commit(origin.commit, deadline) == origin.commit
        in_git_directory = any(map(is_git, place.prefix.split("/")))
        if not (self.own or place.folder == Path.cwd() or (has_its_commit and not in_git_directory)):
            raise InputError(
                f"This run was not started here, and names {one_line(origin.location, 300)} as its source. "
                "Say where the patch is to go with `loopbox apply --repo`."
            )
        return place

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

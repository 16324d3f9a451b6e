"""A person in a box like a run's, on its patched tree. That run is only read: what they keep is a new one."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from loopbox.agent.model import Remark
from loopbox.agent.stops import Stop
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import cut, one_line
from loopbox.base.trash import throw_away
from loopbox.record.events import Checked, Copied, Inputs
from loopbox.record.ledger import Ledger
from loopbox.record.receipt import Receipt, beyond_caches
from loopbox.record.store import RunFolder
from loopbox.sandbox.box import Box
from loopbox.settings.config import Options, changed, make_job
from loopbox.settings.job import Job, having
from loopbox.settings.stored import with_keys
from loopbox.settings.traits import Trait
from loopbox.workspaces.patch import Patch, listed
from loopbox.workspaces.store.foreign import copy_recorded

from .ending import note_laid_out
from .hidden import copy_kept, not_yet_kept
from .lifecycle import carry_out
from .mounts import copy_mounts
from .prepare import prepare
from .provenance import is_own, require_plain_files
from .replay.settings import job_for_a_copy
from .run import Caller, Run, new_run, temporary_run
from .stage import Stage

BY_HAND = Stop("done", "The patch was changed by hand, in `loopbox shell`.")
_GRACE = 600
"""Seconds to fetch the work from a volume, after an interrupt too."""
_NO_TASK = "Go on with the change that is in the workspace."
Work = Callable[[Box, Deadline], None]


@dataclass(frozen=True)
class Original:
    """The run to step into, and the settings on which that is done."""

    folder: RunFolder
    ledger: Ledger
    patch: bytes
    job: Job
    own: bool
    same_box: bool
    """No setting of the box has changed, so the results of its checks on the baseline still hold."""

    @classmethod
    def of(cls, folder: RunFolder, given: Options, users: Options, *, trust: bool, to: str = "entered") -> "Original":
        """`given` takes the place of the run's settings. `users` are the settings that the user has anyway."""
        folder.require_ended()
        ledger = folder.ledger()
        if not ledger.origin:
            raise InputError(f"The run {one_line(ledger.started.id)} never copied its source. Start it again.")
        if folder.workspace.exists() or folder.synced.exists():
            raise InputError(f"The run {folder.path.name} has work that it could not save. Run `loopbox resume` on it.")
        started = ledger.started
        if own := trust or is_own(folder, ledger):
            job = make_job(changed(with_keys(started.job, started.key_names, users), given))
        else:
            require_plain_files(folder)
            hidden = not_yet_kept(started.inputs.checks, folder)
            job = job_for_a_copy(ledger, given, hidden, f"To be {to}, this run")
        ran_on = make_job(started.job) if own else None
        same_box = bool(ran_on and all(getattr(job, name) == getattr(ran_on, name) for name in having(Trait.BOX)))
        return cls(folder, ledger, folder.patch(), job, own, same_box)


def look_inside(original: Original, caller: Caller, work: Work) -> tuple[tuple[str, ...], bytes]:
    """Nothing is kept. Returns the paths that `work` changed, and the patch that it left."""
    with temporary_run(original.job, replace(caller, attended=True), _inputs(original)) as run:
        _inherit(run, original)
        with prepare(run) as stage:
            before, after = _work_in(stage, work)
            return stage.baseline.differing(before, after, stage.deadline), after.data


def keep_patch(original: Original, caller: Caller, patch: bytes) -> Receipt:
    """Make a new run of what `look_inside` left, and check it."""
    with _continuation(replace(original, patch=patch), caller) as run:
        note_laid_out(run, patch)
        return carry_out(run, lambda stage: BY_HAND)


def work_by_hand(original: Original, caller: Caller, work: Work) -> Receipt | None:
    """None if `work` changed nothing. Like any run, it is checked, and keeps its work after any stop."""

    def begun(box: Box, deadline: Deadline) -> None:
        note_laid_out(run, original.patch)
        work(box, deadline)

    def by_hand(stage: Stage) -> Stop:
        before, after = _work_in(stage, begun)
        if after.digest == before.digest:
            if lost := beyond_caches(list(after.left_out)):
                run.emit(Remark(f"Not kept, being ignored or past --max-patch-size: {listed(lost)}"))
            raise _Unchanged
        return BY_HAND

    with _continuation(original, caller) as run:
        try:
            return carry_out(run, by_hand)
        except _Unchanged:
            run.folder.trace.unlink()
            throw_away(run.folder.path)
            return None


class _Unchanged(BaseException):
    """No Exception, since `carry_out` would turn that into a stop and write a receipt."""


@contextmanager
def _continuation(original: Original, caller: Caller) -> Iterator[Run]:
    """A new run that starts from the baseline and patch of `original`."""
    ledger, old = original.ledger, original.job
    task = cut("\n\n".join([old.task, *ledger.transcript.instructions]).strip(), old.max_task_size // 4) or _NO_TASK
    with new_run(
        old.model_copy(update={"task": task, "read_only": False, "on_green": None}),
        replace(caller, attended=True),
        "run",
        _inputs(original),
        ancestors={name: tuple(dict.fromkeys(digests)) for name, digests in ledger.ancestors.items()},
        from_elsewhere=ledger.started.from_elsewhere or not original.own,
    ) as run:
        try:
            _inherit(run, original)
        except BaseException:
            throw_away(run.folder.path)
            raise
        yield run


def _inputs(original: Original) -> Inputs:
    inputs = original.ledger.started.inputs
    return replace(inputs, plan=inputs.plan and inputs.plan[original.ledger.played :])


def _inherit(run: Run, original: Original) -> None:
    ledger = original.ledger
    assert ledger.origin
    copy_recorded(original.folder.baseline, run.folder.baseline, run.stopper, share=original.own)
    copy_kept(original.folder, run.folder)
    copy_mounts(original.folder, run.folder, run.job)
    run.folder.save_patch(original.patch)
    run.emit(Copied(ledger.origin))
    if original.same_box and ledger.before:
        run.emit(Checked(None, ledger.before))


def _work_in(stage: Stage, work: Work) -> tuple[Patch, Patch]:
    """The patch before and after."""
    before = stage.workspace.patch(stage.deadline)
    with closing(stage.open_session(stage.deadline)) as session:
        try:
            work(session.box, stage.deadline)
        finally:
            session.box.sync(deadline=Deadline(_GRACE))
    return before, stage.workspace.patch(stage.deadline, leave_out_large=True)

"""The end of a run: the patch is saved and judged, and the receipt is written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from loopbox.agent.model import Remark
from loopbox.agent.stops import FINISHED, INFRASTRUCTURE, Stop
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.folders import write_whole
from loopbox.base.secrets import Masker
from loopbox.base.trash import throw_away
from loopbox.checks.notes import HOLDS_SECRET
from loopbox.checks.review import in_binary_file, review, shared_state
from loopbox.record.events import LaidOut, Saved, Stopped
from loopbox.record.receipt import Receipt
from loopbox.workspaces.patch import Patch

from .failures import named_stop
from .hooks import on_green
from .run import Run
from .stage import Stage

_GRACE = 600
"""Seconds to save the patch. No limit or interrupt cuts that short: it is what the user came for."""
_RESERVE = 256 * 1024


@contextmanager
def room_for_the_ending(run: Run) -> Iterator[None]:
    """Sets bytes aside while the work lasts, so that a full disk still has room for the receipt."""
    reserve = run.folder.path / "reserve"
    try:
        for half_written in run.folder.path.glob(".writing-*"):
            half_written.unlink()
        reserve.write_bytes(bytes(_RESERVE))
        yield
    finally:
        reserve.unlink(missing_ok=True)


def save_and_judge(run: Run, stage: Stage, stop: Stop) -> Stop:
    """`stop`, unless what goes wrong here is the graver news."""
    try:
        patch = stage.workspace.patch(Deadline(_GRACE), leave_out_large=True)
        save_patch(run, stage, patch)
        stage.workspace.discard()
        if patch.changes:
            _judge_last(stage, patch, stop)
            if run.job.audit and stop.reason != "interrupted":
                stage.finish.audit(patch, stage.deadline)
        elif run.ledger.before:  # It needs no box: the checks before the work have judged it.
            stage.finish.judge(patch, Deadline(_GRACE))
    except (Exception, Cancelled) as error:
        late = named_stop(error, run)
        if stop.reason in FINISHED or not (
            stop.reason in (*INFRASTRUCTURE, "interrupted") or late.reason == "max_seconds"
        ):
            return late
    if stop.reason in FINISHED and run.inputs.checks and run.ledger.verdict == "unchecked":
        return named_stop(Cancelled("max_seconds"), run)
    return stop


def _judge_last(stage: Stage, patch: Patch, stop: Stop) -> None:
    try:
        if stop.reason not in ("interrupted", "max_seconds") and not stage.deadline.over:
            stage.finish.judge(patch, stage.deadline)
    finally:
        stage.finish.judge_without_a_box(patch)


def save_patch(run: Run, stage: Stage, patch: Patch) -> None:
    saved = described(run, stage, patch)
    if HOLDS_SECRET in saved.review:
        run.emit_last(Remark("The patch holds the value of a --secret. Read it before you share it."))
    run.folder.save_patch(patch.data)
    if run.ledger.only_by_hand or run.transcript.other_agent:  # No call tells how it came about.
        with suppress(OSError):
            note_laid_out(run, patch.data)
    run.emit_last(saved)


def note_laid_out(run: Run, patch: bytes) -> None:
    """So that a replay can put the workspace into a state that no call brought about."""
    write_whole(run.folder.laid_out(digest := Patch(patch).digest), patch)
    run.emit(LaidOut(digest))


def described(run: Run, stage: Stage, patch: Patch) -> Saved:
    stale_build = bool(stage.prepared.setup and not stage.prepared.build)
    notes = review(
        patch,
        stage.baseline,
        run.inputs.checks,
        stale_build=stale_build,
        new_dependencies="new-dependencies" in run.job.accept,
        before=run.ledger.before,
        workdir=run.job.workdir,
    )
    if run.inputs.checks and (run.job.allow_host or run.job.network == "open"):
        notes = (*notes, *shared_state(patch, run.ledger.before))
    secrets = Masker(run.secrets.values())
    if (spans := secrets.spans(patch.data)) or (run.secrets and in_binary_file(secrets, patch, stage.baseline)):
        notes = (*notes, HOLDS_SECRET)
    return Saved(patch.digest, tuple(patch.paths), patch.added, patch.removed, patch.left_out, notes, spans)


def write_receipt(run: Run, stop: Stop) -> Receipt:
    """Then `--on-green` runs, which may read it."""
    job, folder = run.job, run.folder
    with suppress(OSError):
        throw_away(folder.scratch)
    if folder.workspace.exists():
        kept = f"The patch could not be saved. Until a resume saves it, the work is kept in {folder.workspace}."
        stop = replace(stop, text=f"{stop.text} {kept}")
    run.emit_last(Stopped(stop))
    receipt = run.ledger.receipt(folder.path)
    try:
        if not folder.patch():
            folder.save_patch(b"")
        folder.save_receipt(receipt)
    except OSError as error:
        refusal = f"The receipt could not be written: {error.strerror}. Free some space, then resume the run."
        return receipt.model_copy(update={"stopped_because": "sandbox_error", "answer": None, "refusal": refusal})
    if job.on_green and run.hooks.stop_hook_broke:
        run.emit(Remark("--on-green is not run, since a stop hook failed and may have meant to say no."))
    # A run that stopped short may have been refused by a stop hook, or never have asked it.
    elif job.on_green and (
        stop.reason in FINISHED or not (stop.reason in ("interrupted", "gave_up") or (job.hooks and job.hooks.stop))
    ):
        with suppress(Cancelled):
            on_green(job.on_green, folder.path, run.ledger, run.emit, job.max_seconds, run.caller.deadline, run.mask)
    return receipt

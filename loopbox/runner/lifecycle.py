"""A run from its start to its receipt. Whatever goes wrong on the way becomes a named stop."""

import errno
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from loopbox.agent.messages import Reply, ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.prompts import ACCEPTED
from loopbox.agent.stops import FINISHED, INFRASTRUCTURE, Stop
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError, ModelError, SetupError
from loopbox.base.tree import remove_tree
from loopbox.record.events import Entry, Stopped
from loopbox.record.ledger import Ledger
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.settings.config import Options
from loopbox.settings.job import Job
from loopbox.workspaces.patch import Patch

from .allowance import NO_SPACE, Allowance, DiskFull
from .finish import FinishLine
from .hooks import on_green
from .iterations import work
from .models import model_for
from .run import Caller, Run, new_run, resumed_run
from .stage import Stage, discard_workspace
from .staging import open_stage

Work = Callable[[Stage, FinishLine], Stop]

_WRAP_UP = 600
"""Seconds to save the patch. No limit or interrupt cuts that short: it is what the user came for."""
_RESERVE = 256 * 1024
"""Bytes set aside at the start, so that a full disk still has room for the receipt."""


def run_job(job: Job, caller: Caller) -> Receipt:
    with new_run(job, caller) as run:
        return work_on(run)


def resume_run(folder: RunFolder, changes: Options, instruction: str | None, caller: Caller) -> Receipt:
    """Go on with a run after any stop. One that finished needs an instruction; without one it stays as it is."""
    ledger = folder.ledger()
    if ledger.started.kind not in ("run", "chat"):
        raise InputError("That run only ran checks, so it has nothing to resume. Start it again.")
    if ledger.stop and ledger.stop.reason in FINISHED and not instruction and folder.finished:
        caller.listen(Entry(time.time(), Remark("This run has finished. To go on with it, give an instruction.")))
        return folder.receipt()
    ran_out = bool(ledger.stop and ledger.stop.reason in ("max_turns", "max_iters") and "max_iters" not in changes)
    more_turns = "max_turns" not in changes and (ran_out or bool(instruction))
    finished = None if instruction else _finished(ledger)
    with resumed_run(folder, changes, caller) as run:
        if finished:
            return carry_out(run, lambda stage, finish: replace(finished, text=run.mask(finished.text)))
        return work_on(run, instruction, more_turns=more_turns)


def _finished(ledger: Ledger) -> Stop | None:
    """How the work ended, if only the wrap-up was cut short. The model has nothing more to be asked."""
    if ledger.stop and ledger.stop.reason in FINISHED:
        return ledger.stop
    last = ledger.transcript.messages[-1:]
    if last and isinstance(last[0], ToolResult) and last[0].text == ACCEPTED:
        reply = next(message for message in reversed(ledger.transcript.messages) if isinstance(message, Reply))
        done = next((call for call in reply.calls if (call.id, call.tool) == (last[0].call_id, "done")), None)
        return Stop("done", str(done.args.get("summary") or "")) if done else None
    return None


def work_on(run: Run, instruction: str | None = None, *, more_turns: bool = False) -> Receipt:
    with model_for(run) as get_model:
        return carry_out(run, lambda stage, finish: work(stage, finish, get_model, instruction, more_turns))


def carry_out(run: Run, work: Work) -> Receipt:
    """Set the stage, do `work`, then save and judge the patch, clean up, and write the receipt."""
    allowance, finish, reserve = Allowance(run), None, run.folder.path / "reserve"
    with ExitStack() as stack:
        try:
            for half_written in run.folder.path.glob(".writing-*"):
                half_written.unlink()
            reserve.write_bytes(bytes(_RESERVE))
            stack.enter_context(allowance.watching())
            stage = stack.enter_context(open_stage(run, allowance))
            finish = FinishLine(stage)
            stop = work(stage, finish)
        except (Exception, Cancelled) as error:
            if isinstance(error, InputError) and not run.transcript.total_turns and not run.stopper.interrupted:
                raise
            stop = named_stop(error, run, allowance)
        finally:
            reserve.unlink(missing_ok=True)
        if finish:
            stop = _wrap_up(stage, finish, stop)
    with suppress(OSError):
        remove_tree(run.folder.scratch)
    if run.folder.workspace.exists():
        kept = f"The patch could not be saved. Until a resume saves it, the work is kept in {run.folder.workspace}."
        stop = replace(stop, text=f"{stop.text} {kept}")
    if run.ledger.started.kind == "verify" and stop.reason not in FINISHED:  # It has no conversation to resume.
        stop = replace(stop, text=re.sub(r"(?i)(r)esume (it|the run)( to go on)?", r"\1un it again", stop.text))
    return _write_receipt(run, stop)


def named_stop(error: BaseException, run: Run, allowance: Allowance) -> Stop:
    # A Ctrl-C also reaches child processes such as git, whose failure then is only its echo.
    if run.caller.deadline.interrupted:
        return Stop("interrupted", "The run was interrupted. Resume it to go on.")
    error = allowance.breach or error
    match error:
        case Cancelled(cause="interrupted"):
            return Stop("interrupted", "The run was interrupted. Resume it to go on.")
        case Cancelled():
            return Stop(
                "max_seconds", f"The run used its {run.job.max_seconds:g} s. Resume it, or raise --max-seconds."
            )
        case ModelError():
            return Stop("model_error", run.mask(str(error)), error.lasting)
        case SetupError():
            return Stop("setup_failed", run.mask(str(error)))
        case _ if _for_want_of_space(error):
            return Stop("sandbox_error", NO_SPACE, lasting=True)
        case LoopboxError():
            return Stop("sandbox_error", run.mask(str(error)), isinstance(error, DiskFull))
    remedy = "Resume the run. If this comes again, it is a bug in loopbox: please report it."
    return Stop("sandbox_error", run.mask(f"{type(error).__name__}: {error}. {remedy}"))


def _for_want_of_space(error: BaseException | None) -> bool:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and _for_want_of_space(error.__cause__)


def _wrap_up(stage: Stage, finish: FinishLine, stop: Stop) -> Stop:
    run = stage.run
    try:
        patch = _saved_patch(stage, finish)
        checkable = stop.reason not in ("interrupted", "max_seconds") and not stage.deadline.over
        # An empty patch needs no box: the checks before the work have judged it.
        if (run.ledger.before and not patch.changes) or (checkable and patch.changes):
            finish.judge(patch, stage.deadline if patch.changes else Deadline(_WRAP_UP))
    except (Exception, Cancelled) as error:
        late = named_stop(error, run, stage.allowance)
        if stop.reason not in (*INFRASTRUCTURE, "interrupted") and (
            late.reason != "max_seconds" or stop.reason in FINISHED
        ):
            return late
    if stop.reason in FINISHED and run.inputs.checks and run.ledger.verdict == "unchecked":
        return named_stop(Cancelled("max_seconds"), run, stage.allowance)
    return stop


def _saved_patch(stage: Stage, finish: FinishLine) -> Patch:
    run, deadline = stage.run, Deadline(_WRAP_UP)
    patch = (
        finish.patch(deadline, leave_out_large=True) if run.folder.workspace.exists() else stage.saved_patch(deadline)
    )
    finish.save(patch)
    discard_workspace(run)
    return patch


def _write_receipt(run: Run, stop: Stop) -> Receipt:
    run.emit_last(Stopped(stop))
    receipt = run.ledger.receipt(run.folder.path)
    try:
        if not run.folder.patch():
            run.folder.save_patch(b"")
        run.folder.save_receipt(receipt)
    except OSError as error:
        refusal = f"The receipt could not be written: {error.strerror}. Free some space, then resume the run."
        return receipt.model_copy(update={"stopped_because": "sandbox_error", "answer": None, "refusal": refusal})
    # A run that stopped short may have been refused by a stop hook, or never have asked it.
    if stop.reason in FINISHED or not (stop.reason == "interrupted" or (run.job.hooks and run.job.hooks.stop)):
        with suppress(Cancelled):
            on_green(run)
    return receipt

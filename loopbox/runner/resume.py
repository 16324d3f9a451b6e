"""Going on with a run after any stop."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from loopbox.agent.messages import Reply, ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.errors import InputError
from loopbox.base.text import some
from loopbox.record.applied import remember
from loopbox.record.events import Entry
from loopbox.record.ledger import Ledger
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.settings.config import Options
from loopbox.settings.values import check_instruction
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source.credentials import lies_in_credentials

from .lifecycle import carry_out, work_on
from .provenance import is_own
from .run import Caller, Run, resumed_run
from .shell import BY_HAND


def resume_run(
    folder: RunFolder,
    changes: Options,
    instruction: str | None,
    caller: Caller,
    *,
    users: Options | None = None,
    trust: bool = False,
) -> Receipt:
    """A run that finished needs an instruction; without one it stays as it is. See `resumed_run` for the rest."""
    check_instruction(instruction or "")
    ledger = folder.ledger()
    require_resumable(ledger)
    if ledger.stop and ledger.stop.reason in FINISHED and not instruction and folder.finished:
        caller.listen(Entry(time.time(), Remark("This run has finished. To go on with it, give an instruction.")))
        if edited := folder.remark_on_edit():
            caller.listen(Entry(time.time(), Remark(edited)))
        return folder.receipt()
    ran_out = ledger.ran_out and "max_iters" not in changes
    more_turns = "max_turns" not in changes and (ran_out or bool(instruction))
    only_by_hand = ledger.only_by_hand and not instruction
    finished = BY_HAND if only_by_hand else None if instruction else _finished(ledger)
    with reopened(folder, ledger, changes, caller, users=users, trust=trust, needs_model=not only_by_hand) as run:
        if finished:
            return carry_out(run, lambda stage: replace(finished, text=run.mask(finished.text)))
        return work_on(run, instruction, more_turns=more_turns)


@contextmanager
def reopened(folder: RunFolder, ledger: Ledger, changes: Options, caller: Caller, **how: Any) -> Iterator[Run]:
    """Like `resumed_run`, but the old patch is remembered first, since the user may have applied it by other means."""
    may_be_applied = is_own(folder, ledger) and not (ledger.saved and ledger.saved.secret_spans)
    with resumed_run(folder, changes, caller, **how) as run:
        if may_be_applied:
            with suppress(OSError):
                remember(run.id, folder.patch())
        if exposed := _credentials_of_first_release(folder, ledger):
            remedy = "To keep untracked credentials out, start a new run."
            run.emit(Remark(f"Release 0.1 copied {some(exposed)} into this run, where the model can read it. {remedy}"))
        yield run


def require_resumable(ledger: Ledger) -> None:
    if ledger.started.kind not in ("run", "chat"):
        raise InputError(
            "That run only ran checks, so it has nothing to resume. Start it again, or work on its patch with "
            "`loopbox shell --keep`."
        )


def _credentials_of_first_release(folder: RunFolder, ledger: Ledger) -> list[str]:
    """That release sealed no run, and copied untracked files that are withheld today. They are told by name."""
    if ledger.started.seal or not (ledger.origin and ledger.origin.root):
        return []
    return [path for path in Baseline(folder.baseline).paths() if lies_in_credentials(path)]


def _finished(ledger: Ledger) -> Stop | None:
    """How the work ended, if only the ending was cut short. The model has nothing more to be asked."""
    if ledger.stop and ledger.stop.reason in FINISHED:
        return ledger.stop
    messages = ledger.transcript.messages
    if messages and isinstance(last := messages[-1], ToolResult) and last.kind == "accepted":
        reply = next(message for message in reversed(messages) if isinstance(message, Reply))
        done = next((call for call in reply.calls if (call.id, call.tool) == (last.call_id, "done")), None)
        return Stop("done", str(done.args.get("summary") or "")) if done else None
    return None

"""Going on with a run after any stop."""

import time
from dataclasses import replace

from loopbox.agent.messages import Reply, ToolResult
from loopbox.agent.model import Remark
from loopbox.agent.stops import FINISHED, Stop
from loopbox.base.errors import InputError
from loopbox.record.events import Entry
from loopbox.record.ledger import Ledger
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.settings.config import Options

from .lifecycle import carry_out, work_on
from .run import Caller, resumed_run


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
    ledger = folder.ledger()
    if ledger.started.kind not in ("run", "chat"):
        raise InputError("That run only ran checks, so it has nothing to resume. Start it again.")
    if ledger.stop and ledger.stop.reason in FINISHED and not instruction and folder.finished:
        caller.listen(Entry(time.time(), Remark("This run has finished. To go on with it, give an instruction.")))
        return folder.receipt()
    ran_out = bool(ledger.stop and ledger.stop.reason in ("max_turns", "max_iters") and "max_iters" not in changes)
    more_turns = "max_turns" not in changes and (ran_out or bool(instruction))
    finished = None if instruction else _finished(ledger)
    with resumed_run(folder, changes, caller, users=users, trust=trust) as run:
        if finished:
            return carry_out(run, lambda stage: replace(finished, text=run.mask(finished.text)))
        return work_on(run, instruction, more_turns=more_turns)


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

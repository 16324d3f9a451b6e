"""The one rule for which patches are handed over only with --force."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loopbox.agent.stops import FINISHED
from loopbox.base.errors import LoopboxError
from loopbox.base.text import one_line
from loopbox.record.ledger import KILLED, Ledger
from loopbox.record.store import was_edited


@dataclass(frozen=True)
class Hold:
    kind: Literal["edited", "secret", "failed", "unchecked", "stopped_short"]
    why: str


class HeldBack(LoopboxError):
    exit_status = 1

    def __init__(self, holds: Sequence[Hold], remedy: str = "Read its diff; to apply it anyway, add --force.") -> None:
        super().__init__(" ".join([*(hold.why for hold in holds), remedy]))
        self.holds = tuple(holds)


def holds_on(ledger: Ledger, patch: bytes, *, in_batch: bool = False) -> list[Hold]:
    """In a batch nobody has seen how each job ended, so one that stopped short is held back even if it passed."""
    holds, stop = [], ledger.stop or KILLED
    if was_edited(ledger, patch):
        holds.append(Hold("edited", "patch.diff is not the patch that the run saved, so no check has seen it."))
    if ledger.saved and any(note.kind == "secret" for note in ledger.saved.review):
        holds.append(Hold("secret", "The patch holds the value of a --secret."))
    if ledger.after and ledger.verdict == "failed":
        failing = one_line(", ".join(ledger.after.residual_failing), 200)
        holds.append(Hold("failed", f"The run's verdict is failed ({failing})."))
    guarded = ledger.started.inputs.checks or (ledger.started.job.get("protect") and not ledger.after)
    if patch and guarded and ledger.verdict == "unchecked":
        holds.append(Hold("unchecked", f"The run ended ({stop.reason}) before its patch was checked."))
    if in_batch and stop.reason not in FINISHED:
        holds.append(Hold("stopped_short", f"The job stopped short ({stop.reason}), so its patch may be half done."))
    return holds

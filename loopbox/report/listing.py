"""The user's runs, the latest first."""

from collections.abc import Callable
from dataclasses import dataclass

from loopbox.base.errors import InputError
from loopbox.record.receipt import Receipt
from loopbox.record.store import all_runs

from .history import RunState, shown_receipt, state_of
from .outcomes import RunOutcome, outcome


@dataclass(frozen=True)
class ListedRun:
    receipt: Receipt
    state: RunState

    @property
    def outcome(self) -> RunOutcome:
        return outcome(self.receipt)


def latest_runs(most: int | None, warn: Callable[[str], None]) -> tuple[list[ListedRun], int]:
    """The runs, and how many older ones there are. A damaged run must not hide the others."""
    folders, listed = all_runs(), []
    for folder in folders[:most]:
        try:
            state = state_of(folder)
            listed.append(ListedRun(shown_receipt(folder), state))
        except InputError as error:
            warn(str(error))
    return listed, len(folders) - len(folders[:most])

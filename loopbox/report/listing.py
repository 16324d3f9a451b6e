"""Runs as a list shows them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from loopbox.base.errors import InputError
from loopbox.record.applied import AppliedState, applied_state
from loopbox.record.published import PublishedState, published_state
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder

from .history import RunState, shown_receipt, state_of
from .outcomes import RunOutcome, outcome


@dataclass(frozen=True)
class ListedRun:
    receipt: Receipt
    state: RunState
    applied: AppliedState
    published: PublishedState | None

    @property
    def outcome(self) -> RunOutcome:
        return outcome(self.receipt)


def listed_runs(folders: Iterable[RunFolder], warn: Callable[[str], None]) -> list[ListedRun]:
    """A damaged run must not hide the others."""
    listed = []
    for folder in folders:
        try:
            state, receipt, patch = state_of(folder), shown_receipt(folder), folder.patch()
            applied, published = applied_state(receipt.id, patch), published_state(folder.path, patch)
            listed.append(ListedRun(receipt, state, applied, published))
        except InputError as error:
            warn(str(error))
    return listed

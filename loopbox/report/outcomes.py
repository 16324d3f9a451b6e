"""The one word that a report has for how a run came out."""

from typing import Literal, get_args

from loopbox.record.receipt import Receipt

RunOutcome = Literal["passed", "unfinished", "failed", "unchanged", "unchecked"]
OUTCOMES: tuple[RunOutcome, ...] = get_args(RunOutcome)


def outcome(receipt: Receipt) -> RunOutcome:
    """The verdict. But a run that stopped short is `unfinished`, even if the checks pass on what it left."""
    return "unfinished" if receipt.verdict == "passed" and not receipt.succeeded else receipt.verdict

"""Which test ids and notes may be shown to somebody who must not learn the hidden tests."""

from collections.abc import Iterator

from loopbox.checks.notes import Review
from loopbox.checks.results import ANY_MODULE, file_of

from .history import History


def shareable_ids(history: History) -> set[str]:
    """Only what a visible check is known to have run."""
    return set(_ids(history, hidden=False))


def shareable_notes(history: History) -> list[Review]:
    """All but the checks' notes on a file that holds hidden tests, since those may name the tests."""
    hidden = set(_ids(history, hidden=True))
    files = {file_of(name) for name in hidden - shareable_ids(history)} if hidden else set()
    of_checks = set(history.ledger.after.notes if history.ledger.after else ())
    # A test's old and new source are the baseline's and the patch's, which hold no hidden test.
    return [
        note
        for note in history.receipt.review
        if note.old or note.new or not (note.path in files and note in of_checks)
    ]


def _ids(history: History, *, hidden: bool) -> Iterator[str]:
    judgements = filter(None, (history.ledger.before, history.ledger.after))
    for result in (result for judgement in judgements for result in judgement.results):
        if result.tests and result.hidden == hidden:
            yield from (module.removeprefix(ANY_MODULE) for module in result.tests.uncollected)
            for function, cases in result.tests.functions.items():
                yield from (function + rest for rest in ("", *cases.by_id, *cases.numbered))

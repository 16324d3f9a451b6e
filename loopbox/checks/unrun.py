"""The changed lines that no check ran. Pure. Where that cannot be known, nothing is claimed."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from loopbox.base.text import count, encodable

from .changed_files import ChangedFile
from .filetypes import language_of
from .notes import Review
from .results import CheckResult, Mask

_MOST_NOTES = 200


def unrun_lines(
    code: Sequence[ChangedFile], results: Sequence[CheckResult], mask: Mask
) -> tuple[int | None, tuple[Review, ...]]:
    """How many there are, and a note for each stretch of them. A statement counts as one line."""
    code = [file for file in code if language_of(file.path)]
    watched = [result.ran for result in results if result.ran is not None]
    if not (code and watched):
        return None, ()
    total, complete, notes = 0, True, list[Review]()
    for file in code:
        seen = [ran.get(file.path, ()) for ran in watched]
        ran = {line for lines in seen for line in lines or ()}
        unrun = {key for key, (_, span) in file.statements.items() if ran.isdisjoint(span)}
        if file.unreadable or (unrun and None in seen):
            complete = False
        else:
            total += len(unrun)
            notes += _notes(file, unrun, encodable(mask(file.path)))
    return total if complete else None, tuple(islice(notes, _MOST_NOTES))


def _notes(file: ChangedFile, unrun: set[int], path: str) -> Iterator[Review]:
    for is_unrun, keys in groupby(file.statements, unrun.__contains__):
        if is_unrun:
            lines = [file.statements[key][0] for key in keys]
            last = f", up to line {lines[-1]}" if len(lines) > 1 else ""
            why = f"no check ran {count(len(lines), 'changed line')}{last}"
            yield Review(path=path, line=lines[0], kind="unrun", why=why)

"""`--audit`: undo each hunk of a passing patch in turn, and name those that no check misses."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from loopbox.base.deadline import Cancelled
from loopbox.base.errors import SandboxError
from loopbox.base.text import count, encodable
from loopbox.images.ecosystems.base import words

from .changed_files import ChangedFile, hunks
from .filetypes import language_of
from .globs import Globs
from .notes import Review
from .results import Cases, CheckResult, Mask

MOST_HUNKS = 30
_MOST_NOTES = 200
_DOCS = Globs(
    words(
        """*.md *.rst *.adoc /doc/ /docs/ README README.* CHANGELOG CHANGES NEWS AUTHORS LICENSE COPYING CHANGELOG.txt
        CHANGES.txt NEWS.txt AUTHORS.txt LICENSE.txt"""
    )
)
_COMMENTS = (
    (Globs(words("*.py *.sh *.bash *.rb *.pl *.yaml *.yml *.toml *.cfg *.ini *.mk Makefile Dockerfile")), (b"#",)),
    (Globs(["*.sql", "*.lua", "*.hs"]), (b"--",)),
)
_C_COMMENTS = (b"//", b"/*", b"* ", b"*/")


class Undoing(NamedTuple):
    path: str
    line: int | None
    """In the patched file. None if the hunk deletes the file."""
    content: bytes | None
    """The file without the hunk. None if the hunk is the whole change."""


def undoings(code: Sequence[ChangedFile]) -> list[Undoing]:
    """The files take turns, so that one file cannot use up the limit."""
    by_file = [list(_of_file(file)) for file in code if file.path not in _DOCS]
    return [undoing for turn in zip_longest(*by_file) for undoing in turn if undoing]


def _of_file(file: ChangedFile) -> Iterator[Undoing]:
    old, new = file.old or b"", file.new or b""
    if file.old is None or file.new is None or file.cut or b"\0" in old + new:
        if not (old or new) or file.cut or not _only_words(file.path, old, new, (old + new).splitlines()):
            yield Undoing(file.path, None if file.new is None else 1, None)
        return
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for number, hunk in enumerate(hunks(old, new)):
        removed, added = before[hunk.old.start : hunk.old.stop], after[hunk.new.start : hunk.new.stop]
        if number >= 10 * MOST_HUNKS:  # It will not be tried, so it is only counted.
            yield Undoing(file.path, hunk.new.start + 1, None)
            continue
        undone = b"".join([*after[: hunk.new.start], *removed, *after[hunk.new.stop :]])
        if not _only_words(file.path, undone, new, [*removed, *added]):
            yield Undoing(file.path, max(1, min(hunk.new.start + 1, len(after))), undone)


def _only_words(path: str, old: bytes, new: bytes, lines: Sequence[bytes]) -> bool:
    """Whether two versions, which differ in `lines`, differ only in comments, docs and layout."""
    if (language := language_of(path)) and language.statements(new) is not None:
        return language.same_code(old, new)
    marks = next((marks for files, marks in _COMMENTS if path in files), _C_COMMENTS)
    return all(line.strip() in (b"", b"*") or (line.lstrip().startswith(marks) and line[:2] != b"#!") for line in lines)


def audit(
    todo: Sequence[Undoing], kept: Sequence[CheckResult], run: Callable[[Undoing], Sequence[CheckResult]], mask: Mask
) -> tuple[Review, ...]:
    """`kept` are the results on the whole patch. Running out of time ends the audit, and not the run."""
    notes, tried, reason = [], 0, f"it tries at most {MOST_HUNKS}"
    try:
        for undoing in todo[:MOST_HUNKS]:
            if not any(map(_misses, kept, run(undoing))):
                why = "the checks still pass with this " + ("hunk undone" if undoing.line else "file put back")
                notes.append(Review(path=encodable(mask(undoing.path)), line=undoing.line, kind="unneeded", why=why))
            tried += 1
    except Cancelled as cancelled:
        if cancelled.cause == "interrupted":
            raise
        reason = "the run's time was up. Raise --max-seconds"
    except SandboxError as error:
        reason = encodable(mask(str(error)))
    left: dict[str, list[int | None]] = {}
    for undoing in todo[tried:]:
        left.setdefault(undoing.path, []).append(undoing.line)
    for path, lines in list(left.items())[:_MOST_NOTES]:
        why = f"--audit did not try {count(len(lines), 'hunk')} from here on: {reason}"
        notes.append(Review(path=encodable(mask(path)), line=lines[0], kind="unaudited", why=why))
    return tuple(sorted(notes, key=lambda note: (note.path, note.line or 0)))


def _misses(kept: CheckResult, now: CheckResult) -> bool:
    """Held against the whole patch's results, and not against success, since old failures may be accepted."""
    if now.exit_code != kept.exit_code or set(now.causes) - {"exit_code"}:
        return True
    functions = now.tests.functions if now.tests else {}
    passing = kept.tests.functions.items() if kept.tests else ()
    return any(functions.get(name, Cases()).passed < cases.passed for name, cases in passing)

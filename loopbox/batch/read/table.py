"""Jobs in a table, as spreadsheets and people save one: any usual separator, a title, comments, blank rows."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from loopbox.settings.documents import unknown_key
from loopbox.settings.job import SETTINGS, Settings, having
from loopbox.settings.traits import Trait

from . import swebench

KEYS = frozenset({"id", "patch", "from", *SETTINGS})
_SEPARATORS = ",;\t|"
_FIRST_LINES = 200
_SINGULAR = {"checks": "check", "allow_hosts": "allow_host", "repos": "repo", "repository": "repo", "job": "id"}
_NUMBERS = ("N", "S", "TOKENS", "USD")
"""What the help calls the value of a setting that is a number."""


def _taking(*kinds: type) -> frozenset[str]:
    """The settings whose value may be of one of these types."""

    def types(annotation: Any) -> tuple[Any, ...]:
        return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)

    return frozenset(
        name
        for name, field in Settings.model_fields.items()
        if any((get_origin(kind) or kind) in kinds for kind in types(field.annotation))
    )


_STRUCTURED = _taking(tuple, dict) | {*having(Trait.NO_FLAG)}
_REPEATABLE = _STRUCTURED - {*having(Trait.NO_FLAG | Trait.PATH)}
_FRACTIONAL = _taking(float)


class BadLine(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(frozen=True)
class Header:
    place: int
    separator: str
    columns: tuple[str, ...]


def key_of(title: str) -> str:
    name = re.sub(r"[\s_-]+", "_", title.strip().lower()).strip("_")
    return _SINGULAR.get(name, name)


def is_note(key: str) -> bool:
    """A column or key of the user's own, which is passed over."""
    return key.startswith("x_")


def find_header(lines: list[str]) -> Header | None:
    """The first line that names two keys; failing that, the first that names one. A title names fewer."""
    found: list[tuple[int, Header]] = []
    for place, line in enumerate(lines[:_FIRST_LINES]):
        for separator in "" if line.lstrip().startswith("#") else _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            columns = tuple(map(key_of, cells))
            known = sum(column in KEYS or column in (swebench.ID_KEY, "problem_statement") for column in columns)
            found.append((min(known, 2), Header(place, separator, columns)))
    known, header = max(found, key=lambda pair: pair[0], default=(0, None))
    return header if known else None


def read_table(lines: list[str], header: Header, passed_over: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with the line on which it starts. Empty cells are left out, so that defaults hold.

    `passed_over` gets the lines of comments that could be jobs too.
    """
    _check_header(header)
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    try:
        records = list(_records(lines, header))
    except BadLine:
        # Columns that were lined up by hand have spaces after their closing quotes.
        padding = re.compile(rf'(?<=") +(?={re.escape(header.separator)}|$)')
        records = list(_records([padding.sub("", line) for line in lines], header))
    for line, cells in records:
        if not cells:
            if _could_be_a_job(lines[line - 1], header):
                passed_over.append(line)
        elif _is_quoted_comment(cells, header):
            continue
        elif key_of(cells[0][:40]) != header.columns[0] or tuple(map(key_of, cells)) != header.columns:
            yield line, _row(line, cells, header)  # Not the second header of two files joined end to end.


def _comment_pattern(header: Header) -> re.Pattern[str]:
    """An id or a task may start with the number of a ticket, such as #12. A path does not."""
    sign = "#" if header.columns[0] in having(Trait.PATH) else r"#(?!\d)"
    return re.compile(rf"\s*({sign}|```\s*$)")  # A table that was pasted from a chat ends with a fence.


def _could_be_a_job(comment: str, header: Header) -> bool:
    """A task may start with any # at all, as in: #include is not found."""
    cells = next(csv.reader([comment.strip()], delimiter=header.separator))
    return header.columns[0] == "task" and len(cells) == len(header.columns) and all(cells[:2])


def _is_quoted_comment(cells: list[str], header: Header) -> bool:
    """A spreadsheet puts quotes around a comment that holds the separator, and empty cells after it."""
    if not cells[0].startswith("#") or any(cells[1:]):
        return False
    return header.columns[0] != "task" or (len(cells) > 1 and bool(re.fullmatch(r"#(?!\d).*", cells[0])))


def _check_header(header: Header) -> None:
    for column in () if swebench.ID_KEY in header.columns else filter(None, header.columns):
        if column not in KEYS and not is_note(column):
            raise BadLine(header.place + 1, f"{unknown_key(column, KEYS)} Name a column of your own x-{column[:30]}.")
        if column not in _REPEATABLE and header.columns.count(column) > 1:
            raise BadLine(header.place + 1, f"there are two columns `{column}`. Keep one.")


def _records(lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """A comment is a record without cells."""
    start, comment, comments = 0, _comment_pattern(header), list[int]()

    def uncommented() -> Iterator[str]:
        nonlocal start
        for place in range(header.place + 1, len(lines)):
            if start or not comment.match(lines[place]):
                start = start or place + 1
                yield lines[place] + "\n"
            else:
                comments.append(place + 1)

    try:
        for record in csv.reader(uncommented(), delimiter=header.separator, skipinitialspace=True, strict=True):
            if any(cells := [cell.strip() for cell in record]):
                yield start, cells
            start = 0
    except csv.Error:
        remedy = 'Put the whole cell in quotes, and write each quote inside it as "".'
        raise BadLine(start, f"a quoted cell does not end where it should. {remedy}") from None
    yield from ((line, []) for line in comments)


def _row(line: int, cells: list[str], header: Header) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for place, cell in enumerate(cells):
        if not cell:
            continue
        if not (column := header.columns[place] if place < len(header.columns) else ""):
            remedy = f"Put a cell that holds {header.separator!r} in quotes."
            raise BadLine(line, f"cell {place + 1} is under no heading. {remedy}")
        if SETTINGS.get(column) and SETTINGS[column].metavar in _NUMBERS and re.fullmatch(r"[1-9]\d?\d?[.,]000", cell):
            raise BadLine(line, f"`{column}`: {cell} may mean thousands. Write the number without a separator.")
        value = _value(column, cell, header.separator)
        if column in row and not (isinstance(value, list) and isinstance(row[column], list)):
            raise BadLine(line, f"give `{column}` as NAME=VALUE in each of its columns.")
        row[column] = row[column] + value if column in row else value
    return row


def _value(column: str, cell: str, separator: str) -> Any:
    if column in _STRUCTURED and cell[0] in "[{":
        with suppress(ValueError, RecursionError):  # Then it is shell code, such as [ -f x ].
            return json.loads(cell)
    if column in _REPEATABLE:
        return [item for line in cell.split("\n") if (item := line.strip())]
    return cell.replace(",", ".") if column in _FRACTIONAL and separator != "," else cell

"""From a batch file in any of its formats to rows, each of which knows where it stands. No value is judged here."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.settings import documents

from .table import BadLine, find_header, read_table

MAX_JOBS = 100_000
_WHAT = "batch file"
_CONTENT = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_DOCUMENT = re.compile(r"""---|-\s|\[|["']?(defaults|jobs|x-[\w-]*)["']?\s*(:(\s|$)|(\.[^=]*)?=)""")
_PAIRS = json.JSONDecoder(object_pairs_hook=list)
_TOML_JOB = re.compile(r"[ \t]*\[\[\s*jobs\s*\]\]")


class Row(NamedTuple):
    line: int | None
    given: Any


class Rows(NamedTuple):
    defaults: Mapping[str, Any]
    jobs: list[Row]
    defaults_line: int | None = None
    passed_over: Sequence[int] = ()
    """The lines of comments that could be jobs too."""


class _TooMany(InputError):
    """More jobs than the limit."""


def read_rows(path: Path) -> Rows:
    text = documents.read_text(path, _WHAT)
    # Millions of jobs would take gigabytes to read, and the start of the file is enough to refuse them.
    for size in (documents.MB, 4 * documents.MB, 16 * documents.MB):
        if len(text) > 2 * size and text.count("\n", 0, size) > MAX_JOBS:
            try:
                _rows(text[: text.rfind("\n", 0, size)], path)
            except InputError as error:  # Any other fault may be the cut's.
                if isinstance(error, _TooMany):
                    raise
    return _rows(text, path)


def _rows(text: str, path: Path) -> Rows:
    suffix = path.suffix.lower()
    first = match[1] if (match := _CONTENT.search(text)) else ""
    # A plain list may open with a folder of any name, such as [old] or {{template}}.
    is_data = bool(_DOCUMENT.match(first) or first[:1] == "{") and not os.path.isdir(path.parent / _listed_repo(first))
    try:
        if suffix in (".csv", ".tsv"):
            return _table_or_list(text, path, is_table=True)
        if (suffix in (".jsonl", ".ndjson") and not first.startswith("[")) or (is_data and _is_json_lines(text, first)):
            return Rows({}, limited(_json_lines(text)))
        if suffix in (".yaml", ".yml", ".toml", ".json", ".jsonl", ".ndjson") or is_data:
            return _document(text, path)
        return _table_or_list(text, path, is_table=False)
    except BadLine as error:
        raise InputError(f"{path}, line {error.line}: {error}") from None


def limited(rows: Iterable[Row]) -> list[Row]:
    value = os.environ.get("LOOPBOX_MAX_JOBS", "").strip() or str(MAX_JOBS)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", value):
        raise InputError(f"LOOPBOX_MAX_JOBS should be a whole number above 0, but is {one_line(value)!r}.")
    taken = list(islice(rows, int(value) + 1))
    if len(taken) > int(value):
        raise _TooMany(f"The batch has more than {int(value):,} jobs. Split it, or raise LOOPBOX_MAX_JOBS.")
    return taken


def _is_json_lines(text: str, first: str) -> bool:
    whole = first.startswith("{") and first.rstrip().endswith("}")
    return whole and (not re.search(r'"(jobs|defaults)"\s*:', first) or text.strip() != first.strip())


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip().lstrip("\ufeff")) and not line.startswith(("#", "//")):
            try:
                yield Row(number, _flat_object(line) or documents.parse(line, "line.json", "line"))
            except documents.DocumentError as error:
                raise BadLine(number, f"this {error.problem}") from None


def _flat_object(line: str) -> Any:
    """The usual line, read quickly. None leaves a deep or faulty one to `documents`, which says what is wrong."""
    if line.count("{") != 1 or line.count("[") > 10:
        return None
    try:
        pairs = _PAIRS.decode(line)
    except ValueError:
        return None
    return found if line[0] == "{" and len(found := dict(pairs)) == len(pairs) else None


def _table_or_list(text: str, path: Path, *, is_table: bool) -> Rows:
    lines = text.split("\n")
    header = find_header(lines)
    # In a plain list, a line such as `build` or `repo` is a folder's name.
    if header and not is_table and len(header.columns) == 1:
        is_heading = header.columns == ("repo",) and not (path.parent / lines[header.place].strip()).is_dir()
        header = header if is_heading and not _CONTENT.search("\n".join(lines[: header.place])) else None
    if not header:
        return Rows({}, limited(_plain_list(lines, is_table=is_table)))
    passed_over = list[int]()
    return Rows({}, limited(Row(*row) for row in read_table(lines, header, passed_over)), passed_over=passed_over)


def _plain_list(lines: list[str], *, is_table: bool) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        repo = _listed_repo(line)
        if is_table and re.search(r"[,;\t]", repo) and not line.lstrip().startswith('"' + repo + '"'):
            raise BadLine(number, "the table needs a first row that names its columns, such as: id,repo,task")
        if repo:
            yield Row(number, repo)


def _listed_repo(line: str) -> str:
    repo = re.sub(r"(^|\s)#.*", "", line).strip().strip("\ufeff,;\t")
    return re.sub(r"""^(["'])([^"]*)\1$""", r"\2", repo)


def _document(text: str, path: Path) -> Rows:
    data = documents.parse(text, path, _WHAT)
    if not isinstance(data, dict):
        data = {"jobs": data}
    # Keys that start with `x-` are a place for YAML anchors.
    if unknown := [key for key in data if key not in ("defaults", "jobs") and not key.startswith("x-")]:
        problem = documents.unknown_key(unknown[0], ["defaults", "jobs"])
        raise BadLine(_line_of_key(text, unknown[0]) or 1, f"{problem} Settings for all jobs go under `defaults`.")
    defaults, jobs = data.get("defaults") or {}, data.get("jobs") or []
    if not isinstance(defaults, dict):
        raise BadLine(_line_of_key(text, "defaults") or 1, "`defaults` should map settings to values.")
    if not isinstance(jobs, list):
        raise BadLine(_line_of_key(text, "jobs") or 1, "`jobs` should be a list, with a repository or a job an item.")
    lines: list[int | None] = [documents.line_of(jobs, place) for place in range(len(jobs))]
    if not any(lines):
        tables = [number for number, line in enumerate(text.split("\n"), 1) if _TOML_JOB.match(line)]
        lines = list(tables) if len(tables) == len(jobs) else lines
    return Rows(defaults, limited(map(Row, lines, jobs)), _line_of_key(text, "defaults"))


def _line_of_key(text: str, key: str) -> int | None:
    found = re.search(rf"""^[ \t\["']*{re.escape(key)}\b""", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None

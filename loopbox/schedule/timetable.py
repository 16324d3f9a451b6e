"""The schedule file: named jobs and their times. Every fault in it is reported at once, each with its line."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.settings import documents
from loopbox.settings.config import Options, layered, make_job, normalised, overlaid
from loopbox.settings.job import SETTINGS, Job

from .cron import parse_time

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
_OWN_KEYS = ("name", "cron", "paused", "config", "env_file")
_TOP_KEYS = ("jobs", "defaults", "env_file")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_MOST_JOBS = 1000
_MOST_FAULTS = 20


@dataclass(frozen=True)
class Scheduled:
    name: str
    cron: str
    paused: bool
    file: Path
    options: Options
    config: Path | None = None
    env_file: Path | None = None

    def job(self) -> Job:
        """The file's settings count as flags. The repository is the file's own folder unless one is named."""
        return make_job({"repo": str(self.file.parent), **layered(self.options, self.config)})


def read_timetable(file: Path, check: Callable[[Scheduled], object] = lambda job: None) -> list[Scheduled]:
    """What `check` raises about a job is reported like any other fault. `file` is absolute."""
    text = documents.read_text(file, "schedule file")
    data, lines = documents.parse(text, file, "schedule file"), _LineFinder(text)
    top = {"jobs": data} if isinstance(data, list) else data
    if isinstance(top, dict) and (key := next((key for key in top if _plain(key) not in _TOP_KEYS), None)) is not None:
        raise InputError(f"{file}, line {lines.of_key(key)}: {documents.unknown_key(key, _TOP_KEYS)}")
    top = {_plain(key): value for key, value in top.items()} if isinstance(top, dict) else {}
    if not isinstance(top.get("jobs"), list | dict):
        raise InputError(f"{file} has no `jobs`. List them, each with a name, a cron and a task; `jobs: []` is none.")
    if len(top["jobs"]) > _MOST_JOBS:
        raise InputError(f"{file} has more than {_MOST_JOBS:,} jobs. Schedule one `loopbox batch` instead.")
    try:
        defaults = overlaid(_settings({"env_file": top.get("env_file")}, file), _settings(top.get("defaults"), file))
    except InputError as error:
        raise InputError(f"{file}, line {lines.of_fault(error, lines.of_key('defaults'))}: {error}") from None

    jobs, names, faults = [], set[str](), []
    for line, name, fields in _entries(top["jobs"], lines):
        try:
            job = _scheduled(name, overlaid(defaults, _settings(fields, file)), file, names)
            check(job)
            jobs.append(job)
        except InputError as error:
            which = f", job {one_line(str(name), 64)}" if name else ""
            faults.append(f"{file}, line {lines.of_fault(error, line)}{which}: {error}")
    if faults:
        more = [f"and {len(faults) - _MOST_FAULTS} more."] if faults[_MOST_FAULTS:] else []
        raise InputError("\n".join([*faults[:_MOST_FAULTS], *more]))
    return jobs


def _plain(key: str) -> str:
    return key.strip().replace("-", "_")


def _entries(jobs: list[Any] | dict[str, Any], lines: "_LineFinder") -> Iterator[tuple[int, object, object]]:
    """The line, name and fields of each job, from a list or from a mapping by name."""
    line = lines.of_key("jobs") - 1
    if isinstance(jobs, dict):
        for key, fields in jobs.items():
            line = lines.of_key(key, line + 1)
            yield line, key, fields
        return
    for place, fields in enumerate(jobs):
        name = fields.get("name") if isinstance(fields, dict) else None
        line = documents.line_of(jobs, place) or lines.of_item(name, line + 1)
        yield line, name, fields


def _settings(fields: object, file: Path) -> Options:
    if not isinstance(fields, dict | None):
        raise InputError("This should map settings to values, such as `task: Fix the failing tests`.")
    given = fields or {}
    own = {_plain(key): value for key, value in given.items() if _plain(key) in _OWN_KEYS and value is not None}
    options: Options = {}
    for key, value in given.items():
        if _plain(key) in _OWN_KEYS:
            continue
        if _plain(key) not in SETTINGS and _plain(key).removesuffix("s") not in SETTINGS:
            raise InputError(documents.unknown_key(key, [*SETTINGS, *_OWN_KEYS]), setting=key)
        options[key] = value
    options = normalised(options, file.parent)
    for key in own.keys() & {"config", "env_file"}:
        if not isinstance(own[key], str):
            raise InputError(f"`{key}` should be the path of a file.", setting=key)
        own[key] = file.parent / Path(own[key]).expanduser()
    return {**options, **own}


def _scheduled(name: object, given: Options, file: Path, taken: set[str]) -> Scheduled:
    if name is None:
        raise InputError("The job has no name. Give it one, such as `name: nightly`.")
    if not isinstance(name, str | int) or not re.fullmatch(NAME, str(name)):
        allowed = "up to 64 ASCII letters, digits, dots, hyphens and underscores"
        raise InputError(f"`name` may hold {allowed}.", setting="name")
    if str(name).lower() in taken:
        raise InputError("`name`: an earlier job has this name. Rename one.", setting="name")
    taken.add(str(name).lower())
    if "cron" not in given:
        raise InputError('The job has no time. Give it one, such as `cron: "0 3 * * *"`.')
    paused = _TRUTH.get(str(given.get("paused", False)).lower())
    if paused is None:
        raise InputError("`paused` should be true or false.", setting="paused")
    options = {key: value for key, value in given.items() if key not in _OWN_KEYS}
    cron = parse_time(given["cron"])
    return Scheduled(str(name), cron, paused, file, options, given.get("config"), given.get("env_file"))


class _LineFinder:
    """Only lists in YAML know their lines, so the rest is looked up in the text."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")

    def of_key(self, key: str, start: int = 1) -> int:
        return self._find(self._key(key), start) or start

    def of_item(self, name: object, start: int) -> int:
        table = self._find(r"""^\s*\[\[\s*["']?jobs["']?\s*\]\]""", start)
        named = self._find(rf"""name["']?\s*[:=]\s*["']?{re.escape(str(name))}["']?\s*([,}}#]|$)""", start)
        return table or named or start

    def of_fault(self, error: InputError, start: int) -> int:
        """The line of the key that is at fault, if the block at `start` has it."""
        found = error.setting and self._find(self._key(error.setting), start)
        if not found:
            return start
        indent = _indent(self._lines[start - 1])
        for line in self._lines[start:found]:
            nested = _indent(line) > indent or re.match(r"""\s*(#|$|[\w"'-]+\s*=|")""", line)
            if not nested:
                return start
        return found

    def _key(self, key: str) -> str:
        word = re.sub(r"\\-|_", "[-_]", re.escape(key))
        return rf"""(^[\s-]*|[{{,\[]\s*|^\s*\[jobs\.)["']?{word}["']?\s*[:=\]]"""

    def _find(self, pattern: str, start: int) -> int | None:
        search = re.compile(pattern).search
        return next((n for n in range(start, len(self._lines) + 1) if search(self._lines[n - 1][:1000])), None)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

"""A batch file may be anyone's. This finds what it needs the user's consent for, and what the user should hear of it.

The rule itself is in `settings/trust.py`.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from loopbox.agent.models.endpoint import same_server
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import count, one_line
from loopbox.checks.spec import load_checks
from loopbox.settings.config import Options
from loopbox.settings.trust import Reach, came_with, reaches, require_consent

from .read.jobs import JobList, ListedJob, Problems, position

_MOST_NOTICES = 20


@dataclass
class _AskedBy:
    """The jobs that ask for one thing."""

    first: ListedJob
    jobs: int = 0

    def __str__(self) -> str:
        first = position(self.first.number, self.first.line)
        return first if self.jobs == 1 else f"{first} and {count(self.jobs - 1, 'more job')}"


def review_file(jobs: JobList, deadline: Deadline, *, trust: bool) -> list[str]:
    """Raise InputError unless the user has consented to all that needs it. Returns what the user should hear."""
    problems, wanted, notices = Problems(jobs.name), dict[str, _AskedBy](), dict[str, _AskedBy]()
    hidden_files = cache(partial(_hidden_files_outside, folder=jobs.folder))
    judged: dict[str, tuple[list[str], list[str]]] = {}

    def needing_consent(given: Options) -> list[str]:
        found = reaches(given, jobs.users, jobs.folder)
        checks_file = given.get("checks_file")
        if (
            checks_file
            and Path(checks_file) != Path(jobs.users.get("checks_file", ""))
            and came_with(checks_file, jobs.folder)
        ):
            found += hidden_files(Path(checks_file))
        return list(map(str, found))

    for listed in jobs.listed if jobs.file else ():
        deadline.check()
        given = {name: value for name, value in jobs.from_file(listed).items() if name not in ("task", "repo")}
        try:
            if (key := repr(given)) not in judged:
                judged[key] = [] if trust else needing_consent(given), list(_overrides(given, jobs))
        except InputError as error:
            problems.add(listed.number, listed.line, error)
            continue
        if (patch := listed.proposal and listed.proposal.patch) and not (trust or came_with(patch, jobs.folder)):
            wanted.setdefault(str(Reach("patch", str(patch))), _AskedBy(listed)).jobs += 1
        for texts, asked in zip(judged[key], (wanted, notices), strict=True):
            for text in texts:
                asked.setdefault(text, _AskedBy(listed)).jobs += 1
    problems.raise_any()
    remedy = "If you trust the file with that, add --trust (in Python, trust=True)."
    require_consent(jobs.name, (f"{text}  ({where})" for text, where in wanted.items()), remedy)
    lines = [f"{jobs.name}, {where}: {text}" for text, where in notices.items()]
    if len(lines) > _MOST_NOTICES:
        lines[_MOST_NOTICES:] = [f"{jobs.name}: {len(lines) - _MOST_NOTICES:,} more differences from your settings."]
    return lines


def _overrides(given: Options, jobs: JobList) -> Iterator[str]:
    """Where the file's word does not hold, and where it replaces the user's choice of model."""
    yield from _other_model(given, jobs.users)
    allowed = jobs.allowed(given)
    for name, value in given.items():
        if name not in allowed:
            yield f"`{name}` is passed over, since a file may neither replace yours nor measure your cap on cost."
        elif allowed[name] != value:
            yield f"`{name}` is {_shown(allowed[name])}, since a file only tightens your caps and guards."


def _other_model(given: Options, users: Mapping[str, Any]) -> Iterator[str]:
    model, own = given.get("model"), users.get("model")
    if not model or model == own:
        return
    if not users.get("base_url") and not same_server(own, None, str(model)):
        yield f"the model is {one_line(str(model))}, so the source goes to another provider than yours."
    elif own or users.get("base_url"):
        yield f"the model is {one_line(str(model))}, in place of your own choice."


def _shown(value: object) -> str:
    return one_line(", ".join(value) if isinstance(value, tuple) else str(value), 200)


def _hidden_files_outside(checks_file: Path, folder: Path) -> list[Reach]:
    """Hidden files are copied with every link followed, so a link at any depth counts."""
    waiting = [file.source for check in load_checks((), checks_file) for file in check.files]
    seen, outside = set[str](), []
    while waiting:
        path = waiting.pop()
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        if not came_with(real, folder):
            outside.append(Reach(f"files of {checks_file.name}", real))
        elif os.path.isdir(real):
            try:
                waiting += path.iterdir()
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return outside

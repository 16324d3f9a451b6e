"""What a test runner's file says: how to watch the runner, and how to read what it left into cases."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Literal

from loopbox.checks.spec import Check

FOLDER = "/tmp/.loopbox-check"
"""In the box. It is made anew for each check."""

Outcome = Literal["unrun", "skipped", "passed", "failed", "not_loaded"]
"""Of two records of one case, the later in this list counts. `not_loaded` is a module's, in place of its cases."""


@dataclass(frozen=True)
class Watch:
    """The runner's reports are the files `FOLDER/reports/NAME-*`, and those that the check writes at `reports`."""

    files: Mapping[str, str] = field(default_factory=dict)
    """Texts by their path under FOLDER. The check's shell first sources those in `start/`."""
    reports: Sequence[str] = ()
    """Shell globs, from the check's folder."""


@dataclass(frozen=True)
class Case:
    id: str
    """Records with the same id are about the same case, whichever runner they come from."""
    function: str
    """The id without its parameters, which a patch may change. It starts with `FILE::` where the file is known."""
    outcome: Outcome
    skipped_by: frozenset[str] = frozenset()
    """Files of the project that raised a skip while it ran."""
    written_by: str = ""
    """In a format that many runners write: the name of this one, whose own report is preferred."""


@dataclass
class Report:
    """What one runner did in one check. Paths are relative to the workspace."""

    started: bool = False
    cases: list[Case] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)
    """The modules that it looked for tests in."""
    judges: set[str] = field(default_factory=set)
    """Files that hold its tests or plugins."""
    problem: str | None = None
    """Why the reports cannot be relied on, which fails the check. It quotes nothing from a hidden check."""


@dataclass(frozen=True)
class TestRunner:
    __test__ = False

    name: str
    """Letters, digits and underscores."""
    watch: Callable[[Check], Watch | None]
    """None leaves it out of this check."""
    read: Callable[[Check, Sequence[bytes]], Report]
    """A box wrote the reports, so any bytes may come."""
    summary: re.Pattern[str] | None = None
    """Finds its last line in a check's output, to tell the user when it ran unwatched."""


@cache
def box_script(name: str) -> str:
    return (resources.files("loopbox.checks") / "box_scripts" / name).read_text(encoding="utf-8")

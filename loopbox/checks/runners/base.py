"""What a test runner's file says: how to watch the runner, and how to read what it left into cases."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Literal

from loopbox.checks.changed import ChangedFile
from loopbox.checks.results import ANY_MODULE, State, Trace
from loopbox.checks.spec import Check

FOLDER = "/tmp/.loopbox-check"
"""In the box. It is made anew for each check."""


@dataclass(frozen=True)
class Asked:
    """What loopbox wants of a runner, beyond watching it. One that cannot do so just runs as usual."""

    keep_going: bool = False
    """Run every test whichever fail, and exit with 0 if nothing else is wrong."""
    only: tuple[str, ...] = ()
    """Run just these functions."""
    patience: float | None = None
    """Stop a test as hung after so many seconds, however much time the check has left."""
    changed: tuple[ChangedFile, ...] = ()
    """Report what is loaded of these files, or in their place."""
    lines: bool = False
    """And which of their changed statements run."""
    traces: bool = False
    """Report what each test calls, and where it fails. That slows the tests, so it is never asked for a verdict."""


@dataclass(frozen=True)
class Watch:
    """The runner's reports are the files `FOLDER/reports/NAME-*`, and those that the check writes at `reports`."""

    files: Mapping[str, str] = field(default_factory=dict)
    """Texts by their path under FOLDER. The check's shell first sources those in `start/`. Those in
    `end/` are sourced when it has ended."""
    reports: Sequence[str] = ()
    """Shell globs, from the check's folder."""


@dataclass(frozen=True)
class Case:
    id: str
    """Its function, and then its parameters. Records with the same id are about the same case, from any runner."""
    function: str
    """It starts with `FILE::` where the file is known."""
    outcome: State | Literal["not_loaded"]
    """`not_loaded` is a module's, in place of its cases."""
    skipped_by: frozenset[str] = frozenset()
    """Files of the project that raised a skip while it ran."""
    written_by: str = ""
    """In a format that many runners write: the name of this one, whose own report is preferred."""
    lacks: frozenset[str] = frozenset()
    """Names that it failed for want of."""
    stack: tuple[str, ...] = ()
    """Where it hung, the innermost call first."""
    written_at: str = ""
    """`FILE::CLASS::NAME` of its source, if that is not its function: it may be inherited or imported."""


@dataclass(frozen=True)
class Load:
    """Something that a check loaded, and that may be a changed file, a copy of one, or a build of one."""

    kind: Literal["source", "data", "built"]
    module: str
    place: str
    """Absolute if it lies outside the workspace."""
    foreign: bool = False
    """It was installed, and not from a folder."""
    content: bytes = field(default=b"", repr=False)
    fresh: bool = False
    """It was built in this box."""
    names: frozenset[str] = frozenset()
    """The names of changed files that the build holds."""


@dataclass
class Report:
    """What one runner did in one check. Paths are relative to the workspace."""

    started: bool = False
    cases: list[Case] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)
    """The modules that it looked for tests in."""
    judges: set[str] = field(default_factory=set)
    """Files that hold its tests or plugins."""
    inline: set[str] = field(default_factory=set)
    """Source files that hold some of its tests."""
    skips: set[str] = field(default_factory=set)
    errors: set[str] = field(default_factory=set)
    """The reasons for skips, and the errors that may tell of something missing."""
    cut_short: set[str] = field(default_factory=set)
    """Suites that stopped before their end, so that nobody knows which tests they left out."""
    kept_going: bool = False
    loads: list[Load] = field(default_factory=list)
    saw_lines: bool = False
    """It would have seen a changed statement run, except in the `blind` files."""
    ran: dict[str, set[int]] = field(default_factory=dict)
    blind: set[str] = field(default_factory=set)
    traces: dict[str, Trace] = field(default_factory=dict)
    """By the case's id."""
    problem: str | None = None
    """Why the reports cannot be relied on, which fails the check. It quotes nothing from a hidden check."""

    def note_unbuilt(self, names: Collection[str]) -> None:
        """Of what could not be compiled. That is never an old failure, as no test of it has run."""
        self.started |= bool(names)
        self.cut_short.update(names)
        self.cases += [Case(ANY_MODULE + name, ANY_MODULE + name, "not_loaded") for name in set(names)]


@dataclass(frozen=True)
class TestRunner:
    __test__ = False

    name: str
    """Letters, digits and underscores."""
    watch: Callable[[Check, Asked], Watch | None]
    """None leaves it out of this check."""
    read: Callable[[Check, Sequence[bytes]], Report]
    """A box wrote the reports, so any bytes may come."""
    summary: re.Pattern[str] | None = None
    """Finds its last line in a check's output. If it ran unwatched, the check cannot pass."""
    unbuilt: re.Pattern[str] | None = None
    """Finds, as its group, what the output says could not be compiled."""
    counts: bool = True
    """False for a watcher of the changed files, which reports no tests."""


def standing_in(check: Check, program: str, script: str, files: Mapping[str, str] | None = None) -> Watch | None:
    """If the box has `program`, the box script is sourced whenever the check starts it by name. See `stand_in.sh`.

    A check's own `junit` report takes the place of all such watching.
    """
    common = {"start/stand_ins.sh": box_script("stand_ins.sh"), "stand_in.sh": box_script("stand_in.sh")}
    return None if check.junit else Watch({**common, f"wrap/{program}": box_script(script), **(files or {})})


@cache
def box_script(name: str) -> str:
    return (resources.files("loopbox.checks") / "box_scripts" / name).read_text(encoding="utf-8")

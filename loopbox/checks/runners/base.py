"""What a test runner's file says: how to watch the runner, and how to read what it left into cases."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import Literal

from loopbox.checks.changed_files import ChangedFile
from loopbox.checks.results import ANY_MODULE, MOST_CASES, State, Trace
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
    hang_after: float | None = None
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
    lacks: frozenset[str] = frozenset()
    """Names that it failed for want of."""
    stack: tuple[str, ...] = ()
    """Where it hung, the innermost call first."""
    written_at: str = ""
    """`FILE::CLASS::NAME` of its source, if that is not its function: it may be inherited or imported."""
    written_by: str = ""
    """In a format that many runners write: the name of this one, whose own report is preferred."""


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
    runs: int | None = None
    """How many of its summaries in the check's output are accounted for. None if no run can escape its watcher."""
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


class BadReport(Exception):
    """The message says why the check fails. It quotes nothing from the report."""


class TooManyCases(BadReport):
    def __init__(self) -> None:
        super().__init__(f"it reports over {MOST_CASES:,} test cases. Split it into several checks")


@dataclass(frozen=True)
class TestRunner:
    __test__ = False

    name: str
    """Letters, digits and underscores."""
    watch: Callable[[Check, Asked], Watch | None]
    """None leaves it out of this check."""
    read: Callable[[Check, Sequence[bytes]], Report]
    """A box wrote the reports, so any bytes may come. It may raise BadReport."""
    summary: re.Pattern[str] | None = None
    """Finds the line with which it ends a run. If any run was not watched, the check cannot pass."""
    unbuilt: re.Pattern[str] | None = None
    """Finds, as its group, what the output says could not be compiled."""
    counts: bool = True
    """False for a watcher of the changed files, which reports no tests."""


def turns_counting_off(check: Check) -> bool:
    return bool(re.search(r"""\bLOOPBOX_COUNT_TESTS=['"]?0""", check.command))


def summaries(pattern: re.Pattern[str], output: str) -> set[str]:
    """The lines that hold one. A line that is printed twice, as by `tee` and then `tail`, is one run's."""
    return {found[0] for found in re.finditer(f"{pattern.pattern}.*", output, pattern.flags)}


def numbered(cases: Iterable[Case]) -> Iterator[Case]:
    """For a runner that lets two cases have one id: the second gets ` #2`, and so on."""
    times = Counter[str]()
    for case in cases:
        times[case.id] += 1
        again = times[case.id] > 1 and case.outcome != "not_loaded"
        yield replace(case, id=f"{case.id} #{times[case.id]}") if again else case


def standing_in(check: Check, program: str, script: str, files: Mapping[str, str] | None = None) -> Watch | None:
    """If the box has `program`, the box script is sourced whenever the check starts it by name. See `stand_in.sh`.

    A check's own `junit` report takes the place of all such watching.
    """
    common = {"start/stand_ins.sh": box_script("stand_ins.sh"), "stand_in.sh": box_script("stand_in.sh")}
    return None if check.junit else Watch({**common, f"wrap/{program}": box_script(script), **(files or {})})


@cache
def box_script(name: str) -> str:
    return (resources.files("loopbox.checks") / "box_scripts" / name).read_text(encoding="utf-8")

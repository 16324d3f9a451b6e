"""What checking yields. All of it goes into the trace, so it is bounded and holds no secret."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field

from .notes import Review

Verdict = Literal["passed", "failed", "unchanged", "unchecked"]
Mask = Callable[[str], str]

Proof = Literal["fixed_test", "new_test", "new_name", "check", "none"]
"""What shows that a patch does anything, the strongest first."""

Outcome = Literal["passed", "failed", "skipped", "unrun"]
State = Literal["unrun", "crashed", "skipped", "xfailed", "xpassed", "passed", "xpassed_strict", "failed", "hung"]
"""How one case ended. Of two records of one case, the later in this list counts.

A case is `crashed` if it began and never ended. `xfailed` and `xpassed` are of a case that is expected to fail,
and `xpassed_strict` is one that the runner fails for passing.
"""
OUTCOME: dict[State | None, Outcome | None] = {
    None: None,
    "passed": "passed",
    **dict.fromkeys(("failed", "hung", "xpassed_strict"), "failed"),
    **dict.fromkeys(("skipped", "xfailed", "xpassed"), "skipped"),
    **dict.fromkeys(("unrun", "crashed"), "unrun"),
}

FaultKind = Literal[
    "test_failed",
    "hung",
    "crashed",
    "left_early",
    "cut_short",
    "not_loaded",
    "gone",
    "fewer_cases",
    "skipped",
    "still_no_tests",
    "results_lost",
    "none_passed",
    "loosened",
    "fitted",
]
"""What can be wrong with a check's tests."""
Cause = (
    Literal["exit_code", "not_found", "timed_out", "out_of_memory", "wrong_output", "bad_report", "build"]
    | Literal["stale_copy", "stale_build", "uncounted", "protected", "no_proof", "dependencies"]
    | FaultKind
)

ANY_MODULE = "*"
"""Prefixes a module that did not load, if the ids of its tests would not name it. Any test may then be one of them."""
MOST_CASES = 1_000_000
"""In one check."""
_MOST_IDS = 5_000
"""A function with more cases is compared by its counts."""


def file_of(test: str) -> str:
    """What stands before the first `::` of an id. That is a file if the runner names one."""
    return test.partition("::")[0]


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Cases(_Value):
    """How the cases of one test function ended. An expected failure counts as skipped."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    unrun: int = 0
    """Collected but not reached, as after `pytest -x`."""
    skipped_by: tuple[str, ...] = ()
    """Files of the project that raised a skip while the test ran."""
    by_id: dict[str, State] = {}
    """By what a case's id adds to the function's. Empty if the counts say it all, or the ids cannot be relied on."""
    lacks: tuple[str, ...] = ()
    """Names that the test failed for want of: it could not import them, or they were no attribute."""

    @classmethod
    def of(cls, states: Mapping[str, State], skipped_by: Collection[str] = (), lacks: Collection[str] = ()) -> Self:
        counts = Counter(OUTCOME[state] for state in states.values())
        plain = len(states) == 1 and states.get("") in get_args(Outcome)
        return cls(
            **{outcome: counts[outcome] for outcome in get_args(Outcome)},
            skipped_by=tuple(sorted(skipped_by)),
            by_id={} if plain or len(states) > _MOST_IDS else dict(states),
            lacks=tuple(sorted(lacks)),
        )

    @property
    def states(self) -> dict[str, State]:
        return self.by_id or self.numbered

    @property
    def numbered(self) -> dict[str, State]:
        """From the counts alone, so that two runs can be compared whatever their ids."""
        states = (outcome for outcome in get_args(Outcome) for _ in range(min(getattr(self, outcome), MOST_CASES)))
        return {f" #{number}" if number > 1 else "": state for number, state in enumerate(states, 1)}


Place = tuple[str, int]
"""A file of the project, and a line of it."""


class Trace(_Value):
    """What one test case did."""

    calls: tuple[Place, ...] = ()
    """Where the functions start that ran."""
    error: str = ""
    stack: tuple[Place, ...] = ()
    """Of the error, the test's own line first."""
    values: dict[str, str] = {}
    """The test's variables that hold plain data, as source."""


class Tests(_Value):
    """The per-test results of one check."""

    __test__ = False

    functions: dict[str, Cases] = {}
    uncollected: tuple[str, ...] = ()
    """Modules that could not be loaded."""
    cut_short: tuple[str, ...] = ()
    """Suites that did not build, or stopped before their end. Nobody knows which tests that left out."""
    empty: tuple[str, ...] = ()
    """Modules that were loaded and gave no test to run."""
    judges: tuple[str, ...] = ()
    """Files that hold these tests, or that the runner loaded as plugins."""
    inline: tuple[str, ...] = ()
    """Source files that hold some of these tests, as doctests."""
    stacks: dict[str, tuple[str, ...]] = {}
    """Where each case that hung was, the innermost call first."""
    written_at: dict[str, str] = {}
    """Where the source is of each function that is inherited or imported."""
    flaky: tuple[str, ...] = ()
    """Functions that ended otherwise when they were run again."""
    skips: tuple[str, ...] = Field(default=(), exclude=True)
    errors: tuple[str, ...] = Field(default=(), exclude=True)
    """The reasons for skips, and the errors that may tell of something missing. For repair, and not kept."""
    traces: dict[str, Trace] = Field(default={}, exclude=True)
    """By the case's id, if they were asked for."""

    @property
    def counted(self) -> bool:
        """False if a runner started and got no further."""
        return bool(self.functions or self.uncollected or self.cut_short)

    @property
    def failing(self) -> dict[str, Cases]:
        """The functions with a case that failed."""
        return {name: cases for name, cases in self.functions.items() if cases.failed}

    def total(self, outcome: Outcome) -> int:
        return sum(getattr(cases, outcome) for cases in self.functions.values())


class CheckResult(_Value):
    id: str
    passed: bool
    exit_code: int | None
    """None if the check did not run, as when the build failed."""
    output: str = ""
    """For the user. The model never gets it if the check is `hidden`."""
    seconds: float = 0
    why: str | None = None
    """Why it failed, in words."""
    causes: tuple[Cause, ...] = ()
    """The same, as data. A trace that is older than this field has none."""
    hidden: bool = False
    tests: Tests | None = None
    kept_going: bool = False
    """Its runner was made to go on past failing tests and to exit with 0, so the exit code is of all else."""
    lone: bool = False
    """It is one command, so nothing of it is left unrun when tests fail."""
    ran: dict[str, frozenset[int] | None] | None = None
    """The lines of changed files that ran, or None where that was not seen. A judgement does not keep them."""
    built: str = Field(default="", exclude=True)
    """The output of the build before it, which may have left an optional part out. For repair, and not kept."""


def seen_judges(results: Iterable[CheckResult]) -> set[str]:
    """The files that a runner was seen to take tests or plugins from."""
    return {file for result in results if result.tests for file in result.tests.judges}


class Judgement(_Value):
    verdict: Verdict
    results: tuple[CheckResult, ...] = ()
    residual_failing: tuple[str, ...] = ()
    """The ids of the checks that fail."""
    evidence: Literal["tests", "exit_code"] = "exit_code"
    tests_fixed: tuple[str, ...] = ()
    tests_failing: tuple[str, ...] = ()
    proof: Proof | None = None
    """None for the baseline, and in a trace that is older than this field."""
    tests_proving: tuple[str, ...] = ()
    tests_broken: tuple[str, ...] = ()
    tests_still_failing: tuple[str, ...] = ()
    tests_changed: tuple[str, ...] = ()
    tests_flaky: tuple[str, ...] = ()
    own_tests_ran: bool | None = None
    """Whether any test ran that the patch adds or edits. None if it brings none."""
    lines_unrun: int | None = None
    """How many changed lines of code no check ran. None if that cannot be known."""
    audited: bool = False
    """`notes` include those of `--audit`."""
    notes: tuple[Review, ...] = ()
    """What the checks found for a person to look at."""
    to_accept: tuple[str, ...] = ()
    """The value of `--accept` under which the patch would pass."""
    under_old_judges: bool = False
    """The patch fails with its changes to the judges undone, and `results` are those of that run."""
    to_unprotect: tuple[str, ...] = ()
    """The paths that `advice` would free."""
    feedback: str = ""
    """For the model: bounded, and only ids and counts from hidden checks."""
    advice: str | None = None
    """For the user: a flag that would help."""
    signature: str = ""
    """Equal when the same checks failed the same way."""

"""What checking yields. All of it goes into the trace, so it is bounded and holds no secret."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["passed", "failed", "unchanged", "unchecked"]
Mask = Callable[[str], str]

FaultKind = Literal[
    "test_failed",
    "left_early",
    "not_loaded",
    "gone",
    "fewer_cases",
    "skipped",
    "still_no_tests",
    "results_lost",
    "none_passed",
]
"""What can be wrong with a check's tests."""
Cause = (
    Literal["exit_code", "not_found", "timed_out", "out_of_memory", "wrong_output", "bad_report", "build", "protected"]
    | FaultKind
)

ANY_MODULE = "*"
"""Starts the name of an uncollected module whose tests cannot be told by their names."""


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


class Tests(_Value):
    """The per-test results of one check."""

    __test__ = False

    functions: dict[str, Cases] = {}
    uncollected: tuple[str, ...] = ()
    """Modules that could not be loaded."""
    empty: tuple[str, ...] = ()
    """Modules that were loaded and gave no test to run."""
    judges: tuple[str, ...] = ()
    """Files that hold these tests, or that the runner loaded as plugins."""

    @property
    def counted(self) -> bool:
        """False if a runner started and got no further."""
        return bool(self.functions or self.uncollected)

    def total(self, outcome: Literal["passed", "failed", "skipped", "unrun"]) -> int:
        return sum(getattr(cases, outcome) for cases in self.functions.values())


class CheckResult(_Value):
    id: str
    passed: bool
    exit_code: int | None
    """None if the check did not run, because the build failed."""
    output: str = ""
    """For the user. The model never gets it if the check is `hidden`."""
    seconds: float = 0
    why: str | None = None
    """Why it failed, in words."""
    causes: tuple[Cause, ...] = ()
    """The same, as data. A trace that is older than this field has none."""
    hidden: bool = False
    tests: Tests | None = None


class Judgement(_Value):
    verdict: Verdict
    results: tuple[CheckResult, ...] = ()
    residual_failing: tuple[str, ...] = ()
    """The ids of the checks that fail."""
    evidence: Literal["tests", "exit_code"] = "exit_code"
    tests_fixed: tuple[str, ...] = ()
    tests_failing: tuple[str, ...] = ()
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

"""The evidence that comes back with a patch. Its field names are public, and are format 1."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from loopbox.agent.stops import FINISHED, INFRASTRUCTURE, Reason
from loopbox.base.text import encodable
from loopbox.base.tree import parents
from loopbox.checks.notes import Review
from loopbox.checks.results import Proof, Verdict
from loopbox.images.ecosystems import caches

from . import format1

UNCOMMITTED = "uncommitted work"
"""What `verify --uncommitted` has judged."""


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Step(_Value):
    turn: int
    tool: str
    args: dict[str, Any]
    ok: bool
    exit_code: int | None = None
    seconds: float = 0


class CheckOutcome(_Value):
    id: str
    passed: bool
    exit_code: int | None
    output: str
    why: str | None = None


class Checks(_Value):
    before: list[CheckOutcome] = []
    after: list[CheckOutcome] = []
    residual_failing: list[str] = []
    evidence: Literal["tests", "exit_code"] = "exit_code"
    tests_fixed: list[str] = []
    tests_failing: list[str] = []
    proof: Proof | None = None
    tests_proving: list[str] = []
    tests_broken: list[str] = []
    tests_still_failing: list[str] = []
    tests_changed: list[str] = []
    tests_flaky: list[str] = []
    own_tests_ran: bool | None = None
    accepted: list[str] = []
    lines_unrun: int | None = None
    """How many changed lines of code no check ran. None if that cannot be known."""
    advice: str | None = None


class RunUsage(_Value):
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    compactions: int = 0


class Receipt(_Value):
    """How a run ended, and the evidence for its patch."""

    format: int = 1
    id: str
    dir: Path | None
    task: str
    repo: str | None = None
    judged: str | None = None
    """What a `verify` was given."""
    based_on: str | None = None
    """The run whose patch the user went on with in `shell --keep`."""
    model: str | None
    agent: str | None = None
    """None for loopbox's own."""
    image: str | None
    started: str | None = None
    seconds: float = 0
    stopped_because: Reason
    verdict: Verdict
    answer: str | None = None
    refusal: str | None = None
    turns: int = 0
    iterations: int = 0
    steps: list[Step] = []
    checks: Checks
    patch: str | None
    files_changed: list[str] = []
    lines_added: int = 0
    lines_removed: int = 0
    left_out: list[str] = []
    withheld: list[str] = []
    uncommitted: list[str] = []
    review: Annotated[list[Review], BeforeValidator(format1.review)] = []
    usage: RunUsage

    @property
    def succeeded(self) -> bool:
        """The run went to its end, and its patch passed. One that stopped short can be `passed` and yet half done."""
        return self.verdict == "passed" and self.stopped_because in FINISHED

    @property
    def exit_status(self) -> int:
        if self.stopped_because == "interrupted":
            return 130
        if self.stopped_because in INFRASTRUCTURE:
            return 3
        return 0 if self.stopped_because in FINISHED and self.verdict != "failed" else 1


def beyond_caches(left_out: list[str]) -> list[str]:
    """What a person should hear was left out of a patch. Some cache is in nearly every run."""
    known = caches()
    return [path for path in left_out if not any(known.never_copied(folder, True) for folder in parents(f"{path}x"))]


def to_json(receipt: Receipt) -> str:
    """ASCII only, so that it is safe to print whatever a box wrote, in any locale."""
    return json.dumps(
        json.loads(encodable(json.dumps(receipt.model_dump(), ensure_ascii=False, default=str))), indent=2
    )

"""What a batch does about a job, given how its last attempt went. Decisions only: nothing here reads a file."""

import math
from dataclasses import dataclass
from typing import Literal

from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.base.errors import InputError
from loopbox.record.receipt import Receipt
from loopbox.settings.config import changed, make_job
from loopbox.settings.job import Job

from .journal import Attempt

JobState = Literal["new", "stale", "resume", "again", "retry", "next", "kept"]
"""`again` repeats an attempt that the infrastructure spoilt, `retry` starts over, and `next` is a further attempt."""


@dataclass(frozen=True)
class BatchRules:
    workers: int | None = None
    attempts: int | None = None
    escalate: str | None = None
    retry_failed: bool = False
    max_total_cost: float | None = None
    ray: str | None = None
    trust: bool = False
    """The user consents to all that the batch file asks for beyond a closed box."""
    only: tuple[str, ...] = ()
    """These jobs run again, whatever came of them. The others stay as they are."""

    def __post_init__(self) -> None:
        for flag, value in (("-j", self.workers), ("--attempts", self.attempts)):
            if value is not None and not (isinstance(value, int) and value >= 1):
                raise InputError(f"{flag} should be a whole number of 1 or more, but is {value!r}.")
        cost = self.max_total_cost
        if cost is not None and not (isinstance(cost, int | float) and 0 < cost < math.inf):
            raise InputError(f"--max-total-cost should be a number of US dollars above 0, but is {cost!r}.")
        if self.escalate is not None and (self.attempts == 1 or not self.escalate.strip()):
            raise InputError("--escalate needs a model's name, and --attempts of 2 or more: it takes the last.")

    @property
    def tries(self) -> int:
        return self.attempts or (2 if self.escalate else 1)

    def takes(self, job: str) -> bool:
        return not self.only or job in self.only

    def escalates(self, number: int) -> bool:
        return bool(self.escalate) and number >= self.tries

    def cost_cap(self, job: Job) -> str | None:
        """The flag of a cap that needs the price of this job's model."""
        if job.max_cost is not None:
            return "--max-cost"
        return None if self.max_total_cost is None else "--max-total-cost"

    def escalated(self, job: Job) -> Job:
        """At the job's own server, unless the stronger model names another provider. That gets none of its keys."""
        options = changed(job.model_dump(exclude_defaults=True), {"model": self.escalate})
        # That the first model is free says nothing of the stronger one, and would switch the cap off.
        if self.cost_cap(job) and job.prices and not (job.prices.input or job.prices.output):
            options["prices"] = None
        return make_job(options)

    def state_after(self, last: Attempt) -> JobState:
        """For an attempt of an earlier batch that is neither stale nor to be resumed."""
        if self.only:
            return "retry"
        if self.worth_another(last):
            return "next"
        if last.receipt is None or last.receipt.stopped_because in (*INFRASTRUCTURE, "interrupted"):
            return "again"
        return "retry" if self.retry_failed and last.receipt.exit_status and not last.succeeded else "kept"

    def worth_another(self, last: Attempt) -> bool:
        if last.number >= self.tries or last.receipt is None or last.receipt.judged:
            return False
        if last.succeeded:  # The stronger model is for jobs that would otherwise fail.
            had_its_try = last.receipt.succeeded or _fell_short(last.receipt)
            return had_its_try and _could_gain_proof(last.chosen.receipt) and not self.escalates(last.number + 1)
        return _fell_short(last.receipt)


def _could_gain_proof(receipt: Receipt | None) -> bool:
    """Where the checks give only exit codes, and passed from the start, no patch can have any."""
    return receipt is not None and receipt.checks.proof == "none" and receipt.checks.evidence == "tests"


def _fell_short(receipt: Receipt) -> bool:
    if receipt.succeeded or receipt.stopped_because == "already_passing":
        return False
    if receipt.stopped_because == "model_error":  # A model that answers, but with nothing usable, has had its try.
        return receipt.turns > 0
    gave_up = receipt.exit_status == 0 and receipt.verdict == "unchanged" and bool(receipt.checks.before)
    return gave_up or receipt.exit_status == 1

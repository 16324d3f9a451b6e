"""What a batch does about a job, given how its last attempt went. Decisions only: nothing here reads a file."""

import math
from dataclasses import dataclass
from typing import Literal

from loopbox.agent.models.endpoint import PREFIXES
from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.base.errors import InputError
from loopbox.record.receipt import Receipt
from loopbox.settings.config import make_job, overlaid
from loopbox.settings.job import Job

from .journal import Attempt

Move = Literal["new", "stale", "resume", "again", "retry", "next", "kept"]
"""`again` repeats an attempt that the infrastructure spoilt, `retry` starts over, and `next` is a further attempt."""

_OF_ONE_SERVER = ("base_url", "extra_headers", "extra_body", "prices", "context_window", "max_output_tokens")


@dataclass(frozen=True)
class BatchRules:
    workers: int | None = None
    attempts: int | None = None
    escalate: str | None = None
    retry_failed: bool = False
    max_total_cost: float | None = None
    ray: str | None = None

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

    def escalates(self, number: int) -> bool:
        return bool(self.escalate) and number >= self.tries

    def escalated(self, job: Job) -> Job:
        """At the job's own server, unless the stronger model names another provider. That gets none of its keys."""
        options = overlaid(job.model_dump(exclude_defaults=True), {"model": self.escalate})
        if _provider(self.escalate) and _provider(self.escalate) != _provider(job.model, job.base_url):
            options = {name: value for name, value in options.items() if name not in (*_OF_ONE_SERVER, "tool_format")}
        return make_job(options)

    def move_after(self, last: Attempt) -> Move:
        """For an attempt of an earlier batch that is neither stale nor to be resumed."""
        if self.worth_another(last):
            return "next"
        if last.receipt is None or last.receipt.stopped_because in (*INFRASTRUCTURE, "interrupted"):
            return "again"
        return "retry" if self.retry_failed and last.receipt.exit_status else "kept"

    def worth_another(self, last: Attempt) -> bool:
        return last.number < self.tries and last.receipt is not None and _fell_short(last.receipt)


def _fell_short(receipt: Receipt) -> bool:
    if receipt.verdict == "passed" or receipt.stopped_because == "already_passing":
        return False
    if receipt.stopped_because == "model_error":  # A model that answers, but with nothing usable, has had its try.
        return receipt.turns > 0
    gave_up = receipt.exit_status == 0 and receipt.verdict == "unchanged" and bool(receipt.checks.before)
    return gave_up or receipt.exit_status == 1


def _provider(model: str | None, base_url: str | None = None) -> str | None:
    prefix, slash, _ = (model or "").partition("/")
    if slash and prefix in PREFIXES:
        return prefix
    return "openai" if base_url else None

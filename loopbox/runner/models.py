"""Which model a job gets."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from loopbox.agent.messages import Call, Page, Prompt, Reply, Usage
from loopbox.agent.model import Listener, Model
from loopbox.agent.plan import Plan
from loopbox.base.deadline import Deadline, close_when_ready, in_background
from loopbox.base.text import one_line

from .inputs import endpoint_of
from .run import Run

GetModel = Callable[[Deadline], Model]
_PROMPT_FILE = "/tmp/loopbox-prompt.md"
_LONGEST_VARIABLE = 30_000


@dataclass(frozen=True)
class Generator:
    """`--generate`: a command in the model's place. Its one turn runs the command, then asks to finish."""

    command: str
    timeout: float
    name = "generate"
    room = None

    def ask(self, page: Page, deadline: Deadline, listen: Listener) -> Reply:
        prompts = [message.text.replace("\0", "") for message in page.messages if isinstance(message, Prompt)]
        script = (
            f"# {one_line(self.command, 70)}\n"  # What the live view shows.
            f"export LOOPBOX_TASK={shlex.quote(prompts[0][:_LONGEST_VARIABLE])} LOOPBOX_PROMPT_FILE={_PROMPT_FILE}\n"
            f"exec <{_PROMPT_FILE}\n{self.command}"
        )
        steps: list[tuple[str, dict[str, object]]] = [
            ("write_file", {"path": _PROMPT_FILE, "content": "\n\n".join(prompts) + "\n"}),
            ("run_command", {"cmd": script, "timeout": self.timeout}),
            ("done", {"summary": f"Ran {self.command}"}),
        ]
        calls = (Call(f"call_{len(page.messages)}_{tool}", tool, args) for tool, args in steps)
        return Reply(calls=tuple(calls), usage=Usage(cost_usd=0))

    def close(self) -> None:
        """A command holds nothing open."""


@contextmanager
def model_for(run: Run) -> Iterator[GetModel]:
    """Importing an SDK takes a second or two, so it starts now and goes on beside the copy and the first checks."""
    job, plan = run.job, run.inputs.plan
    ready = run.caller.model
    if not ready and job.generate:
        ready = Generator(job.generate, job.max_seconds)
    if not ready and plan is not None:
        ready = Plan(plan, played=run.ledger.played)
    if ready:
        yield lambda deadline: ready
        return

    def connect() -> Model:
        from loopbox.agent.models.client import connect

        return connect(endpoint_of(job), Deadline(job.max_seconds, wanted), run.emit, run.caller.pause)

    wanted, start = Deadline(parent=run.stopper), cache(lambda: in_background(connect))
    if not job.skip_if_passing:  # If the checks pass, no endpoint is to be contacted at all.
        start()
    try:
        yield lambda deadline: deadline.result(start())
    finally:
        wanted.interrupt()
        if start.cache_info().currsize:
            close_when_ready(start())

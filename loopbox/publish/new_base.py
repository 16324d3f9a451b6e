"""A job on a base that has moved: its patch is checked again, or its agent does it anew. Each is a run of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from loopbox.base.errors import InputError
from loopbox.base.text import cut
from loopbox.record.events import Inputs, Kind
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.runner.hidden import copy_kept
from loopbox.runner.inputs import reread_inputs
from loopbox.runner.lifecycle import work_on
from loopbox.runner.mounts import copy_mounts
from loopbox.runner.run import Caller, Run, new_run
from loopbox.runner.secrets import secret_values
from loopbox.runner.shell import Original
from loopbox.runner.verify import judge_diff
from loopbox.settings.config import layered
from loopbox.settings.job import Job

from .context import Context

_HINT = "This task was done before, on an older version of the repository, with the patch below. {} Do it anew.\n\n{}"


@dataclass(frozen=True)
class NewBase:
    """A run, and the commit at `url` that takes the place of its source."""

    context: Context
    run: RunFolder
    url: str
    commit: str

    def check(self, patch: bytes, base: str) -> Receipt:
        original, job = self._job("checked again")
        secret_values(job.secret)
        inputs = Inputs(original.ledger.started.inputs.checks)
        judged = f"the patch of run {self.run.path.name}, merged onto {base}"
        return self._in_new_run(job, "verify", inputs, lambda run: judge_diff(run, patch, exact=True), judged)

    def repair(self, why: str) -> Receipt:
        original, job = self._job("repaired")
        started, said = original.ledger.started, original.ledger.transcript.instructions
        if not job.task.strip():
            raise InputError(f"{why} Its job has no task to give to an agent.")
        job = job.model_copy(update={"task": "\n\n".join([job.task, *said])})
        inputs = reread_inputs(job, started, ())
        hint = _HINT.format(why, cut(original.patch.decode(errors="replace"), min(20_000, job.context_budget // 2)))
        inputs = replace(inputs, instructions=f"{inputs.instructions}\n\n{hint}".strip())
        return self._in_new_run(job, "run", inputs, work_on, None)

    def _job(self, to_be: str) -> tuple[Original, Job]:
        options = self.context.options
        original = Original.of(self.run, {}, layered({}, options.config), trust=options.trust, to=to_be)
        assert original.ledger.origin
        source = {"repo": self.url, "ref": self.commit, "folder": original.ledger.origin.prefix, "include": ()}
        return original, original.job.model_copy(update={**source, "on_green": None, "skip_if_passing": False})

    def _in_new_run(
        self, job: Job, kind: Kind, inputs: Inputs, work: Callable[[Run], Receipt], judged: str | None
    ) -> Receipt:
        with new_run(job, Caller(self.context.deadline, runs=self.context.runs), kind, inputs, judged=judged) as run:
            copy_kept(self.run, run.folder)
            copy_mounts(self.run, run.folder, job)
            receipt = work(run)
        self.context.deadline.check()
        return receipt

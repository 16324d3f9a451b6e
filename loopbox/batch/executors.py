"""Where a batch's runs happen: here, or on a cluster. Either way the run's folder ends up in the batch's."""

from collections.abc import Callable
from typing import Protocol

from loopbox.record.events import Inputs
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.runner.lifecycle import work_on
from loopbox.runner.resume import resume_run
from loopbox.runner.run import Caller, new_run
from loopbox.runner.verify import read_patch, verify_patch
from loopbox.settings.config import Options
from loopbox.settings.job import Job, having
from loopbox.settings.traits import Trait

Begun = Callable[[RunFolder], None]
"""Told the run's folder before anything is spent in it."""


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many jobs to run at once, unless the user says."""

    def start(self, job: Job, inputs: Inputs, caller: Caller, begun: Begun) -> Receipt: ...

    def resume(self, folder: RunFolder, job: Job, caller: Caller) -> Receipt:
        """Raises InputError, for the setting `trust`, if a run from elsewhere asks for more than `job` does."""


class LocalExecutor:
    workers = 4

    def start(self, job: Job, inputs: Inputs, caller: Caller, begun: Begun) -> Receipt:
        if proposal := job.proposal:
            data = read_patch(proposal.patch, job.max_patch_size) if proposal.patch else None
            return verify_patch(
                job, data, proposal.ref, caller, name=proposal.patch.name if proposal.patch else None, begun=begun
            )
        with new_run(job, caller, inputs=inputs) as run:
            begun(run.folder)
            return work_on(run)

    def resume(self, folder: RunFolder, job: Job, caller: Caller) -> Receipt:
        return resume_run(folder, circumstances(job), None, caller, users=job.model_dump())


def circumstances(job: Job) -> Options:
    """What a run that goes on takes from today's job. No trace keeps a repository's login, or the config files."""
    return {name: getattr(job, name) for name in (*having(Trait.CIRCUMSTANCE), "repo", "config_files")}

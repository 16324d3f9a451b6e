"""Where a batch's runs happen: here, or on a cluster. Either way the run's folder ends up in the batch's."""

from collections.abc import Callable
from typing import Protocol

from ..config import Options
from ..events import Inputs
from ..job import Job
from ..receipt import Receipt
from ..runner.lifecycle import resume_run, work_on
from ..runner.run import Caller, new_run
from ..store import RunFolder

Begun = Callable[[RunFolder], None]
"""Told the run's folder before anything is spent in it."""


class Place(Protocol):
    @property
    def workers(self) -> int:
        """How many jobs to run at once, unless the user says."""

    def start(self, job: Job, inputs: Inputs, caller: Caller, begun: Begun) -> Receipt: ...

    def resume(self, folder: RunFolder, changes: Options, caller: Caller) -> Receipt: ...


class Here:
    workers = 4

    def start(self, job: Job, inputs: Inputs, caller: Caller, begun: Begun) -> Receipt:
        with new_run(job, caller, inputs=inputs) as run:
            begun(run.folder)
            return work_on(run)

    def resume(self, folder: RunFolder, changes: Options, caller: Caller) -> Receipt:
        return resume_run(folder, changes, None, caller)

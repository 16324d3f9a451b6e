"""Probe a job's checks, in a run that leaves nothing behind."""

from loopbox.base.errors import InputError
from loopbox.checks.probe import Probe, probe
from loopbox.runner.prepare import unrecorded
from loopbox.runner.run import Caller
from loopbox.settings.job import Job


def probe_job(job: Job, times: int, caller: Caller) -> Probe:
    if not (job.check or job.checks_file):
        raise InputError("There is nothing to probe. Add --auto, --check or --checks-file.", setting="check")
    with unrecorded(job, caller) as (run, stage):
        run.busy(f"running the checks {times} times")
        return probe(stage.finish.checker, times, stage.deadline)

"""A stage for work that leaves no run behind: `probe`, `doctor`, `Sandbox`."""

from collections.abc import Iterator
from contextlib import contextmanager

from loopbox.base.tree import remove_tree
from loopbox.settings.job import Job

from .allowance import Allowance
from .run import Caller, new_run
from .stage import Stage
from .staging import open_stage


@contextmanager
def passing_stage(job: Job, caller: Caller) -> Iterator[Stage]:
    """It has a run's folder while it lasts, so that `gc` can tell its boxes from leftovers."""
    with new_run(job, caller, "trial") as run:
        try:
            with open_stage(run, Allowance(run)) as stage:
                yield stage
        finally:
            remove_tree(run.folder.path)

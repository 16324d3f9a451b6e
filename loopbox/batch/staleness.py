"""What a result was made from: the job's settings, what its files held, and its source."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from loopbox.agent.stops import INFRASTRUCTURE
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, LoopboxError
from loopbox.checks.spec import hidden_paths
from loopbox.record.events import Inputs, Started
from loopbox.runner.inputs import source_of
from loopbox.settings.config import storable
from loopbox.settings.job import Job, having
from loopbox.settings.traits import Trait
from loopbox.workspaces.source import Source, source_state

from .exports import as_line
from .folder import BatchFolder
from .journal import Attempt
from .read.jobs import JobList
from .rules import BatchRules, JobState

_CIRCUMSTANCES = having(Trait.CIRCUMSTANCE)
_LOOKING = 600
"""Seconds to see whether a source has changed."""
_COUNTED_BY_CONTENT = set(having(Trait.PATH)) - set(having(Trait.PROJECT))


def inputs_digest(job: Job, inputs: Inputs, *, as_first_release: bool = False) -> str:
    """Settings at their defaults are left out, so that a later version's new setting makes nothing stale."""
    changed = job.model_dump(exclude_defaults=True, exclude={*_CIRCUMSTANCES, *_COUNTED_BY_CONTENT})
    settings = {name: value for name, value in storable(job).items() if name in changed}
    if as_first_release:  # Its default was another.
        settings.pop("max_turns", None)
        settings |= {} if job.max_turns == 25 else {"max_turns": job.max_turns}
    if len(job.setup) == 1:  # Format 1 digests a single command as text.
        settings["setup"] = job.setup[0]
    if job.repo_in_image and (job.ref or "").endswith("?"):  # Nor has it an instance's own branch.
        del settings["ref"]
    files = [path for path in hidden_paths(inputs.checks, None) for path in (path, *sorted(path.rglob("*")))]
    if job.image and os.path.isabs(job.image):
        files += [Path(job.image), Path(job.image, "Dockerfile")]
    described = {
        "settings": settings,
        "checks": [check.model_dump(exclude_defaults=True) for check in inputs.checks],
        "plan": inputs.plan and [vars(call) for call in inputs.plan],
        "instructions": inputs.instructions,
        "files": [(path.name, _file_digest(path)) for path in files if path.is_file() and path.suffix != ".pyc"],
    }
    return hashlib.sha256(as_line(described, sort_keys=True)).hexdigest()


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


class Staleness:
    """Compares jobs with what the batch's folder has of them."""

    def __init__(self, folder: BatchFolder, rules: BatchRules, jobs: JobList, deadline: Deadline) -> None:
        self._folder, self._rules, self._deadline = folder, rules, deadline
        self.exclude = (folder.path, *([jobs.file] if jobs.file else []))
        """Out of every copy: else each result, or an edit to one job, would change the source of all."""
        self._remembered = lru_cache(1024)(lambda source: source_state(source, Deadline(_LOOKING, deadline)))

    def source(self, job: Job, inputs: Inputs) -> str:
        if job.repo_in_image:
            return ""
        return source_state(source_of(job, inputs, self.exclude), Deadline(job.max_seconds, self._deadline))

    def state(self, last: Attempt | None, job: Job, inputs: Inputs, *, look_at_source: bool = True) -> JobState:
        if last is None:
            return "new"
        if last.run and (
            self._job_moved(last, job, inputs) or (look_at_source and self._source_moved(last, job, inputs))
        ):
            return "stale"
        return "resume" if self._resumable(last) else self._rules.state_after(last)

    def _job_moved(self, last: Attempt, job: Job, inputs: Inputs) -> bool:
        if last.inputs == inputs_digest(job, inputs):
            return False
        return self._is_sealed(last) or last.inputs != inputs_digest(job, inputs, as_first_release=True)

    def _source_moved(self, last: Attempt, job: Job, inputs: Inputs) -> bool:
        """A source that cannot be reached today takes no finished result away."""
        source = source_of(job, inputs, self.exclude)
        today = self._digest_of(source) if last.source else None
        if today in (None, last.source):
            return False
        return self._is_sealed(last) or last.source != self._digest_of(replace(source, as_first_release=True))

    def _is_sealed(self, last: Attempt) -> bool:
        """Release 0.1, which copied other files and so digested others, sealed no run."""
        with suppress(InputError):
            if (run := self._folder.run_of(last)) and (first := next(run.entries(), None)):
                return isinstance(first.event, Started) and bool(first.event.seal)
        return False

    def _digest_of(self, source: Source) -> str | None:
        try:
            return self._remembered(source)
        except (LoopboxError, Cancelled):
            self._deadline.check()
            return None

    def _resumable(self, last: Attempt) -> bool:
        run = self._folder.run_of(last)
        if not (run and last.receipt and last.receipt.stopped_because in (*INFRASTRUCTURE, "interrupted")):
            return False
        if last.escalated and not self._rules.escalate:
            return False
        if self._rules.ray and run.workspace.exists():  # What a box wrote does not travel.
            return False
        try:
            stop = run.ledger().stop
        except InputError:
            return False
        return stop is None or stop.reason == "interrupted" or stop.lasting

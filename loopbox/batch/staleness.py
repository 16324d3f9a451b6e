"""What a result was made from: the job's settings, what its files held, and its source."""

import hashlib
import math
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
from loopbox.runner.mounts import mounted
from loopbox.settings.job import SETTINGS, Job, having
from loopbox.settings.stored import storable
from loopbox.settings.traits import Trait
from loopbox.settings.values import split_mount
from loopbox.workspaces.source import Source, source_state

from .exports import as_line
from .folder import BatchFolder
from .journal import Attempt
from .read.jobs import JobList
from .rules import BatchRules, JobState
from .validation import inputs_of

_CIRCUMSTANCES = having(Trait.CIRCUMSTANCE)
_LIMITS = [name for name, setting in SETTINGS.items() if setting.tighter is min]
_SECONDS_FOR_A_SOURCE = 600
_COUNTED_BY_CONTENT = set(having(Trait.PATH)) - set(having(Trait.PROJECT))


def inputs_digest(job: Job, inputs: Inputs, mounts: str = "", *, as_first_release: bool = False) -> str:
    """Settings at their defaults are left out, so that a later version's new setting makes nothing stale.

    `mounts` is a digest of what the job's mounts hold.
    """
    changed = job.model_dump(exclude_defaults=True, exclude={*_CIRCUMSTANCES, *_COUNTED_BY_CONTENT})
    settings = {name: value for name, value in storable(job).items() if name in changed}
    if as_first_release:  # The default of `max_turns` was 25 in release 0.1.
        settings.pop("max_turns", None)
        settings |= {} if job.max_turns == 25 else {"max_turns": job.max_turns}
    if len(job.setup) == 1:  # Release 0.1 digested the one command as text.
        settings["setup"] = job.setup[0]
    if job.repo_in_image and (job.ref or "").endswith("?"):  # Release 0.1 did not look for an instance's branch.
        del settings["ref"]
    files = [path for path in hidden_paths(inputs.checks, None) for path in (path, *sorted(path.rglob("*")))]
    if job.image and os.path.isabs(job.image):
        files += [Path(job.image), Path(job.image, "Dockerfile")]
    if job.mount:
        settings["mount"] = mounts
    if job.proposal:
        files += [job.proposal.patch] if job.proposal.patch else []
        settings["from"] = job.proposal.ref
    described = {
        "settings": settings,
        "checks": [check.model_dump(exclude_defaults=True) for check in inputs.checks],
        "plan": inputs.plan and [vars(call) for call in inputs.plan],
        "instructions": inputs.instructions,
        "files": [(path.name, _file_digest(path)) for path in files if path.is_file() and path.suffix != ".pyc"],
    }
    return hashlib.sha256(as_line(described, sort_keys=True)).hexdigest()


def _mounts_digest(job: Job, inputs: Inputs, exclude: tuple[Path, ...]) -> str:
    """As a box finds them. Bytecode is left out, since trying a codemod on the host writes some."""
    found = [
        (target, str(path.relative_to(source)), path.is_file() and (_file_digest(path), path.stat().st_mode & 0o100))
        for source, target in map(split_mount, job.mount)
        for path in mounted(job, inputs, source, exclude)
        if path == source or "__pycache__" not in path.relative_to(source).parts
    ]
    return hashlib.sha256(repr(found).encode()).hexdigest()


def _before_raising(job: Job, started: Started) -> Job:
    """With each limit that is higher now as it was. What passed within a limit would pass within a higher one."""
    was = {name: started.job[name] for name in _LIMITS if isinstance(started.job.get(name), int | float)}
    now = {name: math.inf if getattr(job, name) is None else getattr(job, name) for name in was}
    earlier = {name: value for name, value in was.items() if value < now[name]}
    if set(codes := started.job.get("generate_ok") or (0,)) < set(job.generate_ok):
        earlier["generate_ok"] = tuple(codes)
    # Not so with `new-dependencies`, under which the checks run with other packages.
    accepted = started.job.get("accept") or ()
    if set(accepted) < set(job.accept) <= {*accepted, "old-failures", "test-changes"}:
        earlier["accept"] = tuple(accepted)
    return job.model_copy(update=earlier)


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
        """Left out of every copy. Otherwise each result, or an edit to one job, would change the source of all."""
        self._state_of = lru_cache(1024)(lambda source: source_state(source, Deadline(_SECONDS_FOR_A_SOURCE, deadline)))
        self._mounts: dict[str, str] = {}

    def inputs(self, job: Job, inputs: Inputs, *, afresh: bool = False, as_first_release: bool = False) -> str:
        """Jobs share their mounts, which may be large. So those are read once, unless a run is about to copy them."""
        key = repr((job.mount, hidden_paths(inputs.checks, job.checks_file))) if job.mount else ""
        if key and (afresh or key not in self._mounts):
            self._mounts[key] = _mounts_digest(job, inputs, self.exclude)
        return inputs_digest(job, inputs, self._mounts.get(key, ""), as_first_release=as_first_release)

    def source(self, job: Job, inputs: Inputs) -> str:
        if job.repo_in_image:
            return ""
        deadline = Deadline(job.max_seconds, self._deadline)
        return "".join(source_state(source, deadline) for source in self._sources(job, inputs))

    def _sources(self, job: Job, inputs: Inputs) -> list[Source]:
        source = source_of(job, inputs, self.exclude)
        if job.proposal and job.proposal.ref:
            return [replace(source, ref=source.ref or "HEAD"), replace(source, ref=job.proposal.ref)]
        return [source]

    def state(self, last: Attempt | None, job: Job, inputs: Inputs, *, look_at_source: bool = True) -> JobState:
        if last is None:
            return "new"
        if last.run and (
            self._job_changed(last, job, inputs) or (look_at_source and self._source_changed(last, job, inputs))
        ):
            return "stale"
        return "resume" if self._resumable(last) else self._rules.state_after(last)

    def _job_changed(self, last: Attempt, job: Job, inputs: Inputs) -> bool:
        if last.inputs == self.inputs(job, inputs):
            return False
        went_well = last.succeeded or (last.receipt and not last.receipt.exit_status)
        if went_well and (started := self._started(last)) and (earlier := _before_raising(job, started)) != job:
            return self._job_changed(last, earlier, inputs_of(earlier, self._rules))
        return self._is_sealed(last) or last.inputs != self.inputs(job, inputs, as_first_release=True)

    def _source_changed(self, last: Attempt, job: Job, inputs: Inputs) -> bool:
        """A source that cannot be reached today takes no finished result away."""
        sources = self._sources(job, inputs)
        today = [self._digest_of(source) if last.source else None for source in sources]
        if None in today or "".join(map(str, today)) == last.source:
            return False
        return self._is_sealed(last) or last.source != self._digest_of(replace(sources[0], as_first_release=True))

    def _is_sealed(self, last: Attempt) -> bool:
        """A run without a seal is from release 0.1, whose digests were made differently."""
        return bool((started := self._started(last)) and started.seal)

    def _started(self, last: Attempt) -> Started | None:
        with suppress(InputError):
            if (run := self._folder.run_of(last)) and (first := next(run.entries(), None)):
                return first.event if isinstance(first.event, Started) else None
        return None

    def _digest_of(self, source: Source) -> str | None:
        try:
            return self._state_of(source)
        except (LoopboxError, Cancelled):
            self._deadline.check()
            return None

    def _resumable(self, last: Attempt) -> bool:
        run = self._folder.run_of(last)
        if not (run and last.receipt and last.receipt.stopped_because in (*INFRASTRUCTURE, "interrupted")):
            return False
        if last.receipt.judged or (last.escalated and not self._rules.escalate):
            return False
        if self._rules.ray and run.workspace.exists():  # What a box wrote does not travel.
            return False
        try:
            stop = run.ledger().stop
        except InputError:
            return False
        return stop is None or stop.reason == "interrupted" or stop.lasting

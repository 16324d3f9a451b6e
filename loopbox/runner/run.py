"""A run in progress: its job, its folder, and the one place where its events are recorded."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

from loopbox import __version__
from loopbox.agent.model import Delta, Model
from loopbox.agent.models.retry import Pause
from loopbox.agent.tools.gate import Confirm
from loopbox.agent.tools.sources import ToolSource
from loopbox.agent.transcript import Transcript
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.trash import throw_away
from loopbox.base.tree import remove_tree
from loopbox.record.events import Busy, Entry, Event, Inputs, Kind, Resumed, Started
from loopbox.record.ledger import Ledger
from loopbox.record.store import RunFolder, all_runs, append, temporary_runs_folder
from loopbox.settings.config import Options, changed, make_job
from loopbox.settings.job import Job
from loopbox.settings.stored import key_names, storable, with_keys

from .disk import DiskQuota
from .hooks import HookRunner
from .inputs import read_inputs, reread_inputs
from .provenance import confined, is_own, require_plain_files, seal
from .secrets import masked, masker, secret_values


@dataclass(frozen=True)
class Caller:
    """What whoever starts a run may supply beside the job."""

    deadline: Deadline = field(default_factory=Deadline)
    """Interrupt it to stop the run."""
    listen: Callable[[Entry], None] = lambda entry: None
    confirm: Confirm | None = None
    tools: Sequence[ToolSource] = ()
    """Beside those of the box."""
    model: Model | None = None
    """Takes the place of the job's."""
    pause: Pause | None = None
    """Shared by runs that should wait out a rate limit together."""
    runs: Path | None = None
    """Where to make the run's folder, if not in loopbox's home."""
    exclude: tuple[Path, ...] = ()
    """Folders of the caller's that must not be copied, should they lie in the source."""
    attended: bool = False
    """A person steers the run, so no clock runs for it as a whole."""


class Run:
    """Only the steps of `lifecycle` take a whole run. They hand each part what it uses."""

    def __init__(self, job: Job, caller: Caller, folder: RunFolder, ledger: Ledger, trace: BinaryIO) -> None:
        self.job, self.caller, self.folder, self.ledger = job, caller, folder, ledger
        self.secrets = secret_values(job.secret)
        self.mask = masker(self.secrets)
        self.stopper = Deadline(parent=caller.deadline)
        """Interrupted by the caller, or by the quota when the disk fills."""
        self.quota = DiskQuota(folder, job.max_workspace_size, job.min_free_disk, self.stopper)
        self.hooks = HookRunner(job.hooks, ledger, self.emit, self.mask)
        self._trace = trace
        self._lock = threading.RLock()

    @property
    def id(self) -> str:
        return self.ledger.started.id

    @property
    def inputs(self) -> Inputs:
        return self.ledger.started.inputs

    @property
    def transcript(self) -> Transcript:
        return self.ledger.transcript

    @property
    def attended(self) -> bool:
        return self.ledger.started.kind == "chat" or self.caller.attended

    def emit(self, event: Event) -> None:
        """On disk first, then acted on. Safe from any thread; events that come after the run's end are dropped."""
        event = masked(event, self.mask)
        with self._lock:
            if self._trace.closed:
                return
            entry = Entry(time.time(), event)
            if not isinstance(event, Delta | Busy):
                append(self._trace, entry)
                self.ledger.apply(entry)
            with suppress(OSError):  # A closed terminal or pipe is no reason to lose the work.
                self.caller.listen(entry)

    def emit_last(self, event: Event) -> None:
        """For what the receipt must say even if the disk has no room for it in the trace."""
        try:
            self.emit(event)
        except OSError:
            self.ledger.apply(Entry(time.time(), event))

    def busy(self, text: str) -> None:
        self.emit(Busy(self.mask(text)))

    @contextmanager
    def discarded(self) -> Iterator[None]:
        """For a run that gets no receipt: a breach of the quota is raised, and the folder goes at the end."""
        try:
            yield
        except BaseException:
            if self.quota.breach:
                raise self.quota.breach from None
            raise
        finally:
            throw_away(self.folder.path)


@contextmanager
def new_run(job: Job, caller: Caller, kind: Kind = "run", inputs: Inputs | None = None, **facts: Any) -> Iterator[Run]:
    """Bad input raises InputError, and leaves no folder behind unless work has begun. `facts` are for `Started`."""
    inputs = inputs or read_inputs(job, kind, caller.model is not None)
    folder, ledger = RunFolder.create(caller.runs), Ledger()
    try:
        with folder.held(), folder.appending() as trace:
            run = Run(job, caller, folder, ledger, trace)
            stored = storable(job)
            facts |= {"seal": seal(folder, stored, inputs), "key_names": key_names(job)}
            run.emit(Started(folder.path.name, kind, stored, inputs, __version__, **facts))
            yield run
    except (InputError, OSError) as error:
        if not (ledger.has_work if isinstance(error, InputError) else ledger.started_at):
            remove_tree(folder.path)
        raise


@contextmanager
def temporary_run(job: Job, caller: Caller, inputs: Inputs | None = None) -> Iterator[Run]:
    """One that is never listed, and goes when it ends."""
    for killed in [run for run in all_runs(temporary_runs_folder()) if not run.live]:
        remove_tree(killed.path)
    with new_run(job, replace(caller, runs=temporary_runs_folder()), "unrecorded", inputs) as run, run.discarded():
        yield run


@contextmanager
def resumed_run(
    folder: RunFolder,
    changes: Options,
    caller: Caller,
    *,
    users: Options | None = None,
    trust: bool = False,
    needs_model: bool = True,
) -> Iterator[Run]:
    """The run in `folder`, with `changes` to its settings. `users` are the settings that the user has anyway.

    Unless the user gives `trust`, a folder from elsewhere gets no more of this machine than they have set themselves.
    """
    if not trust:
        require_plain_files(folder)
    with folder.held():
        ledger, users = folder.ledger(), users or {}
        stored = with_keys(ledger.started.job, ledger.started.key_names, users)
        foreign = not (trust or is_own(folder, ledger))
        job = make_job(confined(folder, ledger, stored, changes, users) if foreign else changed(stored, changes))
        inputs = reread_inputs(job, ledger.started, changes, caller.model is not None or not needs_model)
        from_elsewhere = foreign or (ledger.started.from_elsewhere and not trust)
        with folder.appending() as trace:
            run, stored = Run(job, caller, folder, ledger, trace), storable(job)
            run.emit(Resumed(stored, inputs, seal(folder, stored, inputs), key_names(job), from_elsewhere))
            yield run

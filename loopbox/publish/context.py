"""What all jobs of one command share: what was asked, the record, and the forges."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import some
from loopbox.base.tree import remove_tree
from loopbox.batch.exports import append_line, as_line
from loopbox.record.published import PUBLISHED, Publication, read_published
from loopbox.record.store import RunFolder
from loopbox.workspaces.source.sites import Site

if TYPE_CHECKING:
    from loopbox.forges.base import Forge, Pull

T = TypeVar("T")
R = TypeVar("R")
_SCRATCH = "publishing"


@dataclass(frozen=True)
class PublishOptions:
    remote: str | None = None
    base: str | None = None
    push_only: bool = False
    title: str | None = None
    message: str | None = None
    draft: bool = False
    labels: Sequence[str] = ()
    reviewers: Sequence[str] = ()
    allow: Sequence[str] = ()
    allow_unchecked: bool = False
    repair: bool = False
    trust: bool = False
    config: Path | None = None
    workers: int = 4


@dataclass
class Context:
    folder: Path
    """The run's, or the batch's."""
    options: PublishOptions
    deadline: Deadline
    say: Callable[[str], None]
    scratch: Path
    records: dict[tuple[str, str], Publication]
    _forges: dict[Site, "Forge"] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def runs(self) -> Path:
        """Where its checks and repairs are kept, apart from the user's own runs."""
        return self.scratch.with_name("runs")

    def finished_run(self, name: str | None) -> RunFolder | None:
        """One of `runs`."""
        run = RunFolder(self.runs / name) if name and name.isalnum() else None
        return run if run and run.finished else None

    def save(self, record: Publication, **changes: Any) -> Publication:
        record, key = record.model_copy(update=changes), (record.name, record.job)
        with self._lock:
            if record != self.records.get(key):
                append_line(self.folder / PUBLISHED, as_line(record.model_dump(exclude_defaults=True)))
            self.records[key] = record
        return record

    def save_pull(self, record: Publication, pull: "Pull", **changes: Any) -> Publication:
        return self.save(record, state=pull.state, number=pull.number, url=pull.url, **changes)

    def latest(self, record: Publication) -> Publication:
        return self.records.get((record.name, record.job), record)

    def branch_name(self, given: str | None) -> str:
        """The one that was given, or the only one that was published from this folder."""
        names = sorted({name for (name, _), record in self.records.items() if record.commit})
        if given or len(names) == 1:
            return given or names[0]
        known = f" So far there are {some(names)}." if names else ""
        raise InputError(f"Say which branch, with --branch NAME.{known}")

    def forge(self, site: Site) -> "Forge":
        from loopbox.forges import open_forge  # A plain push needs no HTTP.

        with self._lock:
            if site not in self._forges:
                self._forges[site] = open_forge(site, self.deadline, self.say)
            return self._forges[site]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Side by side, with the results in order."""
        with ThreadPoolExecutor(self.options.workers) as pool:
            try:
                return [self.deadline.result(future) for future in [pool.submit(work, item) for item in items]]
            finally:
                pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        for forge in self._forges.values():
            forge.close()


@contextmanager
def publishing(
    folder: Path, options: PublishOptions, deadline: Deadline, say: Callable[[str], None]
) -> Iterator[Context]:
    """Holds the folder's lock, so that one command at a time publishes from it."""
    scratch = folder.absolute() / _SCRATCH
    with ExitStack() as stack:
        try:
            stack.enter_context(folders.locked(scratch / "lock"))
        except BlockingIOError:
            raise InputError(f"Another publish or status is at work in {folder}. Wait for it.") from None
        if (folder / PUBLISHED).is_symlink() or scratch.is_symlink():
            raise InputError(f"{folder} has a link in the place of a file of loopbox's. Remove that link.")
        remove_tree(scratch / "work")
        (scratch / "work").mkdir()
        stack.callback(remove_tree, scratch / "work")
        context = Context(folder, options, deadline, say, scratch / "work", read_published(folder))
        stack.callback(context.close)
        yield context

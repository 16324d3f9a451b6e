"""What all jobs of one command share: what was asked, the record, and the forges."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import some
from loopbox.base.tree import remove_tree
from loopbox.batch.exports import append_line, as_line
from loopbox.record.published import PUBLISHED, Publication, read_published
from loopbox.workspaces.git import Git, users_environment
from loopbox.workspaces.source.sites import Site

if TYPE_CHECKING:
    from loopbox.forges.base import Forge

T = TypeVar("T")
R = TypeVar("R")
_SCRATCH = "publishing"


@dataclass(frozen=True)
class Wishes:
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
    wishes: Wishes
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

    def note(self, record: Publication, **changes: Any) -> Publication:
        record, key = record.model_copy(update=changes), (record.name, record.job)
        with self._lock:
            if record != self.records.get(key):
                append_line(self.folder / PUBLISHED, as_line(record.model_dump(exclude_defaults=True)))
            self.records[key] = record
        return record

    def latest(self, record: Publication) -> Publication:
        return self.records.get((record.name, record.job), record)

    def branch_name(self, given: str | None) -> str:
        """The one that was given, or the only one that was published from this folder."""
        names = sorted({name for (name, _), record in self.records.items() if record.commit})
        if given or len(names) == 1:
            return given or names[0]
        raise InputError("Say which branch, with --branch NAME." + f" So far there are {some(names)}." * bool(names))

    def forge(self, site: Site) -> "Forge":
        from loopbox.forges import open_forge  # A plain push needs no HTTP.

        with self._lock:
            if site not in self._forges:
                self._forges[site] = open_forge(site, self.deadline, self.say)
            return self._forges[site]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(self.wishes.workers) as pool:
            try:
                return [self.deadline.result(future) for future in [pool.submit(work, item) for item in items]]
            finally:
                pool.shutdown(cancel_futures=True)

    @cached_property
    def git_settings(self) -> dict[str, str]:
        """The user's own."""
        return settings_of(Git(Path(os.devnull)), self.deadline)

    def close(self) -> None:
        for forge in self._forges.values():
            forge.close()


def settings_of(git: Git, deadline: Deadline) -> dict[str, str]:
    """Reading them runs nothing."""
    listing = Git(git.directory, users_environment()).line("config", "-z", "--list", deadline=deadline) or ""
    return dict(row.partition("\n")[::2] for row in listing.split("\0"))


@contextmanager
def publishing(folder: Path, wishes: Wishes, deadline: Deadline, say: Callable[[str], None]) -> Iterator[Context]:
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
        context = Context(folder, wishes, deadline, say, scratch / "work", read_published(folder))
        stack.callback(context.close)
        yield context

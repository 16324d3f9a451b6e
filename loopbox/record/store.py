"""Run folders. The trace is only appended to; the patch and the receipt are replaced whole.

A folder is self-contained and may be moved. Whoever writes to one holds its lock, which dies with its holder.
"""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TypeVar

from loopbox.base import folders
from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.source import Origin, is_url
from loopbox.workspaces.source.listing import locate

from .events import FORMAT, Copied, Entry, Resumed, Started, from_line, to_line
from .ledger import PATCH_FILE, Ledger
from .receipt import Receipt, to_json

T = TypeVar("T")
_TRACE, _RECEIPT, _LOCK = "trace.jsonl", "receipt.json", "lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, parent: Path | None = None) -> "RunFolder":
        path = (parent or runs_folder()).absolute() / secrets.token_hex(6)
        try:
            path.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.parent.mkdir(exist_ok=True, mode=0o700)
            path.mkdir(mode=0o700)
        except OSError as error:
            remedy = "Set LOOPBOX_HOME to a folder that you can write to."
            raise InputError(f"Cannot make a run folder in {path.parent}: {error.strerror}. {remedy}") from None
        return cls(path)

    @property
    def trace(self) -> Path:
        return self.path / _TRACE

    @property
    def lock(self) -> Path:
        return self.path / _LOCK

    @property
    def baseline(self) -> Path:
        return self.path / "baseline.git"

    @property
    def workspace(self) -> Path:
        """Exists only while it is whole: it comes and goes by rename. One that is left behind has unsaved work."""
        return self.path / "workspace"

    @property
    def scratch(self) -> Path:
        """Copies that nothing depends on."""
        return self.path / "scratch"

    @property
    def synced(self) -> Path:
        """Exists only while it is whole: what is about to replace the baseline and the patch."""
        return self.path / "synced"

    def laid_out(self, digest: str) -> Path:
        """The patch of a `LaidOut`."""
        return self.path / f"laid-out-{re.sub('[^0-9a-f]', '', digest)[:16]}.diff"

    @property
    def finished(self) -> bool:
        return (self.path / _RECEIPT).is_file()

    @property
    def live(self) -> bool:
        try:
            with folders.locked(self.path / _LOCK):
                return False
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def require_ended(self) -> None:
        """The patch is written when a run ends."""
        if self.finished or (not self.live and self.ledger().stop):
            return
        if self.live:
            raise InputError(f"The run {self.path.name} is still running, so it has no patch yet. Wait for it.")
        raise InputError(f"The run {self.path.name} was killed before it saved its patch. Run `loopbox resume` on it.")

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:  # A short wait, since asking whether a run is live takes its lock for a moment.
                stack.enter_context(folders.locked(self.path / _LOCK, Deadline(0.5)))
            except Cancelled:
                raise InputError(f"The run {self.path.name} is still running. Wait for it, or stop it.") from None
            yield

    @contextmanager
    def appending(self) -> Iterator[BinaryIO]:
        """The trace, ready for `append`. The receipt goes, since it no longer tells how the run ended."""
        (self.path / _RECEIPT).unlink(missing_ok=True)
        with open(self.trace, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            yield file

    def entries(self) -> Iterator[Entry]:
        """The trace's events. A line that a kill or a full disk tore off is passed over; any other damage is not."""
        with self._open_trace() as file:
            torn = 0
            for number, line in enumerate(file, 1):
                try:
                    entry = _plausible(from_line(line))
                except ValueError:
                    torn = torn or number
                    continue
                if torn and entry and not isinstance(entry.event, Resumed):
                    raise self._damaged(torn)
                if entry:
                    torn = 0
                    yield entry

    def ledger(self) -> Ledger:
        ledger, entries = Ledger(), self.entries()
        first = next(entries, None)
        if first is None or not isinstance(first.event, Started):
            raise InputError(f"The run in {self.path} never got started. Start it again.")
        self._known_format(first.event.format)
        try:
            ledger.apply(first)
            for entry in entries:
                ledger.apply(entry)
            ledger.receipt(self.path)  # The stored job is untyped until here.
        except (IndexError, ValueError, TypeError, OverflowError) as error:
            raise self._damaged(None) from error
        return ledger

    def receipt(self) -> Receipt:
        """For a run that is live or was killed, what the trace says so far."""
        try:
            fields = json.loads((self.path / _RECEIPT).read_bytes())
            self._known_format(fields["format"])
            receipt = _plausible(Receipt.model_validate({**fields, "dir": self.path}))
            if receipt.started:
                datetime.fromisoformat(receipt.started).astimezone()
            return receipt
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return self.ledger().receipt(self.path)

    def origin(self) -> Origin | None:
        """Reads only the start of the trace."""
        with suppress(InputError):
            events = [entry.event for entry in islice(self.entries(), 10)]
            if origin := next((event.origin for event in events if isinstance(event, Copied)), None):
                return origin
            # It has not got as far as its copy. It is still the latest, and an older patch must not stand in for it.
            if events and isinstance(events[0], Started):
                if is_url(repo := str(events[0].job.get("repo"))):
                    return Origin(repo, None, "", None)
                if os.path.isabs(repo):
                    place = locate(repo)
                    return Origin(repo, str(place.root), place.prefix, None)
        return None

    def remark_on_edit(self) -> str | None:
        """What to tell whoever is shown the verdict, if the patch is no longer the one that earned it."""
        if not (self.finished and was_edited(self.ledger(), self.patch())):
            return None
        return f"{PATCH_FILE} was edited after the run, so the verdict is not about it. Use `loopbox verify --patch`."

    def patch(self) -> bytes:
        try:
            return (self.path / PATCH_FILE).read_bytes()
        except FileNotFoundError:
            return b""

    def save_patch(self, data: bytes) -> None:
        folders.write_whole(self.path / PATCH_FILE, data)

    def save_receipt(self, receipt: Receipt) -> None:
        folders.write_whole(self.path / _RECEIPT, to_json(receipt).encode() + b"\n")

    def _open_trace(self) -> BinaryIO:
        try:
            return self.trace.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {self.trace}: {error.strerror}. See `loopbox ls` for your runs.") from None

    def _known_format(self, number: int) -> None:
        if number > FORMAT:
            raise InputError(f"The run in {self.path} has format {number}. Upgrade loopbox to open it.")

    def _damaged(self, line: int | None) -> InputError:
        where = f" at line {line}" if line else ""
        return InputError(f"{self.trace} is damaged{where}. Restore it, or use the run's {PATCH_FILE} as it is.")


def _plausible(value: T) -> T:
    """ValueError for a figure that sums and charts would choke on. Dicts are a model's or a user's, and only shown."""
    if isinstance(value, int | float) and not abs(value) < 1e100:
        raise ValueError("not a figure")
    for part in value if isinstance(value, tuple | list) else getattr(value, "__dict__", {}).values():
        _plausible(part)
    return value


def append(trace: BinaryIO, entry: Entry) -> None:
    """Add a whole line or nothing: what a full disk cuts short is taken back."""
    line, size = to_line(entry).encode() + b"\n", os.fstat(trace.fileno()).st_size
    if isinstance(entry.event, Resumed) and size and os.pread(trace.fileno(), 1, size - 1) != b"\n":
        line = b"\n" + line
    try:
        while line:
            line = line[trace.write(line) :]
    except OSError:
        trace.truncate(size)
        raise


def runs_folder() -> Path:
    return folders.home() / "runs"


def temporary_runs_folder() -> Path:
    """For the runs behind a replay, a probe or a shell. They are not listed, and are removed when they end."""
    return folders.home() / "replays"


def all_runs(parent: Path | None = None) -> list[RunFolder]:
    """The most recently active first."""
    found = []
    for trace in (parent or runs_folder()).glob(f"*/{_TRACE}"):
        try:
            found.append((trace.stat().st_mtime_ns, trace.parent))
        except FileNotFoundError:
            continue
    return [RunFolder(path) for _, path in sorted(found, reverse=True)]


def find_run(name: str) -> RunFolder:
    """By id, the start of an id, `last`, or the path of a run folder."""
    if name != "last" and os.path.isfile(os.path.join(name, _TRACE)):
        return RunFolder(Path(name).absolute())
    runs = all_runs()
    matches = runs[:1] if name == "last" else [run for run in runs if name and run.path.name.startswith(name)]
    if len(matches) > 1:
        some = ", ".join(run.path.name for run in matches[:5])
        raise InputError(f"{name!r} fits {len(matches)} runs ({some}). Give more of the id.")
    if not matches:
        what = "no run yet" if name == "last" else f"no run {one_line(name)!r}"
        raise InputError(f"There is {what} in {runs_folder()}. See `loopbox ls`, or give a run folder's path.")
    return matches[0]


def was_edited(ledger: Ledger, patch: bytes) -> bool:
    return Patch(patch).digest != ledger.saved.patch if ledger.saved else bool(patch)

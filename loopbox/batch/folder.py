"""A batch's output folder. It is self-contained, may be moved, and has one writer at a time.

The journal and the run folders are the record. The results, the table and the patches are made from those, and are
made again whenever a batch starts or ends, so damage to them loses nothing.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from loopbox import __version__
from loopbox.base import folders
from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line
from loopbox.base.tree import remove_tree
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.report.results import MARKER, RESULTS

from .exports import COLUMNS, append_line, as_csv, as_line, csv_line
from .journal import Attempt, Journal
from .patches import PATCHES, PatchCopies
from .predictions import prediction
from .progress import outcome_of
from .read.jobs import ListedJob
from .read.naming import file_names

FORMAT = 1
_JOURNAL, _TABLE, _PREDICTIONS, _RUNS, _LOCK = "journal.jsonl", "results.csv", "predictions.jsonl", "runs", "lock"


class BatchFolder:
    """It only reads. `writing_to` gives one that writes too."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))
        self.runs = self.path / _RUNS
        _check_folder(self.path)
        self.journal = Journal(self.path / _JOURNAL)

    def run_of(self, attempt: Attempt) -> RunFolder | None:
        there = re.fullmatch(r"\w+", attempt.run) and (self.runs / attempt.run).is_dir()
        return RunFolder(self.runs / attempt.run) if there else None

    def refreshed(self, attempt: Attempt) -> Attempt:
        """As its run's folder has it: the batch may have been killed, or the run resumed by hand."""
        if attempt.best:
            attempt = attempt.model_copy(update={"best": self.refreshed(attempt.best)})
        with suppress(InputError):
            if run := self.run_of(attempt):
                return attempt.ended(run.receipt())
        return attempt


class WritableBatchFolder(BatchFolder):
    def __init__(self, path: Path, notice: Callable[[str], None]) -> None:
        super().__init__(path)
        self._notice, self._lock = notice, threading.Lock()
        self._patches = PatchCopies(self.path, self._last_patches(), notice)

    def mark(self, file: str, jobs: int, stopped: str | None = None) -> None:
        _write_marker(self.path, file, jobs, stopped)

    def drop_copies(self, attempt: Attempt) -> None:
        """Remove the working copies that a killed run left, once nothing will go on with it."""
        with suppress(InputError), ExitStack() as stack:
            if run := self.run_of(attempt):
                stack.enter_context(run.held())
                for copy in (run.workspace, run.scratch, *run.path.glob(".box-*")):
                    remove_tree(copy)

    def add_result(self, job: ListedJob, attempt: Attempt) -> None:
        """So that the results can be followed as they come."""
        if receipt := attempt.chosen.receipt:
            line = as_line(self._result(job, attempt, receipt))
            with self._lock:
                append_line(self.path / RESULTS, line)

    def write_results(self, results: Iterable[tuple[ListedJob, Attempt]], *, with_predictions: bool) -> None:
        """Make the results, the table, the patches and the predictions say exactly this."""
        patches = set[str]()
        with ExitStack() as stack:
            lines, table = (stack.enter_context(folders.replacing(self.path / name)) for name in (RESULTS, _TABLE))
            predictions = stack.enter_context(folders.replacing(self.path / _PREDICTIONS)) if with_predictions else None
            table.write(csv_line(COLUMNS))
            for job, attempt in results:
                if not (receipt := attempt.chosen.receipt):
                    continue
                result = self._result(job, attempt, receipt)
                lines.write(as_line(result))
                table.write(as_csv(result))
                if patch_file := result["patch_file"]:
                    patches.add(Path(patch_file).name)
                if predictions and job.is_instance:
                    predictions.write(self._prediction_line(attempt.chosen, receipt, patch_file))
        self._patches.remove_all_but(patches)

    def _result(self, job: ListedJob, attempt: Attempt, receipt: Receipt) -> dict[str, Any]:
        """`attempt` is the job's last, and `receipt` that of the chosen one."""
        chosen = attempt.chosen
        return {
            "job": job.id,
            **receipt.model_dump(exclude={"steps"}),
            "dir": self.runs / chosen.run if chosen.run else None,
            "outcome": outcome_of(receipt),
            "attempts": attempt.number,
            "total_cost_usd": attempt.spent,
            "patch_file": self._copy_patch(job, chosen) if receipt.files_changed else None,
        }

    def _copy_patch(self, job: ListedJob, attempt: Attempt) -> str | None:
        name = f"{job.file_name}.diff"
        if run := self.run_of(attempt):
            self._patches.write(name, run.patch())
        return f"{PATCHES}/{name}" if (self._patches.path / name).is_file() else None

    def _last_patches(self) -> Iterator[tuple[str, bytes]]:
        runs = {attempt.job: self.run_of(attempt.chosen) for attempt in self.journal}
        for name, run in zip(file_names(list(runs)), runs.values(), strict=True):
            if run and (patch := run.patch()):
                yield f"{name}.diff", patch

    def _prediction_line(self, attempt: Attempt, receipt: Receipt, patch_file: str | None) -> bytes:
        patch = (self.path / patch_file).read_bytes() if patch_file else b""
        try:
            return as_line(prediction(attempt.job, receipt.model, patch, self.run_of(attempt)))
        except LoopboxError as error:
            self._notice(f"{one_line(attempt.job)} has no prediction: {error}")
            return b""


@contextmanager
def writing_to(path: Path, notice: Callable[[str], None]) -> Iterator[WritableBatchFolder]:
    """All that is written is private, as run folders are, whoever may read `path` itself."""
    with ExitStack() as stack:
        try:
            _check_folder(path)
            stack.enter_context(folders.locked(path / _LOCK))
            if not (path / MARKER).exists():  # First, or a kill would leave files that pass for the user's.
                _write_marker(path, "", 0, None)
            for torn in (*path.glob(".writing-*"), *path.glob(f"{PATCHES}/.writing-*")):
                torn.unlink()
            folder = WritableBatchFolder(path, notice)
            for name in (_LOCK, _JOURNAL, PATCHES, _RUNS):
                with suppress(FileNotFoundError, PermissionError):  # Some file systems have no modes.
                    (path / name).chmod((path / name).stat().st_mode & 0o700)
        except BlockingIOError:
            raise InputError(f"Another batch is writing to {path}. Wait for it, or give another --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}. Give --out another folder.") from None
        yield folder


def _write_marker(path: Path, file: str, jobs: int, stopped: str | None) -> None:
    marker = {"format": FORMAT, "version": __version__, "file": file, "jobs": jobs, "stopped": stopped}
    folders.write_whole(path / MARKER, json.dumps(marker, indent=2).encode() + b"\n")


def _check_folder(path: Path) -> None:
    """Files of the user's are never written over."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give --out a folder.")
    try:
        number = int(json.loads((path / MARKER).read_bytes())["format"])
    except (OSError, ValueError, LookupError, TypeError):
        number = FORMAT
        names = (MARKER, _JOURNAL, RESULTS, _TABLE, _PREDICTIONS, PATCHES, _RUNS, "report.html")
        if taken := [name for name in names if os.path.lexists(path / name)]:
            remedy = "Give --out a new folder."
            raise InputError(f"{path} is no batch's folder, and already has {taken[0]}. {remedy}") from None
    if number > FORMAT:
        raise InputError(f"The batch in {path} has format {number}. Upgrade loopbox to go on with it.")

"""A batch's output folder. It is self-contained, may be moved, and has one writer at a time.

The journal and the run folders are the record. The results, the table and the patches are made from those, and are
made again whenever a batch starts or ends, so damage to them loses nothing.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from loopbox import __version__
from loopbox.base import folders
from loopbox.base.errors import InputError
from loopbox.base.tree import remove_tree
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder
from loopbox.report.results import MARKER, RESULTS

from .exports import COLUMNS, append_line, as_csv, as_line, csv_line
from .journal import Attempt, Journal
from .read import swebench

FORMAT = 1
_JOURNAL, _TABLE = "journal.jsonl", "results.csv"
_PREDICTIONS, _PATCHES, _RUNS = "predictions.jsonl", "patches", "runs"


class Named(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def file_name(self) -> str:
        """Safe on any file system, and no other job's."""

    @property
    def is_instance(self) -> bool:
        """Of SWE-bench."""


class BatchFolder:
    """Making one only reads. Write inside `opened`."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))
        self.runs = self.path / _RUNS
        _check_folder(self.path)
        self.journal = Journal(self.path / _JOURNAL)
        self._lock = threading.Lock()

    @classmethod
    @contextmanager
    def opened(cls, path: Path) -> Iterator["BatchFolder"]:
        with ExitStack() as stack:
            try:
                _check_folder(path)
                stack.enter_context(folders.locked(path / "lock"))
            except BlockingIOError:
                raise InputError(f"Another batch is writing to {path}. Wait for it, or give another --out.") from None
            except OSError as error:
                raise InputError(f"Cannot write to {path}: {error.strerror}. Give --out another folder.") from None
            for torn in (*path.glob(".writing-*"), *path.glob(f"{_PATCHES}/.writing-*")):
                torn.unlink()
            yield cls(path)

    def mark(self, file: str, jobs: int, stopped: str | None = None) -> None:
        marker = {"format": FORMAT, "version": __version__, "file": file, "jobs": jobs, "stopped": stopped}
        folders.write_whole(self.path / MARKER, json.dumps(marker, indent=2).encode() + b"\n")

    def run_of(self, attempt: Attempt) -> RunFolder | None:
        there = re.fullmatch(r"\w+", attempt.run) and (self.runs / attempt.run).is_dir()
        return RunFolder(self.runs / attempt.run) if there else None

    def refreshed(self, attempt: Attempt) -> Attempt:
        """As its run's folder has it: the batch may have been killed, or the run resumed by hand."""
        with suppress(InputError):
            if run := self.run_of(attempt):
                return attempt.ended(run.receipt())
        return attempt

    def drop_copies(self, attempt: Attempt) -> None:
        """Remove the working copies that a killed run left, once nothing will go on with it."""
        with suppress(InputError), ExitStack() as stack:
            if run := self.run_of(attempt):
                stack.enter_context(run.held())
                for copy in (run.workspace, run.scratch, *run.path.glob(".box-*")):
                    remove_tree(copy)

    def add_result(self, job: Named, attempt: Attempt) -> None:
        """So that the results can be followed as they come."""
        if attempt.receipt:
            line = as_line(self._result(job, attempt, attempt.receipt))
            with self._lock:
                append_line(self.path / RESULTS, line)

    def publish(self, results: Iterable[tuple[Named, Attempt]]) -> None:
        """Make the results, the table, the patches and the predictions say exactly this."""
        (self.path / _PATCHES).mkdir(exist_ok=True)
        unclaimed, predictions = set(os.listdir(self.path / _PATCHES)), None
        with ExitStack() as stack:
            lines, table = (stack.enter_context(folders.replacing(self.path / name)) for name in (RESULTS, _TABLE))
            table.write(csv_line(COLUMNS))
            for job, attempt in results:
                if not attempt.receipt:
                    continue
                result = self._result(job, attempt, attempt.receipt)
                lines.write(as_line(result))
                table.write(as_csv(result))
                patch = result["patch_file"] and self.path / result["patch_file"]
                unclaimed.discard(patch and patch.name)
                if job.is_instance:
                    predictions = predictions or stack.enter_context(folders.replacing(self.path / _PREDICTIONS))
                    data = patch.read_bytes() if patch else b""
                    predictions.write(as_line(swebench.prediction(job.id, attempt.receipt.model, data)))
        if not predictions:
            (self.path / _PREDICTIONS).unlink(missing_ok=True)
        for name in unclaimed:
            if name.endswith(".diff"):
                (self.path / _PATCHES / name).unlink()

    def _result(self, job: Named, attempt: Attempt, receipt: Receipt) -> dict[str, Any]:
        return {
            "job": job.id,
            **receipt.model_dump(exclude={"steps"}),
            "dir": self.runs / attempt.run if attempt.run else None,
            "attempts": attempt.number,
            "total_cost_usd": attempt.spent,
            "patch_file": self._copy_patch(job, attempt) if receipt.files_changed else None,
        }

    def _copy_patch(self, job: Named, attempt: Attempt) -> str | None:
        name = f"{_PATCHES}/{job.file_name}.diff"
        copy = self.path / name
        if run := self.run_of(attempt):
            data = run.patch()
            if not (copy.is_file() and copy.read_bytes() == data):
                folders.write_whole(copy, data)
        return name if copy.is_file() else None


def _check_folder(path: Path) -> None:
    """Files of the user's are never written over."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give --out a folder.")
    try:
        number = int(json.loads((path / MARKER).read_bytes())["format"])
    except (OSError, ValueError, LookupError, TypeError):
        number = FORMAT
        names = (MARKER, _JOURNAL, RESULTS, _TABLE, _PREDICTIONS, _PATCHES, _RUNS, "report.html")
        if taken := [name for name in names if os.path.lexists(path / name)]:
            remedy = "Give --out a new folder."
            raise InputError(f"{path} is no batch's folder, and already has {taken[0]}. {remedy}") from None
    if number > FORMAT:
        raise InputError(f"The batch in {path} has format {number}. Upgrade loopbox to go on with it.")

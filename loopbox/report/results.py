"""Reading a batch's folder, which may have been moved, be half written, or still be growing."""

import difflib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError

from loopbox.base.errors import InputError
from loopbox.base.text import one_line, some
from loopbox.record.events import FORMAT
from loopbox.record.receipt import Receipt
from loopbox.record.store import RunFolder, find_run

RESULTS, MARKER = "results.jsonl", "batch.json"


class BatchInfo(BaseModel, frozen=True):
    format: int = FORMAT
    file: str = ""
    jobs: int = 0
    """How many the file has. Those that have not ended have no result."""
    stopped: str | None = None


class _Row(Receipt):
    job: str
    attempts: int = 1
    total_cost_usd: float | None = None


@dataclass(frozen=True)
class JobResult:
    job: str
    receipt: Receipt
    """Of the job's last run, without its steps."""
    run: RunFolder | None
    """None if the job never became a run, or its folder is gone."""
    attempts: int
    cost_usd: float | None
    """Of all its attempts."""


def is_batch(folder: Path) -> bool:
    return os.path.isfile(folder / MARKER) or os.path.isfile(folder / RESULTS)


def read_batch(folder: Path) -> BatchInfo:
    if not is_batch(folder):
        raise InputError(f"{folder} is not a batch's folder. Give the one that `loopbox batch --out` named.")
    try:
        batch = BatchInfo.model_validate_json((folder / MARKER).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return BatchInfo()
    except (ValidationError, UnicodeError):
        raise InputError(f"{folder / MARKER} is damaged. Remove it to read the results without it.") from None
    if batch.format > FORMAT:
        raise InputError(f"The batch in {folder} has format {batch.format}. Upgrade loopbox to open it.")
    return batch


def read_results(folder: Path) -> Iterator[JobResult]:
    """One at a time, in the order that the jobs first appear. A job's last line counts."""
    read_batch(folder)
    if not (folder / RESULTS).exists():
        return
    with (folder / RESULTS).open("rb") as file:
        for number, offset in _last_lines(file, folder).values():
            file.seek(offset)
            try:
                row = _Row.model_validate(json.loads(file.readline()))
            except ValidationError:
                raise _damaged(folder, number) from None
            run = RunFolder(folder.absolute() / "runs" / row.id)
            found = run if re.fullmatch(r"\w{1,64}", row.id) and run.trace.is_file() else None
            receipt = row.model_copy(update={"dir": found and found.path})
            cost = row.total_cost_usd if "total_cost_usd" in row.model_fields_set else row.usage.cost_usd
            yield JobResult(row.job, receipt, found, row.attempts, cost)


def run_named(name: str | None, batch: Path | None) -> RunFolder:
    """With `batch`, the run that is the result of that job."""
    if batch is None:
        return find_run(name or "last")
    runs = {result.job: result.run or result.receipt.refusal for result in read_results(batch)}
    if name not in runs:
        if name in (None, "last"):
            raise InputError(f"With --batch, name a job. {batch} has results for {some(list(runs)) or 'none yet'}.")
        raise no_such_job(name or "", list(runs), f"{batch} has no result for a job")
    if not isinstance(run := runs[name], RunFolder):
        raise InputError(f"The job {one_line(name)} has no run. {one_line(run or 'Its folder is gone.', 500)}")
    return run


def no_such_job(name: str, jobs: Sequence[str], lack: str) -> InputError:
    near = difflib.get_close_matches(name[:200], jobs[:10_000], 3)
    hint = f" Did you mean {some(near)}?" if near else f" It has {some(jobs)}." if jobs else ""
    return InputError(f"{lack} {one_line(name)!r}.{hint}")


def _last_lines(file: IO[bytes], folder: Path) -> dict[str, tuple[int, int]]:
    places, offset = {}, 0
    for number, line in enumerate(file, 1):
        try:
            places[str(json.loads(line)["job"])] = number, offset
        except ValueError:
            # A kill can only tear the end off a line.
            if line.strip() and not line.startswith(b"{"):
                raise _damaged(folder, number) from None
        except (KeyError, TypeError, RecursionError):
            raise _damaged(folder, number) from None
        offset += len(line)
    return places


def _damaged(folder: Path, line: int) -> InputError:
    return InputError(f"{folder / RESULTS} is damaged at line {line}. Restore it, or remove that line.")

"""From the name of a run or a batch to its report, as text or as a file."""

from pathlib import Path

from loopbox.base.errors import InputError
from loopbox.base.folders import write_whole
from loopbox.record.store import RunFolder, find_run

from .batch import batch_html
from .history import read_history
from .markdown import batch_markdown, run_markdown
from .results import is_batch
from .run import REPORT, run_html

_RECORDS = ("trace.jsonl", "patch.diff", "receipt.json", "results.jsonl", "batch.json", "journal.jsonl")


def report_text(name: str, *, markdown: bool) -> str:
    return _text(_subject(name), Path.cwd(), markdown)


def write_report(name: str, out: Path | None, *, markdown: bool) -> Path:
    """`out` is a file or a folder. By default the report goes in the folder that it is about."""
    if out and out.resolve().name in _RECORDS and out.exists():
        raise InputError(f"{out} is a record of a run or a batch, which a report would replace. Give another --out.")
    subject = _subject(name)
    place = out.absolute() if out else subject.path if isinstance(subject, RunFolder) else subject
    path = place / ("report.md" if markdown else REPORT) if place.is_dir() else place
    data = _text(subject, path.parent, markdown).encode()
    try:
        # A link is followed only if the user named that very file: a folder from somebody else may hold one.
        if path == place:
            path.write_bytes(data)
        else:
            write_whole(path, data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another place with --out.") from None
    return path


def _subject(name: str) -> RunFolder | Path:
    """A run, or a batch's folder."""
    return Path(name).absolute() if name not in ("", "last") and is_batch(Path(name)) else find_run(name)


def _text(subject: RunFolder | Path, beside: Path, markdown: bool) -> str:
    if isinstance(subject, RunFolder):
        return (run_markdown if markdown else run_html)(read_history(subject))
    return batch_markdown(subject) if markdown else batch_html(subject, beside)

"""`--mount`: the run's own copy of some files of the host's. No box gets the originals, and a resume gets the same."""

import os
import posixpath
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.checks.spec import hidden_paths
from loopbox.record.events import Inputs
from loopbox.record.store import RunFolder
from loopbox.sandbox.policy import Copy
from loopbox.settings.job import Job
from loopbox.settings.values import split_mount
from loopbox.workspaces.source.credentials import is_credential

from .workspace import scratch_name

_MOUNTS = "mounts"


def kept_mounts(
    job: Job, folder: RunFolder, inputs: Inputs, exclude: Collection[Path], deadline: Deadline
) -> tuple[Copy, ...]:
    copies = []
    for number, (source, target) in enumerate(map(split_mount, job.mount)):
        kept, name = folder.path / _MOUNTS / str(number), posixpath.basename(target)
        if not kept.exists():
            (draft := scratch_name(folder)).mkdir()
            for path in mounted(job, inputs, source, exclude):
                deadline.check()
                copy = draft / name / path.relative_to(source)
                copy.mkdir() if path.is_dir() else shutil.copyfile(path, copy)
                copy.chmod(0o755 if os.stat(path).st_mode & 0o100 or path.is_dir() else 0o644)
            kept.parent.mkdir(exist_ok=True)
            draft.rename(kept)
        copies.append(Copy(kept / name, target))
    return tuple(copies)


def copy_mounts(old: RunFolder, new: RunFolder, job: Job) -> None:
    """Unless `job` names others than the old run did."""
    if job.mount and list(job.mount) == old.ledger().started.job.get("mount") and (old.path / _MOUNTS).is_dir():
        shutil.copytree(old.path / _MOUNTS, new.path / _MOUNTS)


def mounted(job: Job, inputs: Inputs, source: Path, exclude: Collection[Path] = ()) -> Iterator[Path]:
    """Each folder before what it holds. Links are followed. History, credentials, hidden tests and runs stay out."""
    if not (source.is_dir() or source.is_file()):
        raise InputError(f"--mount: there is no file or folder {one_line(str(source), 300)}.", setting="mount")
    unwanted = (*hidden_paths(inputs.checks, job.checks_file), *exclude, folders.home(), folders.cache())
    out, waiting, files, size = set(map(os.path.realpath, unwanted)), [source], 0, 0
    while waiting:
        path = waiting.pop()
        files, size = files + 1, size + path.stat().st_size
        if files > job.max_files or size > job.max_source_size:
            raise InputError(f"--mount {source} is past --max-files or --max-source-size. Name less, or raise that.")
        if not os.access(path, os.R_OK):
            raise InputError(f"--mount: {one_line(str(path), 300)} cannot be read. Check its permissions.")
        yield path
        for inner in sorted(path.iterdir()) if path.is_dir() else ():
            real, name = os.path.realpath(inner), inner.relative_to(source).as_posix()
            of_a_batch = os.path.exists(inner / "batch.json") and os.path.exists(inner / "lock")
            secret = inner.name == ".git" or of_a_batch or is_credential(name, inner.is_dir())
            loops = any(os.path.realpath(above) == real for above in inner.parents)
            if (inner.is_dir() or inner.is_file()) and not (secret or loops or real in out):
                waiting.append(inner)

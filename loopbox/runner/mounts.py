"""`--mount`: the run's own copy of some files of the host's. No box gets the originals, and a resume gets the same."""

import os
import posixpath
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from loopbox.base import folders
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import one_line, some
from loopbox.checks.spec import hidden_paths
from loopbox.record.events import Inputs
from loopbox.record.store import RunFolder
from loopbox.sandbox.policy import Copy
from loopbox.settings.job import Job
from loopbox.settings.values import split_mount
from loopbox.workspaces.source.credentials import is_credential

from .workspace import scratch_name

_MOUNTS = "mounts"
_SEARCHED_BYTES = 65_536


def kept_mounts(
    job: Job,
    folder: RunFolder,
    inputs: Inputs,
    exclude: Collection[Path],
    deadline: Deadline,
    say: Callable[[str], None],
) -> tuple[Copy, ...]:
    copies = []
    for number, (source, target) in enumerate(map(split_mount, job.mount)):
        kept, name = folder.path / _MOUNTS / str(number), posixpath.basename(target)
        if not kept.exists():
            (draft := scratch_name(folder)).mkdir()
            withheld: list[str] = []
            for path in mounted(job, inputs, source, exclude, withheld.append):
                deadline.check()
                copy = draft / name / path.relative_to(source)
                copy.mkdir() if path.is_dir() else shutil.copyfile(path, copy)
                copy.chmod(0o755 if os.stat(path).st_mode & 0o100 or path.is_dir() else 0o644)
            kept.parent.mkdir(exist_ok=True)
            draft.rename(kept)
            if withheld:
                remedy = "To give the box one of them, mount it by itself."
                say(f"Left out of {target}, as credentials or links that lead outside it: {some(withheld)}. {remedy}")
        copies.append(Copy(kept / name, target))
    return tuple(copies)


def copy_mounts(old: RunFolder, new: RunFolder, job: Job) -> None:
    """Unless `job` names others than the old run did."""
    if job.mount and list(job.mount) == old.ledger().started.job.get("mount") and (old.path / _MOUNTS).is_dir():
        shutil.copytree(old.path / _MOUNTS, new.path / _MOUNTS)


def require_mountable(source: Path) -> None:
    if not (os.path.isdir(source) or os.path.isfile(source)):
        raise InputError(f"--mount: there is no file or folder {one_line(str(source), 300)}.", setting="mount")


def mounted(
    job: Job,
    inputs: Inputs,
    source: Path,
    exclude: Collection[Path] = (),
    withhold: Callable[[str], None] = lambda name: None,
) -> Iterator[Path]:
    """Each folder before what it holds. History, hidden tests and runs stay out.

    So do credentials and links that lead out of `source`, whose names `withhold` is told. Other links are followed.
    """
    require_mountable(source)
    root = os.path.realpath(source)
    unwanted = (*hidden_paths(inputs.checks, job.checks_file), *exclude, folders.home(), folders.cache())
    out, files, size = set(map(os.path.realpath, unwanted)), 0, 0
    # Each with the real paths of its folders and itself.
    waiting: list[tuple[Path, tuple[str, ...]]] = [(source, (root,))]
    while waiting:
        path, trail = waiting.pop()
        files, size = files + 1, size + path.stat().st_size
        if files > job.max_files or size > job.max_source_size:
            raise InputError(f"--mount {source} is past --max-files or --max-source-size. Name less, or raise that.")
        if not os.access(path, os.R_OK | os.X_OK * (is_folder := path.is_dir())):
            raise InputError(f"--mount: {one_line(str(path), 300)} cannot be read. Check its permissions.")
        yield path
        for inner in sorted(path.iterdir()) if is_folder else ():
            real = os.path.join(trail[-1], inner.name)
            way = [real]
            if inner.is_symlink():  # It must not be a way around the rules, so all that lies above its target counts.
                real = os.path.realpath(inner)
                way += [str(up) for up in (Path(real), *Path(real).parents) if Path(root) in up.parents]
            if real in trail or any(step in out or _is_record(step) for step in way):
                continue
            if not real.startswith(os.path.join(root, "")) or any(map(_is_secret, way)):
                withhold(inner.relative_to(source).as_posix())
            elif os.path.isdir(real) or os.path.isfile(real):
                waiting.append((inner, (*trail, real)))


def _is_record(path: str) -> bool:
    """Git's, or a batch's."""
    return os.path.basename(path) == ".git" or all(os.path.exists(f"{path}/{name}") for name in ("batch.json", "lock"))


def _is_secret(path: str) -> bool:
    def content() -> bytes | None:
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return None
        with open(path, "rb") as file:
            return file.read(_SEARCHED_BYTES)

    return is_credential(path, os.path.isdir(path), content)

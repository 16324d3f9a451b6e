"""`--mount`: the run's own copy of some files of the host's. No box gets the originals, and a resume gets the same."""

import errno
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
    """The copies in the run's folder. The first call makes them."""
    copies = []
    for number, (source, target) in enumerate(map(split_mount, job.mount)):
        kept, name = folder.path / _MOUNTS / str(number), posixpath.basename(target)
        if not kept.exists():
            (draft := scratch_name(folder)).mkdir()
            withheld: list[str] = []
            for path in mounted(job, inputs, source, exclude, withheld.append):
                deadline.check()
                copy = draft / name / path.relative_to(source)
                if path.is_dir():
                    copy.mkdir()
                else:
                    shutil.copyfile(path, copy)
                copy.chmod(0o755 if os.stat(path).st_mode & 0o100 or path.is_dir() else 0o644)
            kept.parent.mkdir(exist_ok=True)
            draft.rename(kept)
            if withheld:
                remedy = "To give the box one of them, mount it by itself."
                say(f"Left out of {target}, as credentials or links that lead outside it: {some(withheld)}. {remedy}")
        copies.append(Copy(kept / name, target))
    return tuple(copies)


def copy_mounts(old: RunFolder, new: RunFolder, job: Job) -> None:
    """Gives a new run the old one's copies, unless `job` names other mounts."""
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
    """The paths that a mount holds, each folder before its contents. Git's history, hidden tests and runs stay out.

    So do credentials and links that lead out of `source`, whose names are given to `withhold`.
    """
    require_mountable(source)
    unwanted = (*hidden_paths(inputs.checks, job.checks_file), *exclude, folders.home(), folders.cache())
    size = 0
    try:
        for number, path in enumerate(_walk(source, set(map(os.path.realpath, unwanted)), withhold), 1):
            size += path.stat().st_size
            if number > job.max_files or size > job.max_source_size:
                limit = "--max-files" if number > job.max_files else "--max-source-size"
                raise InputError(f"--mount {source} is past {limit}. Mount less, or raise that.", setting="mount")
            if not os.access(path, os.R_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
            yield path
    except OSError as error:
        path_text = one_line(str(error.filename), 300)
        raise InputError(f"--mount cannot read {path_text}: {error.strerror}. Mend that, or mount less.") from error


def _walk(source: Path, unwanted: Collection[str], withhold: Callable[[str], None]) -> Iterator[Path]:
    """Follows the links that stay inside `source`, except one to a folder above itself, which would never end."""
    root = os.path.realpath(source)
    # Each path with its trail: the real paths of the folders that led to it, and last its own.
    waiting: list[tuple[Path, tuple[str, ...]]] = [(source, (root,))]
    while waiting:
        path, trail = waiting.pop()
        yield path
        for inner in sorted(path.iterdir()) if path.is_dir() else ():
            real = os.path.join(trail[-1], inner.name)
            judged = [real]
            if inner.is_symlink():  # A link must not get around the rules, so its target and that one's folders count.
                real = os.path.realpath(inner)
                judged += [str(up) for up in (Path(real), *Path(real).parents) if Path(root) in up.parents]
            if real in trail or any(one in unwanted or _is_record(one) for one in judged):
                continue
            if not real.startswith(os.path.join(root, "")) or any(map(_is_secret, judged)):
                withhold(inner.relative_to(source).as_posix())
            elif os.path.isdir(real) or os.path.isfile(real):
                waiting.append((inner, (*trail, real)))


def _is_record(path: str) -> bool:
    """Whether it is a git directory or a batch's folder."""
    return os.path.basename(path) == ".git" or all(os.path.exists(f"{path}/{name}") for name in ("batch.json", "lock"))


def _is_secret(path: str) -> bool:
    def content() -> bytes | None:
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return None
        with open(path, "rb") as file:
            return file.read(_SEARCHED_BYTES)

    return is_credential(path, os.path.isdir(path), content)

"""A run's own copy of its hidden tests, so that it is judged by the same ones before, after, and when resumed."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from loopbox.base.errors import InputError
from loopbox.checks.spec import Check, HiddenFile
from loopbox.record.store import RunFolder

from .workspace import scratch_name

_HIDDEN = "hidden"


def kept_checks(checks: Sequence[Check], folder: RunFolder) -> tuple[Check, ...]:
    """The checks, with their hidden files read from the run's folder."""
    return tuple(
        check.model_copy(
            update={"files": tuple(_kept(file, _place(folder, c, f), folder) for f, file in enumerate(check.files))}
        )
        for c, check in enumerate(checks)
    )


def not_yet_kept(checks: Sequence[Check], folder: RunFolder) -> list[Path]:
    """What `kept_checks` would read of the host."""
    return [
        file.source
        for c, check in enumerate(checks)
        for f, file in enumerate(check.files)
        if not _place(folder, c, f).exists()
    ]


def copy_kept(old: RunFolder, new: RunFolder) -> None:
    if (old.path / _HIDDEN).is_dir():
        shutil.copytree(old.path / _HIDDEN, new.path / _HIDDEN)


def _place(folder: RunFolder, check: int, file: int) -> Path:
    return folder.path / _HIDDEN / f"{check}-{file}"


def _kept(file: HiddenFile, kept: Path, folder: RunFolder) -> HiddenFile:
    if not kept.exists():
        copy = scratch_name(folder)
        try:
            shutil.copytree(file.source, copy) if file.source.is_dir() else shutil.copy(file.source, copy)
        except (FileNotFoundError, PermissionError, shutil.Error) as error:
            raise InputError(f"The hidden test {file.source} cannot be read ({error}). Check its path.") from None
        kept.parent.mkdir(exist_ok=True)
        copy.rename(kept)
    return HiddenFile(source=kept, target=file.target)

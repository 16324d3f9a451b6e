"""A run's own copy of its hidden tests, so that it is judged by the same ones before, after, and when resumed."""

import shutil

from loopbox.base.errors import InputError
from loopbox.checks.spec import Check, HiddenFile

from .run import Run
from .stage import scratch_name


def kept_checks(run: Run) -> tuple[Check, ...]:
    """The run's checks, with their hidden files read from its folder."""
    return tuple(
        check.model_copy(update={"files": tuple(_kept(run, f"{c}-{f}", file) for f, file in enumerate(check.files))})
        for c, check in enumerate(run.inputs.checks)
    )


def _kept(run: Run, name: str, file: HiddenFile) -> HiddenFile:
    kept = run.folder.path / "hidden" / name
    if not kept.exists():
        copy = scratch_name(run)
        try:
            shutil.copytree(file.source, copy) if file.source.is_dir() else shutil.copy(file.source, copy)
        except (FileNotFoundError, PermissionError, shutil.Error) as error:
            raise InputError(f"The hidden test {file.source} cannot be read ({error}). Check its path.") from None
        kept.parent.mkdir(exist_ok=True)
        copy.rename(kept)
    return HiddenFile(source=kept, target=file.target)

"""One run of all checks on one tree, in boxes and copies of their own.

Visible checks share a box, in their order. Hidden tests go into a separate one, so no visible check can print them.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.tree import git_mode, remove_tree, write_inside
from loopbox.images.ecosystems import caches
from loopbox.sandbox.box import Box
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from .execute import run_check
from .judges import Judge
from .results import CheckResult, Mask
from .spec import Check, HiddenFile

OpenBox = Callable[[Path, Deadline], AbstractContextManager[Box]]


@dataclass(frozen=True)
class CheckBoxes:
    checks: Sequence[Check]
    baseline: Baseline
    open_box: OpenBox
    scratch: Path
    build: str | None
    mask: Mask

    def run(self, patch: Patch | None, undo: Sequence[Judge], deadline: Deadline) -> list[CheckResult]:
        """One result for each check, in their order."""
        results: dict[int, CheckResult] = {}
        for files in dict.fromkeys(check.files for check in self.checks):
            group = {index: check for index, check in enumerate(self.checks) if check.files == files}
            try:
                self.scratch.mkdir(parents=True, exist_ok=True)
                folder = Path(tempfile.mkdtemp(prefix="check-", dir=self.scratch))
                try:
                    tree = self._prepare(folder / "tree", patch, undo, files, deadline)
                    with self.open_box(tree, deadline) as box:
                        results.update(zip(group, self._in_box(box, list(group.values()), deadline), strict=True))
                finally:
                    remove_tree(folder)
            except OSError as error:
                raise SandboxError(f"A copy for the checks could not be made: {error}. Is the disk full?") from error
        return [results[index] for index in range(len(self.checks))]

    def _prepare(
        self, tree: Path, patch: Patch | None, undo: Sequence[Judge], files: Sequence[HiddenFile], deadline: Deadline
    ) -> Path:
        revert = [judge.path for judge in undo if judge.restored is None]
        self.baseline.checkout(tree, patch, revert=revert, deadline=deadline)
        for judge in undo:
            if judge.restored is not None:
                write_inside(tree, judge.path, judge.restored)
        for file in files:
            for target, data, mode in _read_hidden(file.source, file.target):
                write_inside(tree, target, data, mode)
        return tree

    def _in_box(self, box: Box, checks: Sequence[Check], deadline: Deadline) -> list[CheckResult]:
        if self.build:
            build = Check(id="build", cmd=self.build, timeout=max(check.timeout for check in self.checks))
            built = run_check(box, build, self.mask, deadline, count=False)
            if not built.passed:
                # What an earlier build left must not be tested in its place.
                failure = {"exit_code": None, "why": f"the build failed: {built.why}", "causes": ("build",)}
                return [
                    built.model_copy(update={**failure, "id": self.mask(check.id), "hidden": check.hidden})
                    for check in checks
                ]
        return [run_check(box, check, self.mask, deadline) for check in checks]


def _read_hidden(source: Path, target: str) -> Iterator[tuple[str, bytes, int]]:
    """Each file's place, content and mode. These are the user's files, so links are followed."""
    try:
        if not source.is_dir():
            yield target, source.read_bytes(), git_mode(source.stat())
            return
        for name in sorted(set(os.listdir(source)) - {".git"}):
            inner = source / name
            if inner.is_dir() and caches().never_copied(name, True):
                continue
            loops = inner.is_symlink() and source.resolve().is_relative_to(os.path.realpath(inner))
            if inner.is_file() or (inner.is_dir() and not loops):
                yield from _read_hidden(inner, f"{target}/{name}")
    except OSError as error:
        raise InputError(f"The hidden test {source} cannot be read: {error.strerror}. Put it back.") from None

"""One run of all checks on one tree, in fresh boxes on clean copies.

Visible checks share a box, in their order. Hidden tests go into a separate one, so no visible check can print them.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError, SandboxError, SetupError
from loopbox.base.tree import git_mode, write_inside
from loopbox.images.ecosystems import caches
from loopbox.sandbox.box import Box
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.copies import Copies
from loopbox.workspaces.patch import Patch

from .execute import run_check
from .reruns import Doubted, confirmed
from .results import Cause, CheckResult, Mask, Tests
from .runners.base import Asked
from .spec import Check, HiddenFile

OpenBox = Callable[[Path, Deadline], AbstractContextManager[Box]]


@dataclass(frozen=True)
class Version:
    """What the checks run on: the baseline, with some or all of a patch."""

    patch: Patch | None = None
    without: Collection[str] = ()
    """Paths at which the patch is left out."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Files with other content: a part of the patch's change, or a change that is being tried."""


@dataclass(frozen=True)
class CheckBoxes:
    checks: Sequence[Check]
    baseline: Baseline
    open_box: OpenBox
    copies: Copies
    build: str | None
    build_timeout: float
    mask: Mask
    lone: Sequence[bool]
    """For each check, whether it is one command."""
    boxes_for: Callable[[Patch, Deadline], OpenBox] | None = None
    """Gives boxes that have a patch's new dependencies, or raises SetupError."""

    def run(self, version: Version, doubted: Doubted, deadline: Deadline, asked: Asked) -> list[CheckResult]:
        """One result for each check, in their order."""
        status = {change.path: change.status for change in version.patch.changes} if version.patch else {}

        def is_own(path: str) -> bool:
            return status[path] != "deleted" if path in status else self.baseline.in_source(path)

        try:
            open_box = self.boxes_for(version.patch, deadline) if self.boxes_for and version.patch else self.open_box
        except SetupError as error:
            why = self.mask(f"the patch's new dependencies could not be installed: {error.gist}")
            return [self._not_run(check, "dependencies", why, self.mask(str(error))) for check in self.checks]
        results: dict[int, CheckResult] = {}
        for files in dict.fromkeys(check.files for check in self.checks):
            group = {index: check for index, check in enumerate(self.checks) if check.files == files}
            try:
                with self.copies.lend(version.patch, version.without, deadline, last_use=bool(files)) as tree:
                    _add_files(tree, version, files)
                    with open_box(tree, deadline) as box:
                        results |= self._in_box(box, group, doubted, asked, is_own, deadline)
            except OSError as error:
                raise SandboxError(f"A copy for the checks could not be made: {error}. Is the disk full?") from error
        return [results[index] for index in range(len(self.checks))]

    def _not_run(self, check: Check, cause: Cause, why: str, output: str) -> CheckResult:
        return CheckResult(
            id=self.mask(check.id),
            passed=False,
            exit_code=None,
            output=output,
            why=why,
            causes=(cause,),
            hidden=check.hidden,
        )

    def _in_box(
        self,
        box: Box,
        checks: Mapping[int, Check],
        doubted: Doubted,
        asked: Asked,
        is_own: Callable[[str], bool],
        deadline: Deadline,
    ) -> dict[int, CheckResult]:
        built = None
        if self.build:
            build = Check(id="build", cmd=self.build, timeout=self.build_timeout)
            built = run_check(box, build, self.mask, deadline, count=False)
            if not built.passed:
                # What an earlier build left must not be tested in its place.
                why = f"the build failed: {built.why}"
                return {index: self._not_run(check, "build", why, built.output) for index, check in checks.items()}

        def run(check: Check, asked: Asked) -> CheckResult:
            # A command with `||` acts on its runner's failure, so it must go on seeing it.
            asked = replace(asked, keep_going=False) if "||" in check.command else asked
            return run_check(box, check, self.mask, deadline, asked=asked, is_own=is_own)

        def rerun(check: Check, only: tuple[str, ...], seconds: float) -> Tests | None:
            brief = check.model_copy(update={"timeout": min(seconds, check.timeout)})
            return run(brief, Asked(keep_going=True, only=only)).tests

        # Every check has its first run before any test its second, so that no check sees what a rerun left.
        results = {index: run(check, asked) for index, check in checks.items()}
        for index, result in results.items():
            if result.tests:
                result = confirmed(result, doubted(index, result.tests), partial(rerun, checks[index]))
                results[index] = result.model_copy(
                    update={"lone": self.lone[index], "built": built.output if built else ""}
                )
        return results


def _add_files(tree: Path, version: Version, files: Sequence[HiddenFile]) -> None:
    modes = {c.path: c.new_mode or c.old_mode for c in version.patch.changes} if version.patch else {}
    for path, content in version.files.items():
        write_inside(tree, path, content, modes.get(path) or git_mode((tree / path).lstat()))
    for file in files:
        for target, data, mode in _read_hidden(file.source, file.target):
            write_inside(tree, target, data, mode)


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

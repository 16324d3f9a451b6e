"""What is said of the checks before any work: which they are, what they lack, and whether they could ever pass."""

import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from loopbox.agent.model import Remark
from loopbox.base.errors import InputError, SetupError
from loopbox.base.shell import commands, unwrapped
from loopbox.checks.results import CheckResult, Judgement
from loopbox.checks.spec import Check
from loopbox.checks.wording import UNCOUNTED
from loopbox.images.auto import find_checks
from loopbox.images.ecosystems.project import Project
from loopbox.images.lacks import lacks_in, remedy_for
from loopbox.record.events import FoundCheck
from loopbox.settings.job import AUTO, Job

from .environment import quoted
from .run import Run

_NO_TESTS = 5
"""The exit code of pytest and of unittest."""


def settle_checks(run: Run, project: Project) -> None:
    """Puts the project's own command in the place of `auto`. A run with no check is told what that would be."""
    given = [check.cmd for check in run.inputs.checks]
    if run.ledger.prepared:
        return
    if AUTO in given:
        found = find_checks(project)
        if not found and set(given) == {AUTO}:
            raise SetupError("--check auto found no tests, and no test command. Name one with --check CMD.")
        run.emit(FoundCheck(found[0].command if found else None, tuple(one.command for one in found[1:])))
        flags = "".join(f"\n  --check {quoted(one.command)}" for one in found)
        chosen = ", ".join(one.why for one in found) + flags or "no tests, so only the other checks run."
        run.emit(Remark(f"--check auto: {chosen}"))
    elif not given and run.ledger.started.kind in ("run", "chat"):
        with suppress(InputError):
            if found := find_checks(project):
                would = "--auto would use " + ", and ".join(f"--check {quoted(f.command)}, from {f.why}" for f in found)
                run.emit(Remark(f"There is no check, so the patch will be unchecked. {would}."))


@dataclass(frozen=True)
class CheckDiagnosis:
    """Why checks fail on the baseline, and whether a patch could mend that."""

    job: Job
    checks: Sequence[Check]
    found: Sequence[str]
    """The commands that `auto` stands for."""
    was_set_up: bool
    on_host: bool
    image_path: Callable[[], Sequence[str]]
    """Gives the folders on the image's PATH."""

    def advice(self, before: Judgement) -> str | None:
        failed = [result for result in before.results if not result.passed]
        unfound = self.job.user is None and any(result.exit_code in (126, 127) for result in failed)
        for folder in self.image_path() if unfound else ():
            if f"{folder}/".startswith("/root/"):
                return f"The image's PATH has {folder}, which only root may enter. Add --user root."
        lack = next(iter(lacks_in("\n".join(result.output for result in failed))), None)
        auto = AUTO in self.job.setup
        # If set-up ran and some tests pass, a missing package is seldom why the others fail.
        some_pass = any(result.tests and result.tests.total("passed") for result in failed)
        if lack is None or (self.was_set_up and some_pass):
            return None
        return remedy_for(lack, tried_auto=auto or self.was_set_up, on_host=self.on_host, declared=not auto)

    def require_runnable(self, before: Judgement) -> None:
        """Raises SetupError for a check that no patch could make pass."""
        for check, result in zip(self.checks, before.results, strict=False):
            if program := self._missing_program(check, result):
                remedy = self.advice(before) or "Choose an --image that has it, or install it with --setup CMD."
                raise SetupError(
                    f"A check runs {program}, which is not in the image, and no patch can put it there. {remedy}"
                )
            if "uncounted" in result.causes:
                raise SetupError(
                    f"`{result.id}` runs tests that cannot be counted, so no patch could pass. {UNCOUNTED}"
                )
            if check.command in self.found and self._never_reached_the_project(check, result):
                remedy = "Name the project's test command with --check CMD, or edit the flags that --auto printed."
                raise SetupError(f"`{check.command}` ran no test. {remedy}\n{result.output[-1500:]}")

    def _never_reached_the_project(self, check: Check, result: CheckResult) -> bool:
        """A runner that stopped in a file of the project's may have met the very fault to fix."""
        ran_no_test = not result.tests.counted if result.tests else "pytest" in check.command
        if result.causes[:1] != ("exit_code",) or not ran_no_test:
            return False
        files = re.findall(r"""[\w./-]+\.py(?=:\d|['"])""", result.output)
        in_project = any(not posixpath.isabs(file) or file.startswith(self.job.workdir) for file in files)
        return result.exit_code == _NO_TESTS or not in_project

    def _missing_program(self, check: Check, result: CheckResult) -> str | None:
        """A program that is not on PATH. None if a build, a new dependency or the user's PATH could still supply it."""
        job = self.job
        if "not_found" not in result.causes or job.build or "new-dependencies" in job.accept:
            return None
        if "PATH" in job.env or "PATH" in check.command or job.shell_init:
            return None
        if any(not posixpath.isabs(folder) or folder.startswith(job.workdir) for folder in self.image_path()):
            return None
        run = {word for command in commands(check.command) for word in unwrapped(command.words)[:1]}
        return next(
            (lack.name for lack in lacks_in(result.output) if lack.kind == "program" and lack.name in run), None
        )

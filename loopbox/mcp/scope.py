"""What a caller may reach: the server's folders, on the server's settings."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.checks.spec import hidden_paths
from loopbox.record.store import RunFolder, runs_folder
from loopbox.runner.inputs import read_inputs
from loopbox.settings.agents import OWN
from loopbox.settings.config import layered, load_job, make_job
from loopbox.settings.job import Job
from loopbox.settings.remembered import remembered_for
from loopbox.settings.trust import came_with, lies_in


@dataclass(frozen=True)
class Scope:
    folders: Sequence[Path]
    flags: Mapping[str, Any]
    config: Path | None

    def job(self, repo: str | None, task: str = "", checks: Sequence[str] = ()) -> Job:
        """`checks` are added to the server's own, and take none of those away."""
        flags = {**self.flags, "repo": self._folder(repo or "."), "task": task}
        if not task:  # No agent works on a command or a patch.
            flags["agent"] = OWN
        elif layered(flags, self.config).get("agent") not in (None, OWN):
            flags["command_timeout"] = None  # Another agent would refuse it, while `run_command` has a use for it.
        job = load_job(flags, self.config)
        hidden = hidden_paths(read_inputs(job, "verify", look_at_source=False).checks, job.checks_file)
        if any(came_with(Path(job.repo), path) for path in hidden):
            raise self._refusal()
        return make_job({**job.model_dump(exclude_defaults=True), "repo": job.repo, "check": (*job.check, *checks)})

    def run(self, run_id: str) -> RunFolder:
        """A stored run, if it was made on one of the folders."""
        folder = RunFolder(runs_folder() / run_id) if re.fullmatch(r"[0-9a-f]{12}", run_id) else None
        if not (folder and folder.trace.is_file() and self._holds(str(folder.ledger().started.job.get("repo")))):
            raise InputError(f"There is no run {one_line(run_id)!r} of these folders. Give an id that a tool returned.")
        return folder

    def _folder(self, given: str) -> str:
        path = "" if "\0" in given else os.path.realpath(self.folders[0] / given)
        if not (self._holds(path) and os.path.isdir(path) and self._is_project(Path(path))):
            raise self._refusal()
        return path

    def _refusal(self) -> InputError:
        folders = ", ".join(map(str, self.folders))
        return InputError(
            f"`repo` must be {folders}, or a repository in there that is no part of another. Only the user can add one."
        )

    def _is_project(self, path: Path) -> bool:
        """Serving a part of a project would bypass the project's settings, and its rules on what is not copied."""
        above = [step for step in path.parents if any(came_with(step, folder) for folder in self.folders)]
        is_part = any((step / ".git").exists() or remembered_for(str(step)) for step in above)
        return path in self.folders or ((path / ".git").exists() and not is_part)

    def _holds(self, path: str) -> bool:
        """Whether it lies in one of the folders, and not in a part that a copy leaves out: history, keys and runs."""
        if not os.path.isabs(path):
            return False
        real = Path(os.path.realpath(path))
        for top in (folder for folder in self.folders if came_with(real, folder)):
            steps = [step for step in (real, *real.parents) if step != top and lies_in(step, top)]
            if not any(step.name.lower().endswith(".git") or RunFolder(step).trace.exists() for step in steps):
                return True
        return False

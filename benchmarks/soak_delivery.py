"""Handing over a soak run's patch: `apply` and `publish` get a signal at a random moment, and are given again."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from random import Random

from tests.support.cli import COMMAND
from tests.support.repos import git, write_files

from .soak_truth import require


def deliver(run: Path, project: Path, env: Mapping[str, str], chance: Random) -> None:
    remote, wanted = project.with_name("remote.git"), project.with_name("wanted")
    git(project, "clone", "-q", ".", wanted)
    if chance.random() < 0.5:
        git(write_files(wanted, {"moved": "on"}), "add", "-A")
        git(wanted, "commit", "-qm", "Move the base")
    git(wanted, "clone", "-q", "--bare", ".", remote)
    git(wanted, "apply", "--index", run / "patch.diff")

    _struck(["publish", run, "--remote", remote, "--branch", "fix", "--push-only", "--yes"], env, chance, 3)
    require(git(remote, "rev-parse", "fix^{tree}") == git(wanted, "write-tree"), "another tree was published")
    require(git(remote, "rev-list", "--count", "main..fix").strip() == "1", "more than one commit was published")

    _struck(["apply", run], env, chance, 1.2)
    git(wanted, "rm", "-qf", "--ignore-unmatch", "moved")
    git(project, "add", "--all", "--force")
    require(git(project, "write-tree") == git(wanted, "write-tree"), "`apply` left another tree")


def _struck(words: list[str | Path], env: Mapping[str, str], chance: Random, within: float) -> None:
    command, number = [*COMMAND, *words], chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as first:
        with suppress(subprocess.TimeoutExpired):
            first.wait(chance.uniform(0.3, within))
        if first.poll() is None:
            (os.killpg if number == signal.SIGINT else os.kill)(first.pid, number)
    again = subprocess.run(command, env=env, stdin=quiet, capture_output=True, text=True, timeout=240, check=False)
    said = " ".join((again.stdout + again.stderr).split())
    require(not again.returncode or "already" in said, f"`{words[0]}` after {number.name}: {said[-500:]}")

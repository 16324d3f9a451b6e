"""loopbox, mini-swe-agent and aider, each set to fix a bug in a repository within a time limit.

All three get the task and the check, and run the model's code only in containers of one image.
"""

import json
import os
import signal
import subprocess
import sys
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.repos import git

from .bugs import Bug
from .runners import PEER, ROOT, litellm_offline, remove_containers

AIDER = "aider-chat==0.86.2"


@dataclass(frozen=True)
class Trial:
    bug: Bug
    repo: Path
    folder: Path
    """For the runner's own files."""
    url: str
    model: str
    image: str
    seconds: float

    def run(self, command: list[object], env: dict[str, str], grace: float = 0) -> None:
        """Its output is in `folder`/log."""
        inherited = {name: value for name, value in os.environ.items() if name in ("PATH", "DOCKER_HOST")}
        with (self.folder / "log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            env = inherited | {"HOME": str(self.folder)} | env
            process = subprocess.Popen([*map(str, command)], cwd=self.repo, env=env, start_new_session=True, **streams)
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(self.seconds + grace)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Loopbox:
    def fix(self, trial: Trial) -> None:
        flags = ["--check", trial.bug.check, "--model", f"ollama/{trial.model}", "--max-seconds", trial.seconds]
        env = {"OLLAMA_HOST": trial.url, "LOOPBOX_HOME": str(trial.folder)}
        trial.run([Path(sys.executable).with_name("loopbox"), "run", trial.bug.task, *flags], env, grace=60)
        for patch in trial.folder.glob("runs/*/patch.diff"):
            git(trial.repo, "apply", "--allow-empty", patch)


class Peer(ABC):
    """Installed in an environment of its own. It works on the repository in place."""

    requirement: str

    def __init__(self) -> None:
        self.bin = ROOT / ".cache" / "bench" / self.requirement / "bin"
        if not self.bin.exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.bin.parent], check=True)
        pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", self.bin / "python"]
        subprocess.run([*pip, "install", "--quiet", self.requirement], check=True)
        self.env = litellm_offline(self.bin) | {"HF_HUB_OFFLINE": "1"}

    def fix(self, trial: Trial) -> None:
        label = f"loopbox.bench={uuid.uuid4().hex}"
        box = ["--rm", "--network", "none", "--label", label, "--user", str(os.getuid()), "-v", f"{trial.repo}:/work"]
        try:
            # They look things up on the web. The meter is no proxy, so that ends there.
            trial.run(self.command(trial, box), self.env | {"HTTPS_PROXY": trial.url})
        finally:
            remove_containers(label)

    @abstractmethod
    def command(self, trial: Trial, box: list[str]) -> list[object]:
        """`box` has the options of `docker run` for a container on the repository."""


class Mini(Peer):
    """With its own configuration for models that cannot call tools."""

    requirement = PEER

    def command(self, trial: Trial, box: list[str]) -> list[object]:
        self.env |= {"MSWEA_CONFIGURED": "1", "MSWEA_SILENT_STARTUP": "1"}
        endpoint = {"api_base": f"{trial.url}/v1", "api_key": "none", "stream": False}
        model = {"model_name": f"openai/{trial.model}", "model_class": "litellm_textbased", "model_kwargs": endpoint}
        environment = {"environment_class": "docker", "image": trial.image, "cwd": "/work", "run_args": box}
        settings = {"model": model | {"cost_tracking": "ignore_errors"}, "environment": environment}
        (trial.folder / "mini.yaml").write_text(json.dumps(settings))
        task = f"{trial.bug.task} The check is `{trial.bug.check}`."
        flags = ["--yolo", "--exit-immediately", "--output", trial.folder / "trajectory.json"]
        configs = ["--config", "mini_textbased.yaml", "--config", trial.folder / "mini.yaml"]
        return [self.bin / "mini", "--task", task, *flags, *configs]


class Aider(Peer):
    """It expects its user to name the files, so it alone is told where the bug is, and is spared its map."""

    requirement = AIDER

    def command(self, trial: Trial, box: list[str]) -> list[object]:
        known = {f"openai/{trial.model}": {"max_input_tokens": 4096, "litellm_provider": "openai", "mode": "chat"}}
        (trial.folder / "models.json").write_text(json.dumps(known))
        test = " ".join(["docker", "run", *box, "-w", "/work", trial.image, "timeout", "30", trial.bug.check])
        flags = ["--model", f"openai/{trial.model}", "--openai-api-base", f"{trial.url}/v1", "--openai-api-key", "none"]
        flags += ["--model-metadata-file", trial.folder / "models.json", "--test-cmd", test, "--auto-test"]
        flags += ["--yes-always", "--no-auto-commits", "--no-gitignore", "--no-pretty", "--no-show-model-warnings"]
        # Nothing that the model writes may run on the host, or be fetched.
        flags += ["--no-suggest-shell-commands", "--no-detect-urls", "--no-check-update", "--analytics-disable"]
        flags += ["--no-show-release-notes", "--no-auto-lint", "--map-tokens", 0]
        return [self.bin / "aider", *flags, "--message", trial.bug.task, *trial.bug.paths]


FIXERS = {"loopbox": Loopbox, "mini": Mini, "aider": Aider}

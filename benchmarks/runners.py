"""loopbox and mini-swe-agent, each installed in an environment of its own, behind one interface."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from .instant_model import InstantModel

ROOT = Path(__file__).parent.parent
PEER = "mini-swe-agent==2.4.6"
_TIME_A_COMMAND = """
import statistics, time
times = []
for _ in range(100):
    start = time.perf_counter()
    {call}
    times.append(time.perf_counter() - start)
print(statistics.median(times))
"""


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mib: float
    output: str


def litellm_offline(programs: Path) -> dict[str, str]:
    """The variables that keep the litellm of an environment from fetching its tables."""
    sources = (path.read_text(errors="replace") for path in programs.parent.glob("lib/*/*/litellm/**/*.py"))
    return {switch: "True" for text in sources for switch in re.findall(r"LITELLM_LOCAL_[A-Z_]+", text)}


def remove_containers(label: str) -> None:
    left = subprocess.check_output(["docker", "ps", "--all", "--quiet", "--filter", f"label={label}"])
    subprocess.run(["docker", "rm", "--force", *left.split()], capture_output=True)


class Runner:
    def __init__(self, name: str, server: InstantModel, scratch: Path, image: str) -> None:
        self.name, self.server, self.scratch, self.image = name, server, scratch, image
        self.bin = ROOT / ".cache" / "bench" / name / "bin"
        prefixes = ("ANTHROPIC_", "OPENAI_", "LOOPBOX_", "PYTHON")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
        self.env["XDG_CONFIG_HOME"] = str(scratch / "config")

    def install(self, *requirements: str) -> None:
        if not self.bin.exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.bin.parent], check=True)
        subprocess.run([*self._pip(), "install", "--quiet", *requirements], check=True, env=self.env)

    def packages(self) -> int:
        return len(json.loads(subprocess.check_output([*self._pip(), "list", "--format=json"])))

    def measure(self, program: str, *args: object) -> Measure:
        """Wall time, and the peak resident memory of the process or of the largest child that it waited for."""
        with tempfile.TemporaryFile() as log:
            start, command = time.perf_counter(), [self.bin / program, *map(str, args)]
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, env=self.env, cwd=self.scratch, **streams)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            log.seek(0)
            output = log.read().decode(errors="replace")
        if process.returncode:
            sys.exit(f"{self.name} failed:\n{output[-3000:]}")
        return Measure(seconds, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024), output)

    def played(self, tasks: list[str], measure: Measure) -> Measure:
        """A runner that stopped early must not look quick."""
        for task in tasks:
            if len(self.server.asked[task]) < int(task.split("-")[2]):
                sys.exit(f"{self.name} did not play {task} to its end:\n{measure.output[-3000:]}")
        return measure

    def _pip(self) -> list[str]:
        return [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", str(self.bin / "python")]


class Loopbox(Runner):
    def prepare(self) -> None:
        self.install("--constraint", str(ROOT / "constraints.txt"), str(ROOT))
        self.env["LOOPBOX_HOME"] = str(self.scratch / "home")
        self.repo = self.scratch / "repo"
        self.repo.mkdir()
        (self.repo / "file0.txt").write_text("A small project.\n")
        subprocess.run(["git", "init", "--quiet", self.repo], check=True)

    def help(self) -> Measure:
        return self.measure("loopbox", "--help")

    def command(self) -> float:
        timing = _TIME_A_COMMAND.format(call="assert box.run('true').exit_code == 0").replace("\n", "\n  ")
        return float(self.measure("python", "-c", f"import loopbox\nwith loopbox.Sandbox() as box:{timing}").output)

    def command_beside_a_bare_shell(self) -> list[float]:
        script = Path(__file__).with_name("bare_shell.py")
        return [float(word) for word in self.measure("python", "-P", script).output.split()]

    def run(self, task: str, *flags: object, wire: str = "openai") -> Measure:
        return self.played([task], self.measure("loopbox", "run", task, *self.flags(wire), *flags))

    def batch(self, tasks: list[str]) -> Measure:
        name = self.scratch / uuid.uuid4().hex
        jobs = [{"id": task, "task": task, "repo": str(self.repo)} for task in tasks]
        name.with_suffix(".jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))
        command = ["batch", name.with_suffix(".jsonl"), "--out", name, "-j", 4, *self.flags("openai")[2:]]
        return self.played(tasks, self.measure("loopbox", *command))

    def flags(self, wire: str) -> list[object]:
        return ["--repo", self.repo, "--model", f"{wire}/m", "--base-url", self.server.url, "--max-turns", 9999]


class Peer(Runner):
    def prepare(self) -> None:
        self.install(PEER)
        self.env |= litellm_offline(self.bin)  # So that it contacts nothing but the scripted server.
        self.env |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(self.scratch / "hf"), "MSWEA_CONFIGURED": "1"}
        self.env |= {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(self.scratch / "config")}
        self.label = f"loopbox.bench={uuid.uuid4().hex}"
        self.box = {"image": self.image, "cwd": "/tmp", "timeout": 120, "run_args": ["--rm", "--label", self.label]}

    def measure(self, program: str, *args: object) -> Measure:
        """It leaves its containers to a `docker stop` in the background. They are removed off the clock."""
        try:
            return super().measure(program, *args)
        finally:
            remove_containers(self.label)

    def help(self) -> Measure:
        return self.measure("mini", "--help")

    def command(self) -> float:
        start = f"from minisweagent.environments.docker import DockerEnvironment\nbox = DockerEnvironment(**{self.box})"
        timing = _TIME_A_COMMAND.format(call="assert box.execute({'command': 'true'})['returncode'] == 0")
        return float(re.findall(r"^0\.\d+$", self.measure("python", "-c", start + timing).output, re.MULTILINE)[-1])

    def run(self, task: str, *, wire: str = "openai") -> Measure:
        flags = ["--yolo", "--exit-immediately", "--output", self.scratch / "trajectory.json"]
        return self.played([task], self.measure("mini", "--task", task, *flags, *self._config("mini.yaml", wire)))

    def batch(self, tasks: list[str]) -> Measure:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        jobs = [{"instance_id": task, "problem_statement": task, "image_name": self.image} for task in tasks]
        (folder / "train.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))
        flags = ["--subset", folder, "--split", "train", "--output", f"{folder}-out", "--workers", 4]
        return self.played(tasks, self.measure("mini-extra", "swebench", *flags, *self._config("swebench.yaml")))

    def _config(self, base: str, wire: str = "openai") -> list[object]:
        endpoint = {"api_base": self.server.url + ("/v1" if wire == "openai" else ""), "api_key": "none"}
        model = {"model_name": f"{wire}/m", "cost_tracking": "ignore_errors", "model_kwargs": endpoint}
        settings = {"model": model, "environment": {"environment_class": "docker", **self.box}}
        (self.scratch / "peer.yaml").write_text(json.dumps(settings))
        return ["--config", base, "--config", self.scratch / "peer.yaml"]

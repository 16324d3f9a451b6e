"""One soak run: the real command line, struck by faults and resumed until it is done.

The seed fixes the faults and their moments. What the run is doing at such a moment also depends on the machine.
"""

import json
import os
import shlex
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from loopbox.sandbox.docker.host import find_engine
from tests.support.cli import COMMAND
from tests.support.repos import fingerprint, git, write_files
from tests.support.runs import events as trace_of
from tests.support.server import WIRES, Server

from .soak_delivery import deliver
from .soak_faults import FAULTS, Process, Rig, small_disk
from .soak_relay import Relay
from .soak_truth import CHECK, Json, Untrue, check_receipt, check_trace, make_project, require

HANG = 240
"""Seconds after which one command has hung."""
_STALL = 20
"""The --max-seconds of a command whose endpoint will stall: nothing else ends that wait so soon."""
_LINGER = 30
# Each phase, with how many events into it and how many seconds after those a fault may come.
PHASES = {
    "start-up": (0, 0.8),
    "copy": (1, 0.05),
    "first checks": (0, 1.2),
    "loop": (22, 0.08),
    "finish line": (0, 0.9),
    "wrap-up": (2, 0.02),
}
TWISTS = {
    "service": ["--service", "redis"],
    "gateway": ["--agent", "soak", "--config", "agent.json"],
    "shared packs": [],
    "delivery": [],
}
_AGENT = f"python3 -c {shlex.quote(Path(__file__).with_name('soak_agent.py').read_text())}"
_BEGINS = {"started": "copy", "resumed": "copy", "prepared": "first checks", "connected": "loop"}


@dataclass(frozen=True)
class Strike:
    fault: str
    phase: str
    events: int = 0
    delay: float = 0
    late: bool = False
    """The finish line comes twice. This waits for the second."""


@dataclass(frozen=True)
class Course:
    seed: str
    strikes: tuple[Strike, ...] = ()
    wire: str = "chat"
    in_volume: bool = False
    twist: str = ""

    @classmethod
    def draw(cls, seed: str, faults: list[str]) -> "Course":
        chance, strikes = Random(seed), []
        for _ in range(chance.choice([1, 1, 1, 2])):
            fault = chance.choice(faults)
            phase = "loop" if "endpoint" in fault else chance.choices(list(PHASES), [1, 2, 3, 5, 4, 3])[0]
            events, delay = PHASES[phase]
            events = chance.randint(0, events // 2 if "endpoint" in fault else events)
            strikes.append(Strike(fault, phase, events, chance.uniform(0, delay), chance.random() < 0.5))
        wire, in_volume, twist = chance.choice(WIRES), chance.random() < 0.2, chance.choice(["", "", *TWISTS])
        return cls(seed, tuple(strikes), "chat" if twist == "gateway" else wire, in_volume, twist)


@dataclass
class Outcome:
    course: Course
    endings: list[tuple[Strike, str]] = field(default_factory=list)
    """How the command ended after each fault that came before its end."""
    patch: bytes = b""
    broken: str | None = None
    log: str = ""


def soak(course: Course, engine: str, unbroken: bytes | None, *, adopts: bool = False) -> Outcome:
    """With `adopts`, this process inherits what its children leave running, and has no other child."""
    outcome = Outcome(course)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-"))).resolve()
        home, project = folder / "home", make_project(folder / "project")
        home.mkdir()
        (folder / "agent.json").write_text(json.dumps({"agents": {"soak": {"command": _AGENT, "resumes": True}}}))
        if any(strike.fault == "disk full" for strike in course.strikes):
            require(stack.enter_context(small_disk(home)), "the small disk could not be mounted")
        relay = stack.enter_context(Relay(folder / "engine", engine, home if course.in_volume else None))
        rig = Rig(home, stack.enter_context(closing(find_engine())), relay, Random(f"{course.seed}/details"))
        if course.twist == "shared packs":
            _share(rig, project)
        server = stack.enter_context(Server(rig.model, any_client=course.twist == "gateway"))
        source = fingerprint(project)
        try:
            try:
                run = _see_through(outcome, rig, project, server.flags(course.wire))
                require(fingerprint(project) == source, "the source changed")
                if course.twist == "delivery":
                    deliver(run, project, _variables(rig), rig.chance)
            finally:
                rig.mend()
                _check_leftovers(rig, adopts)
            require(
                unbroken in (None, outcome.patch), f"the patch differs from an unbroken run's:\n{outcome.patch!r:.300}"
            )
            require(not server.refused, f"the endpoint refused a request: {server.refused}")
        except Untrue as error:
            outcome.broken = str(error)
    return outcome


def _share(rig: Rig, project: Path) -> None:
    """Makes the project large enough to be stored in parts, and a run that has them. That run is out of sight."""
    git(write_files(project, {f"bulk/{n}": Random(n).randbytes(20_000) for n in range(30)}), "add", "-A")
    git(project, "commit", "-qm", "Grow")
    words = ["run", "Look", "--repo", project, "--generate", "true", "--min-free-disk", "0"]
    subprocess.run([*COMMAND, *words], env=_variables(rig), capture_output=True, check=False)
    (earlier,) = rig.home.glob("runs/*")
    require(any(rig.home.glob("parts/*")), "the project was not stored in parts")
    (earlier / "trace.jsonl").unlink()


def _variables(rig: Rig) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_PASSED_ON)}
    return variables | {"LOOPBOX_HOME": str(rig.home), "XDG_CONFIG_HOME": str(rig.home), "DOCKER_HOST": rig.relay.url}


def _see_through(outcome: Outcome, rig: Rig, project: Path, flags: list[str]) -> Path:
    job = ["run", "Fix it", "--repo", str(project), "--check", CHECK, *TWISTS.get(outcome.course.twist, ())]
    for strike in (*outcome.course.strikes, None):
        started = _run_folder(rig)
        words = ["resume", str(started)] if started else job
        seconds = _STALL if strike and strike.fault == "endpoint stalls" else 2 * HANG
        command = _Command(rig, [*words, *flags, "--max-seconds", str(seconds), "--min-free-disk", "0"], strike)
        command.run()
        rig.mend()
        outcome.log += f"$ loopbox {words[0]}  # {strike}\n{command.said}[exit {command.status}]\n"
        ending = _ending(command, _run_folder(rig), project)
        if strike and command.struck:
            outcome.endings.append((strike, ending))
        require(strike or ending == "done", f"with no fault, it ended in {ending}")
        if ending == "done":
            break
    folder = _run_folder(rig)
    assert folder
    outcome.patch = (folder / "patch.diff").read_bytes()
    return folder


def _run_folder(rig: Rig) -> Path | None:
    """Of the run that got as far as its first event."""
    return next((trace.parent for trace in rig.home.glob("runs/*/trace.jsonl") if trace_of(trace.parent)), None)


def _ending(command: "_Command", folder: Path | None, project: Path) -> str:
    fault = command.strike.fault if command.strike and command.struck else ""
    require(not command.hung, f"still running after {HANG} s")
    require("bug in loopbox" not in " ".join(command.said.split()), "a refusal blames a bug in loopbox")
    # Python answers a Ctrl-C by itself in the moment before it reaches loopbox's code.
    too_early = fault == "SIGINT" and "KeyboardInterrupt" in command.said and "/cli/" not in command.said
    if too_early and not command.shown:
        return "not started"
    require("Traceback" not in command.said, "a traceback")
    # A signal that comes before the run starts, or after its receipt, has its usual effect.
    signalled = fault.startswith("SIG") and (command.status < 0 or command.status == 130)
    check_trace(events := trace_of(folder) if folder else [])
    if folder and (folder / "receipt.json").exists() and (command.shown or command.status == 0):
        status = None if signalled else command.status
        return str(check_receipt(folder, project, status, events)["stopped_because"])
    if fault == "disk full" and command.status == 3:
        require("No space left" in " ".join(command.said.split()), "a full disk is not named")
        return "no room for a receipt" if command.shown else "not started"
    require(signalled and (fault == "SIGKILL" or not command.shown), f"no receipt, and exit status {command.status}")
    return "killed" if command.shown else "not started"


class _Command:
    def __init__(self, rig: Rig, words: list[str], strike: Strike | None) -> None:
        self._rig, self._words, self.strike = rig, words, strike
        self.shown: list[Json] = []
        self.struck = self.hung = False
        self._due = threading.Event()

    def run(self) -> None:
        with (
            tempfile.TemporaryFile() as said,
            subprocess.Popen(
                [*COMMAND, *self._words, "--events"],
                env=_variables(self._rig),
                cwd=self._rig.home.parent,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=said,
                start_new_session=True,
            ) as process,
        ):
            threads = [threading.Thread(target=work, args=(process,)) for work in (self._follow, self._strike)]
            for thread in threads:
                thread.start()
            try:
                process.wait(HANG)
            except subprocess.TimeoutExpired:
                self.hung = True
            finally:
                process.kill()
            for thread in threads:
                thread.join()
            said.seek(0)
            self.status, self.said = process.wait(), said.read().decode(errors="replace")

    def _follow(self, process: Process) -> None:
        assert process.stdout
        strike, since = self.strike, -1
        for line in process.stdout:
            if line.endswith(b"\n"):
                self.shown.append(event := json.loads(line))
                since += since >= 0 or bool(strike and _begins(strike, event))
                if strike and since >= strike.events:
                    self._due.set()
        self._due.set()

    def _strike(self, process: Process) -> None:
        if self.strike:
            if self.strike.phase != "start-up":
                self._due.wait()
            time.sleep(self.strike.delay)
            self.struck = process.poll() is None and FAULTS[self.strike.fault](self._rig, process)


_NOT_PASSED_ON = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "LOOPBOX_API", "LOOPBOX_ENGINE", "DOCKER_")


def _begins(strike: Strike, event: Json) -> bool:
    for call in event["reply"]["calls"] if event["type"] == "replied" else ():
        if call["tool"] == "done":
            return strike.phase == "finish line" and (not strike.late or call["args"]["summary"] == "Ok.")
    if event["type"] == "checked":
        return strike.phase == "wrap-up" and event["judgement"]["verdict"] == "passed"
    return _BEGINS.get(event["type"]) == strike.phase


def _check_leftovers(rig: Rig, adopts: bool) -> None:
    end = time.monotonic() + _LINGER
    while (left := _in_engine(rig) + (["a process"] if adopts and _has_children() else [])) and time.monotonic() < end:
        time.sleep(0.1)
    for label in rig.labelled():
        for container in rig.api.containers(all=True, filters=label):
            with suppress(OSError):
                rig.api.remove_container(container["Id"], v=True, force=True)
        for volume in rig.api.volumes(filters=label)["Volumes"] or ():
            with suppress(OSError):
                rig.api.remove_volume(volume["Name"])
    require(not left, f"left behind: {', '.join(left)}")


def _in_engine(rig: Rig) -> list[str]:
    return [
        *(f"a {c['State']} container" for label in rig.labelled() for c in rig.api.containers(all=True, filters=label)),
        *("a volume" for label in rig.labelled() for _ in rig.api.volumes(filters=label)["Volumes"] or ()),
    ]


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True

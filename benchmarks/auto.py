"""`make bench-auto`: `--auto` on real source distributions, with no other flag that concerns a project.

Each gets one `verify` of a patch that puts a syntax error into its main module. Its code runs only in boxes.
"""

import argparse
import difflib
import json
import os
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.projects import unpacked
from tests.support.repos import git

from .tables import header, row

LISTS = Path(__file__).with_name("auto_projects.txt")
LOOPBOX = shlex.join([sys.executable, "-m", "loopbox"])
_NO_CODE = re.compile(r"(^|/)(test|docs?/|examples?/|bench|tools?/|scripts?/|tasks/|setup\.py|conftest|noxfile|\.)")


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: int = 0
    failed: int = 0
    unloaded: int = 0
    """Test modules that could not be imported."""
    red: bool = False
    seconds: float | None = None
    """Of the first set-up, with its repairs."""
    note: str = ""

    @property
    def counts(self) -> bool:
        return self.red and not self.unloaded and self.passed >= max(1, 0.95 * (self.passed + self.failed))


def measure(name: str, version: str, scratch: Path) -> Outcome:
    repo = _repository(name, version, scratch / name)
    return verified(name, repo, _main_module(name, repo), "--auto")


def verified(name: str, repo: Path, main_file: str, *flags: str) -> Outcome:
    patch = repo.with_name(f"{name}.diff")
    patch.write_text(_breaking(repo, main_file))
    # Old failures are accepted, so that all tests are run and only the syntax error can make the verdict red.
    events = _events(LOOPBOX, "verify", *flags, "--repo", repo, "--patch", patch, "--accept", "old-failures")
    judgements = [event["judgement"] for event in events if event["type"] == "checked"]
    if len(judgements) < 2:
        return Outcome(
            name, note=events[-1].get("stop", {}).get("text", "")[:80].split("\n")[0] if events else "refused"
        )
    before, after = judgements[0]["results"], judgements[-1]
    tests = [result["tests"] for result in before if result["tests"]]
    cases = [cases for counted in tests for cases in counted["functions"].values()]
    repairs = (event["text"] for event in events if event["type"] == "remark" and event["text"].startswith("Repair"))
    return Outcome(
        name,
        passed=sum(one["passed"] for one in cases),
        failed=sum(one["failed"] + one["unrun"] for one in cases),
        unloaded=sum(len(counted["uncollected"]) for counted in tests),
        red=after["verdict"] == "failed",
        seconds=_setting_up(events),
        note=" ".join(repairs),
    )


def time_setup(program: str, name: str, version: str, scratch: Path) -> float | None:
    """Of another loopbox, which need not know `--auto`."""
    repo, plan = _repository(name, version, scratch / f"{name}-other"), _plan(scratch)
    events = _events(
        program, "run", "-", "--repo", repo, "--plan", plan, "--setup", "auto", "--check", "pytest --version"
    )
    return _setting_up(events) if any(event["type"] == "prepared" for event in events) else None


def time_cached(name: str, scratch: Path) -> float:
    """What a cached set-up adds to a whole run."""
    [repo] = (scratch / name).glob("*/")
    flags = ("run", "-", "--repo", repo, "--plan", _plan(scratch))
    runs = [_events(LOOPBOX, *flags, *setup) for setup in (["--setup", "auto"], ["--setup", "auto"], [])]
    cached, bare = (events[-1]["at"] - events[0]["at"] for events in runs[1:])
    return cached - bare


def _repository(name: str, version: str, into: Path) -> Path:
    """With every file committed. From a plain folder, the keys among its test data would be withheld."""
    return committed(unpacked(name, version, into), version)


def committed(repo: Path, version: str) -> Path:
    for command in (("init", "-q"), ("add", "-Af"), ("commit", "-qm", version)):
        git(repo, *command)
    return repo


def _events(program: str, *arguments: object) -> list[dict[str, Any]]:
    command = [*shlex.split(program), *map(str, arguments), "--events"]
    done = subprocess.run(command, input="Nothing.", capture_output=True, text=True, check=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def _setting_up(events: list[dict[str, Any]]) -> float:
    """From the copy of the source until the checks on the baseline begin for the last time."""
    at = {event.get("text") or event["type"]: event["at"] for event in events}
    return float(at["running the checks on the baseline"] - at["copied"])


def _plan(scratch: Path) -> Path:
    if not (plan := scratch / "plan.json").exists():
        plan.write_text(json.dumps([{"tool": "done", "args": {"summary": "Nothing."}}]))
    return plan


def _main_module(name: str, repo: Path) -> str:
    """The package or module whose name is most like the project's. In a project with no Python, a C file."""
    paths = [path.relative_to(repo).as_posix() for path in repo.glob("**/*.*")]
    code = [path for path in paths if not _NO_CODE.search(path)]

    def unlikeness(path: str) -> tuple[float, int]:
        module = re.sub(r"\W", "_", re.sub(r"^(src|lib)/|(/__init__)?\.py$|.*/(?=\w+\.c)|\.c$", "", path)).lower()
        return -difflib.SequenceMatcher(None, module, re.sub(r"\W", "_", name)).ratio(), len(path)

    modules = [path for path in code if re.fullmatch(r"((src|lib)/)?(\w+|[\w/]+/__init__)\.py", path)]
    return min(modules or [path for path in code if path.endswith(".c")], key=unlikeness)


def _breaking(repo: Path, path: str) -> str:
    lines = (repo / path).read_bytes().decode().splitlines(keepends=True)
    return "".join(difflib.unified_diff(lines, ["syntax error\n", *lines], f"a/{path}", f"b/{path}", n=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these of the listed projects")
    parser.add_argument("--draw", type=int, metavar="N", help="draw N of the other projects instead")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--beside", metavar="PROGRAM", help="only time the first set-up, with this other loopbox")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    chosen, rest = (re.findall(r"(?m)^([\w.-]+) (\S+)", part) for part in LISTS.read_text().split("\n\n"))
    if options.names:
        chosen = [one for one in (*chosen, *rest) if one[0] in options.names]
    elif options.draw:
        chosen = sorted(random.Random(options.seed).sample(rest, options.draw))

    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(options.jobs) as pool:
        scratch = Path(name)
        os.environ |= {"LOOPBOX_HOME": str(options.keep or scratch / "home"), "XDG_CONFIG_HOME": str(scratch)}
        _plan(scratch)
        if options.beside:
            header("Project", "First set-up")
            times = []
            for (project, _), seconds in zip(
                chosen, pool.map(lambda one: time_setup(options.beside, *one, scratch), chosen), strict=True
            ):
                row(project, f"{seconds:.1f} s" if seconds else "failed")
                times += [seconds] if seconds else []
            print(f"\n{len(times)} of {len(chosen)} were set up, in a median of {statistics.median(times):.1f} s.")
            return
        header("Project", "Passed", "Failed", "Not loaded", "Red", "Counts", "First set-up", "Notes")
        outcomes = []
        for one in pool.map(lambda project: measure(*project, scratch), chosen):
            outcomes.append(one)
            took = "" if one.seconds is None else f"{one.seconds:.1f} s"
            row(one.name, one.passed, one.failed, one.unloaded, one.red, "yes" if one.counts else "NO", took, one.note)
        print(f"\n{sum(one.counts for one in outcomes)} of {len(outcomes)} count.")
        if ready := [one for one in outcomes if one.seconds is not None]:
            print(f"Median first set-up: {statistics.median(one.seconds or 0 for one in ready):.1f} s.")
            added = [time_cached(one.name, scratch) for one in ready[::5]]
            print(f"A cached set-up adds {statistics.median(added):.2f} s, and at most {max(added):.2f} s.")


if __name__ == "__main__":
    main()

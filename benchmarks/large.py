"""What the size of a repository costs, beside `git clone`."""

import os
import random
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from .instant_model import task
from .runners import Loopbox, Measure
from .tables import header, row

_GIT = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0")


def grow_files(ours: Loopbox, rounds: int) -> None:
    header("Files", "`git clone`", "First run", "Next run", "Peak memory", "Goal")
    last = None
    for files in (3000, 30_000, 300_000):
        repo = _repository(ours.scratch / "large", files)
        samples = [_round(ours, repo) for _ in range(rounds if files < 100_000 else 1)]
        clone, first, again, peak = map(statistics.median, zip(*samples, strict=True))
        goal = 2.5 * clone + 3
        goals = [f"{goal:.1f} s: first {_met(first <= goal)}, next {_met(again <= goal)}"] if files == 30_000 else []
        if last:
            growth = first / last[0], peak / last[1]
            goals.append("{:.1f} times the time, {:.1f} the memory: ".format(*growth) + _met(max(growth) <= 11))
        row(f"{files:,}", *(f"{span:.2f} s" for span in (clone, first, again)), f"{peak:.0f} MiB", "; ".join(goals))
        last = first, peak
        shutil.rmtree(repo)
    _with_packages(ours)
    _on_disk(ours)


def _round(ours: Loopbox, repo: Path) -> tuple[float, float, float, float]:
    """The first run finds no other to share the source with."""
    _forget_runs(ours)
    _warm(repo / ".git")
    start = time.perf_counter()
    subprocess.run(["git", "clone", "--quiet", repo, ours.scratch / "clone"], check=True)
    clone = time.perf_counter() - start
    os.sync()
    _warm(repo)
    first, again = _run(ours, repo), _run(ours, repo)
    shutil.rmtree(ours.scratch / "clone")
    return clone, first.seconds, again.seconds, first.peak_mib


def _warm(folder: Path) -> None:
    """Neither side is to wait for a cold disk. Twice, since some machines drop a page that was idle for a minute."""
    for _ in range(2):
        subprocess.run(
            "find . -type f -print0 | xargs -0 -P16 -n2000 cat >/dev/null", shell=True, cwd=folder, check=True
        )


def _with_packages(ours: Loopbox) -> None:
    header("3,000 files, and 500 MB in 50,000 files of `node_modules`", "First run", "Next run")
    repo, chance = _repository(ours.scratch / "large", 3000), random.Random(0)
    (repo / ".gitignore").write_text("node_modules/\n")
    for number in range(50_000):
        (folder := repo / f"node_modules/package{number // 25}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.js").write_text(chance.randbytes(1250).hex() * 4)
    for title, flags in (("Ignored", ()), ("Copied, by `--include`", ("--include", "node_modules"))):
        _forget_runs(ours)
        row(title, *(f"{_run(ours, repo, *flags).seconds:.1f} s" for _ in range(2)))
    shutil.rmtree(repo)


def _on_disk(ours: Loopbox) -> None:
    header("20 runs on 21 MB that cannot be compressed", "Kept", "Goal")
    repo, chance = ours.scratch / "large", random.Random(0)
    for number in range(2100):
        (folder := repo / f"folder{number // 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}").write_bytes(chance.randbytes(10_000))
    _commit(repo)
    for title, edits in (("The same files", 0), ("One file edited before each", 1)):
        _forget_runs(ours)
        for _ in range(20):
            for number in chance.sample(range(2100), edits):
                (repo / f"folder{number // 50}/file{number}").write_bytes(chance.randbytes(10_000))
            _run(ours, repo)
        kept = int(subprocess.check_output(["du", "-sk", ours.env["LOOPBOX_HOME"]]).split()[0]) * 1024 / 1e6
        row(title, f"{kept:.0f} MB", "" if edits else f"40 MB: {_met(kept <= 40)}")
    shutil.rmtree(repo)


def _repository(repo: Path, files: int) -> Path:
    for number in range(files):
        (folder := repo / f"folder{number // 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.txt").write_text(f"line of file {number}\n" * 100)
    _commit(repo)
    return repo


def _commit(repo: Path) -> None:
    (repo / "file0.txt").touch()
    for command in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "-m", "Start"], ["gc", "--quiet"]):
        subprocess.run([*_GIT, "-C", repo, *command], check=True)


def _run(ours: Loopbox, repo: Path, *flags: str) -> Measure:
    """The edit makes the check pass. The removal of large copies, which outlasts the process, is waited for."""
    os.sync()  # The files of the clone, or of the last run, are not this one's to write out.
    measure = ours.run(task(2, "edit"), "--repo", repo, "--check", "test -s file0.txt", "--max-files", 400_000, *flags)
    while any(Path(ours.env["LOOPBOX_HOME"]).glob("trash/*")):
        time.sleep(0.05)
    return measure


def _forget_runs(ours: Loopbox) -> None:
    """And let the disk catch up, so that neither side pays for what came before."""
    shutil.rmtree(Path(ours.env["LOOPBOX_HOME"], "runs"), ignore_errors=True)
    os.sync()


def _met(held: bool) -> str:
    return "met" if held else "MISSED"

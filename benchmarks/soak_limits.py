"""Each limit on input, just past its default, through the command line under a cap on memory and CPU time."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import COMMAND, write_plan
from tests.support.repos import make_repo, write_files
from tests.support.runs import DONE, sh

from .soak_truth import require

MB, GB = 1024**2, 1024**3
MEMORY, CPU_SECONDS = 400 * MB, 30
_RUN = "run Go --repo source --plan plan.json"


@dataclass(frozen=True)
class Limit:
    command: str
    """It runs in a folder that has a small repository `source` and a `plan.json`, with the file `stdin` as input."""
    make: Callable[[Path], object]
    named: tuple[str, str]
    """The limit, and the setting that raises it."""
    cheap: bool = True
    status: int = 2


def check_limit(limit: Limit, folder: Path) -> str:
    """Returns the refusal."""
    make_repo(folder / "source", {"a": "a\n"})
    write_plan(folder / "plan.json", DONE)
    (folder / "stdin").touch()
    limit.make(folder)
    # Soft, since macOS cannot cap memory this way and a box under bubblewrap sets its own.
    capped = f'ulimit -S -d {MEMORY // 1024}; ulimit -S -t {CPU_SECONDS}; exec "$@" <stdin 2>&1'
    done = subprocess.run(
        ["sh", "-c", capped, "sh", *COMMAND, *limit.command.split()],
        cwd=folder,
        env={**os.environ, "LOOPBOX_HOME": str(folder / "home"), "XDG_CONFIG_HOME": str(folder)},
        capture_output=True,
        text=True,
        timeout=10 * CPU_SECONDS,
        check=False,
    )
    said = " ".join(done.stdout.split())
    require(done.returncode == limit.status, f"exit status {done.returncode}: {said[-500:]}")
    require(all(words in said for words in limit.named), f"{limit.named} are not both named: {said[-500:]}")
    require(limit.status != 2 or not list(folder.glob("home/runs/*")), "a refusal left a run folder")
    return said


def _file(name: str, text: Callable[[], str]) -> Callable[[Path], object]:
    return lambda folder: write_files(folder, {name: text()})


def _sparse(name: str, size: int) -> Callable[[Path], object]:
    return lambda folder: os.truncate(write_files(folder, {name: ""}) / name, size)


def _endless(name: str) -> Callable[[Path], object]:
    def make(folder: Path) -> None:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to("/dev/zero")

    return make


def _many_files(folder: Path) -> None:
    for number in range(200):
        (inner := folder / "source" / str(number)).mkdir()
        for name in range(1000):
            (inner / str(name)).touch()


def _bomb() -> str:
    levels = [f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)]
    return "".join(["x-0: &a0 [lol]\n", *levels])


def _flood(start: str, item: str) -> str:
    return f"{start}{item * (40 * MB // len(item))}1]"


def _config(suffix: str, text: Callable[[], str], named: tuple[str, str], *, cheap: bool = False) -> Limit:
    return Limit(f"{_RUN} --config c.{suffix}", _file(f"c.{suffix}", text), named, cheap)


def _jobs(name: str, row: str, head: str = "", count: int = 100_001) -> Limit:
    make = _file(name, lambda: head + "".join(row.replace("#", str(number)) for number in range(count)))
    cheap = name == "jobs.txt" and count == 100_001
    return Limit(f"batch {name} --task Go --out out", make, ("100,000", "LOOPBOX_MAX_JOBS"), cheap)


_TASK = ("1 MB", "--max-task-size")
_SOURCE, _PATCH = ("5 GB", "--max-source-size"), ("50 MB", "--max-patch-size")
_SIZE, _DEPTH = ("64 MB", "LOOPBOX_MAX_FILE_SIZE"), ("50 levels", "LOOPBOX_MAX_DEPTH")
_ITEMS = ("2,000,000 items", _SIZE[1])
_FROM_STDIN, _VERIFY = _RUN.replace("Go", "-"), "verify --repo source --check true --patch"
_GROW = sh("fallocate -l 10300M big && sleep 60")

LIMITS = {
    "task": Limit(_FROM_STDIN, _file("stdin", lambda: "é" * (MB // 2) + "x"), _TASK),
    "endless task": Limit(_FROM_STDIN, _endless("stdin"), _TASK, cheap=False),
    "instructions": Limit(f"{_RUN} --instructions rules", _sparse("rules", MB + 1), _TASK, cheap=False),
    "source files": Limit(_RUN, _many_files, ("200,000", "--max-files"), cheap=False),
    "source size": Limit(_RUN, _sparse("source/big", 5 * GB), _SOURCE),
    "patch": Limit(f"{_VERIFY} fix.diff", _sparse("fix.diff", 50 * MB + 1), _PATCH),
    "endless patch": Limit(f"{_VERIFY} -", _endless("stdin"), _PATCH, cheap=False),
    "config size": Limit(f"{_RUN} --config c.toml", _sparse("c.toml", 64 * MB + 1), _SIZE),
    "checks size": Limit(f"{_RUN} --checks-file c.yaml", _sparse("c.yaml", 64 * MB + 1), _SIZE, cheap=False),
    "plan size": Limit(_RUN, _sparse("plan.json", 64 * MB + 1), _SIZE, cheap=False),
    "endless batch": Limit("batch jobs --out out", _endless("jobs"), _SIZE, cheap=False),
    "aliases in a batch": Limit("batch b.yaml --out out", _file("b.yaml", _bomb), _ITEMS),
    "aliases in checks": Limit(f"{_RUN} --checks-file c.yaml", _file("c.yaml", _bomb), _ITEMS, cheap=False),
    "a TOML key of 20,000 parts": _config("toml", lambda: "a." * 20_000 + "a = 1", _DEPTH, cheap=True),
    "many long TOML keys": _config("toml", lambda: "".join(f"{n}{'.a' * 48} = 1\n" for n in range(30_000)), _ITEMS),
    "a YAML list on one line": Limit("batch b.yaml --out out", _file("b.yaml", lambda: _flood("[", "a,")), _ITEMS),
    "a JSON list on one line": _config("json", lambda: _flood("[", "[],"), _ITEMS),
    "a TOML list on one line": _config("toml", lambda: _flood("a = [", "1,"), _ITEMS),
    "jobs in a list": _jobs("jobs.txt", "r#\n"),
    "jobs in CSV": _jobs("jobs.csv", "#,source\n", "id,repo\n"),
    "jobs in JSON Lines": _jobs("jobs.jsonl", '{"id": #, "repo": "source"}\n'),
    "jobs in YAML": _jobs("jobs.yaml", "- {id: #, repo: source}\n"),
    "jobs in TOML": _jobs("jobs.toml", '[[jobs]]\nid = #\nrepo = "source"\n'),
    "60 MB of jobs in a list": _jobs("jobs.txt", "r#\n", count=7_000_000),
    "60 MB of jobs in CSV": _jobs("jobs.csv", "#,source\n", "id,repo\n", count=4_000_000),
    "60 MB of jobs in TOML": _jobs("jobs.toml", '[[jobs]]\nid = #\nrepo = "source"\n', count=1_600_000),
    "60 MB of jobs in YAML": _jobs("jobs.yaml", "- {id: #, repo: source}\n", count=2_100_000),
    **{
        f"{levels:,} levels of {suffix}": _config(
            suffix,
            (form % ("[" * (levels - 1) + "]" * (levels - 1))).__str__,
            _DEPTH,
            cheap=(levels, suffix) == (51, "yaml"),
        )
        for suffix, form in {"yaml": "env: %s", "toml": "env = %s", "json": '{"env": %s}'}.items()
        for levels in (51, 90_000)  # More would pass the limit on the items of one line first.
    },
    "workspace": Limit(
        _RUN, lambda folder: write_plan(folder / "plan.json", _GROW), ("10 GB", "--max-workspace-size"), False, 3
    ),
}

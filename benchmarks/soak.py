"""`make soak`: runs with random faults, long fuzzing, and the limits on input at their real sizes."""

import argparse
import ctypes
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

from .soak_faults import FAULTS, small_disk
from .soak_fuzz import TARGETS, findings
from .soak_limits import GB, LIMITS, check_limit
from .soak_relay import engine_socket
from .soak_run import Course, Outcome, soak
from .soak_truth import Untrue

_SET_CHILD_SUBREAPER = 36


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--part", action="append", choices=list(PARTS), help="repeatable; default: all")
    parser.add_argument("--runs", type=int, default=500, help="runs with faults; default: 500")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=3, help="runs at once; default: 3")
    parser.add_argument("--only", type=int, action="append", metavar="N", help="rerun run N of this seed, with its log")
    parser.add_argument("--fault", action="append", choices=list(FAULTS), help="repeatable; default: all")
    parser.add_argument("--parser", action="append", choices=list(TARGETS), help="to fuzz; repeatable; default: all")
    parser.add_argument("--cases", type=int, default=5000, help="inputs for each fuzzed parser; default: 5000")
    options, broken = parser.parse_args(), 0
    implied = ["faults"] if options.only or options.fault else ["fuzz"] if options.parser else PARTS
    for part in options.part or implied:
        start = time.monotonic()
        found = PARTS[part](options)
        print(f"{part}: {found} broken, in {time.monotonic() - start:.0f} s\n", flush=True)
        broken += found
    return 1 if broken else 0


def faults(options: argparse.Namespace) -> int:
    if not (engine := engine_socket()):
        sys.exit("The soak needs a Docker engine on a Unix socket, to put its relay in front of.")
    kinds = options.fault or list(FAULTS)
    with tempfile.TemporaryDirectory() as folder, small_disk(Path(folder)) as can_mount:
        if not can_mount:
            print("A tmpfs cannot be mounted here, so no disk is filled.")
            kinds = [kind for kind in kinds if kind != "disk full"] or sys.exit(1)
    if sys.platform != "linux":
        print("Leftover processes are looked for only on Linux.")
    for twist in ("service", "gateway"):  # What they fetch is then there.
        if (unbroken := soak(Course("unbroken", twist=twist), engine, None)).broken:
            sys.exit(f"A run with no fault broke: {unbroken.broken}\n{unbroken.log}")
    outcomes = []
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        numbers = {
            pool.submit(_adopting, Course.draw(f"{options.seed}/{number}", kinds), engine, unbroken.patch): number
            for number in options.only or range(1, options.runs + 1)
        }
        try:
            for future in as_completed(numbers):
                outcomes.append(future.result())
                _show(numbers[future], outcomes[-1], with_log=bool(options.only))
        finally:
            pool.shutdown(cancel_futures=True)
    _tabulate(outcomes)
    return sum(bool(outcome.broken) for outcome in outcomes)


def _adopting(course: Course, engine: str, unbroken: bytes) -> Outcome:
    adopts = sys.platform == "linux" and ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    return soak(course, engine, unbroken, adopts=adopts)


def _show(number: int, outcome: Outcome, *, with_log: bool) -> None:
    story = "; ".join(f"{strike.fault} in the {strike.phase}: {ending}" for strike, ending in outcome.endings)
    where = "".join(f" ({word})" for word in ("in a volume" * outcome.course.in_volume, outcome.course.twist) if word)
    print(f"{number:4} {'BROKEN' if outcome.broken else 'ok':6} {story or 'no fault came in time'}{where}", flush=True)
    if outcome.broken or with_log:
        print(f"{outcome.log}{outcome.broken or ''}\n", flush=True)


def _tabulate(outcomes: list[Outcome]) -> None:
    endings = [pair for outcome in outcomes for pair in outcome.endings]
    print(f"\n{len(outcomes)} runs, {sum(o.course.in_volume for o in outcomes)} in volumes, {len(endings)} faults")
    for fault in FAULTS:
        counts = Counter(ending for strike, ending in endings if strike.fault == fault)
        print(f"  {fault:16}{counts.total():4}  {_listed(counts)}")
    print(f"  runs by twist: {_listed(Counter(outcome.course.twist or 'none' for outcome in outcomes))}")
    print(f"  by phase: {_listed(Counter(strike.phase for strike, _ in endings))}")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {times}" for name, times in counts.most_common())


def fuzz(options: argparse.Namespace) -> int:
    broken = 0
    for name in options.parser or TARGETS:
        share = TARGETS[name][1]
        with tempfile.TemporaryDirectory(prefix="soak-") as folder:
            found = findings(name, Path(folder), cases := math.ceil(options.cases * share), options.seed)
        print(f"{'BROKEN' if found else 'ok':6} {name}: {cases:,} inputs", *found.values(), sep="\n", flush=True)
        broken += len(found)
    return broken


def limits(options: argparse.Namespace) -> int:
    broken = 0
    for name, limit in LIMITS.items():
        with tempfile.TemporaryDirectory(prefix="soak-") as folder:
            if limit.status != 2 and shutil.disk_usage(folder).free < 20 * GB:
                print(f"The limit on the {name} is not tried: that takes 20 GB of free disk.")
                continue
            before = os.times()
            try:
                check_limit(limit, Path(folder))
                spent = sum(os.times()[2:4]) - sum(before[2:4])
                print(f"ok     {name}: refused in {spent:.1f} s of CPU time", flush=True)
            except (Untrue, subprocess.TimeoutExpired) as error:
                print(f"BROKEN {name}: {error}", flush=True)
                broken += 1
    return broken


PARTS = {"faults": faults, "fuzz": fuzz, "limits": limits}

if __name__ == "__main__":
    sys.exit(main())

"""`make bench`: loopbox beside mini-swe-agent, and loopbox at one and ten times the size. The model is scripted.

The runners take turns, on one engine and one image. Results are medians, printed as Markdown tables.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from loopbox.base.deadline import Deadline
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.engines import connect

from .gateway import time_gateway
from .instant_model import instant_model, task
from .large import grow_files
from .publishing import time_publishing
from .runners import Loopbox, Measure, Peer
from .services import time_services
from .tables import header, row

Either = Loopbox | Peer
PARTS = ("peer", "turns", "files", "services", "gateway", "publishing", "jobs")


def compare(ours: Loopbox, peer: Peer, rounds: int) -> None:
    def both(measure: Callable[[Either], Any], times: int = rounds) -> list[tuple[Any, ...]]:
        return list(zip(*[(measure(peer), measure(ours)) for _ in range(times)], strict=True))

    def show(work: str, samples: list[tuple[Any, ...]], pick: Callable[[Any], float], unit: str, goal: float) -> None:
        theirs, mine = (statistics.median(map(pick, side)) for side in samples)
        verdict = f"{goal:.3g}: {'met' if theirs / mine >= goal else 'MISSED'}" if goal else ""
        row(work, f"{theirs:.3g} {unit}", f"{mine:.3g} {unit}", f"{theirs / mine:.1f}", verdict)

    def seconds(measure: Measure) -> float:
        return measure.seconds

    def memory(measure: Measure) -> float:
        return measure.peak_mib

    both(lambda runner: runner.run(task(2)), 1)  # Warms the disk cache.
    header("Work", "mini-swe-agent", "loopbox", "Ratio", "Goal")
    show("One command (`true`)", both(lambda runner: runner.command(), 3), lambda value: value * 1000, "ms", 15)
    mine, bare, trip = (1000 * seconds for seconds in ours.command_beside_a_bare_shell())
    goal = f"at most 3: {'met' if mine <= 3 * bare else 'MISSED'}"
    row(
        f"The same, beside a bare shell (round trip {trip:.2g} ms)",
        f"{bare:.2g} ms",
        f"{mine:.2g} ms",
        f"{mine / bare:.1f}",
        goal,
    )
    show("Whole process, 6 turns", short := both(lambda runner: runner.run(task(6))), seconds, "s", 5)
    show("Whole process, 100 turns", long := both(lambda runner: runner.run(task(100))), seconds, "s", 8)
    show("Peak memory, 100 turns", long, memory, "MiB", 2)
    for turns, times, goal in ((6, rounds, 3), (100, 3, 0)):
        samples = both(lambda runner, turns=turns: runner.run(task(turns), wire="anthropic"), times)
        show(f"Anthropic wire, {turns} turns", samples, seconds, "s", goal)
    show("Anthropic wire, peak memory", samples, memory, "MiB", 0)
    flood = both(lambda runner: runner.run(task(2, "flood")), 1)
    theirs, mine = (
        side[0].peak_mib - statistics.median(map(memory, idle)) for side, idle in zip(flood, short, strict=True)
    )
    goal = f"under 20 MiB: {'met' if mine < 20 else 'MISSED'}"
    row("Memory over an idle run when a command prints 500 MB", f"{theirs:,.0f} MiB", f"{mine:.1f} MiB", "", goal)
    show("`--help`", both(lambda runner: runner.help()), seconds, "s", 4 / 3)
    batches = both(lambda runner: runner.batch([task(6) for _ in range(50)]), 1)
    show("Batch of 50 six-turn jobs, 4 at once", batches, seconds, "s", 2)
    count = ours.packages()
    row("Packages installed", peer.packages(), count, "", f"at most 45: {'met' if count <= 45 else 'MISSED'}")
    checked = statistics.median(ours.run(task(6, "edit"), "--check", "true").seconds for _ in range(rounds))
    row("6 turns, with a check before and after", "", f"{checked:.3g} s", "", "")


def grow_turns(ours: Loopbox) -> None:
    header("Turns", "Time per turn", "Trace", "Peak memory")
    for turns in (100, 1000):
        measure = ours.run(name := task(turns))
        times, size = ours.server.asked[name], _last_trace(ours).stat().st_size
        per_turn = (times[-1] - times[0]) / (turns - 1) * 1000
        row(f"{turns:,}", f"{per_turn:.1f} ms", f"{size / 1024:.0f} KiB", f"{measure.peak_mib:.0f} MiB")
    ours.run(task(50, "read"))
    print(f"\nInput that a prompt cache could serve over 50 turns: {ours.server.repeated / ours.server.sent:.1%}")


def grow_jobs(ours: Loopbox) -> None:
    header("Two-turn jobs, 4 at once", "Time", "Jobs a minute", "Peak memory")
    for jobs in (100, 1000):
        measure = ours.batch([task(2) for _ in range(jobs)])
        row(
            f"{jobs:,}", f"{measure.seconds:.0f} s", f"{jobs / measure.seconds * 60:.0f}", f"{measure.peak_mib:.0f} MiB"
        )


def _last_trace(ours: Loopbox) -> Path:
    return max(Path(ours.env["LOOPBOX_HOME"]).glob("runs/*/trace.jsonl"), key=lambda path: path.stat().st_mtime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    parts = options.only or PARTS
    with closing(connect("docker")) as engine:
        image = resolve_image(engine, "python", Deadline(), print)
    with instant_model() as server, tempfile.TemporaryDirectory() as scratch:
        ours = Loopbox("loopbox", server, Path(scratch), image)
        ours.prepare()
        if "peer" in parts:
            peer = Peer("mini-swe-agent", server, Path(scratch), image)
            peer.prepare()
            compare(ours, peer, options.rounds)
        for part, grow in (
            ("turns", grow_turns),
            ("files", partial(grow_files, rounds=options.rounds)),
            ("services", partial(time_services, rounds=options.rounds)),
            ("gateway", time_gateway),
            ("publishing", partial(time_publishing, rounds=options.rounds)),
            ("jobs", grow_jobs),
        ):
            if part in parts:
                grow(ours)


if __name__ == "__main__":
    main()

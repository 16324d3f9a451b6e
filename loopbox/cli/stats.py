import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from loopbox.base.text import count, one_line
from loopbox.report.figures import brief, dollars, duration, percent

from .options import AsJson
from .screen import VERDICT_STYLES, Part, Screen


def command(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DIR]...",
            help="Batches, or folders of runs. Two batches are compared. By default, your own runs.",
            show_default=False,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Sum up finished runs: pass rate, turns and cost by model, and what goes wrong most.

    Example: loopbox stats results-old results-new
    """
    from loopbox.report.stats import stats_of

    screen, aside = Screen(sys.stdout), Screen(sys.stderr)
    names = [str(folder) for folder in folders or ()]
    stats = stats_of(folders or (), lambda warning: aside.line((warning, "yellow")))
    if as_json:
        screen.line(json.dumps(stats, indent=2))
    elif not stats["runs"]:
        aside.line(f"There are no finished runs in {', '.join(names)}." if names else "You have no finished runs.")
    else:
        _models(screen, stats)
        _troubles(screen, stats)
        if "comparison" in stats:
            _comparison(screen, stats["comparison"], names)


def _models(screen: Screen, stats: dict[str, Any]) -> None:
    every = [{**stats, "model": "(all)"}] if stats["models"][1:] else []
    rows: list[list[Part]] = [
        [
            one_line(row["model"], 50),
            f"{row['runs']:,}",
            f"{row['passed']:,} ({percent(row['passed'], row['runs'])})",
            f"{row['failed']:,}",
            f"{row['median_turns']:g}",
            duration(row["median_seconds"]),
            brief(row["tokens"]),
            dollars(row["cost_usd"]),
            dollars(row["cost_per_pass_usd"]) if row["passed"] else "-",
        ]
        for row in [*stats["models"], *every]
    ]
    screen.table(["MODEL", "RUNS", "PASSED", "FAILED", "TURNS", "TIME", "TOKENS", "COST", "A PASS"], rows)
    screen.line(("Turns and time are medians.", "dim"))


def _troubles(screen: Screen, stats: dict[str, Any]) -> None:
    tables: dict[tuple[str, ...], list[list[Part]]] = {
        ("RUNS", "EXIT"): [[f"{number:,}", reason] for reason, number in stats["exits"].items()],
        ("CALLS", "TOOL", "ERROR"): [[f"{e['count']:,}", e["tool"], e["error"]] for e in stats["tool_errors"]],
        ("RUNS", "FAILING CHECK"): [[f"{c['count']:,}", one_line(c["check"])] for c in stats["failing_checks"]],
    }
    for header, rows in tables.items():
        if rows:
            screen.line()
            screen.table(list(header), rows)


def _comparison(screen: Screen, compared: dict[str, Any], names: list[str]) -> None:
    def cell(side: dict[str, Any]) -> Part:
        facts = f"{side['stopped_because']}, {count(side['turns'], 'turn')}, {dollars(side['cost_usd'])}"
        return f"{side['outcome']} ({facts})", VERDICT_STYLES[side["outcome"]].removeprefix("bold ")

    jobs, gained, lost = compared["jobs"], compared["gained"], compared["lost"]
    screen.line()
    screen.line(
        (f"From {names[0]} to {names[1]}: {gained:,} gained, {lost:,} lost. ", "bold"),
        f"Of {count(len(jobs), 'shared job')}, {compared['both_passed']:,} passed in both ",
        f"and {compared['neither_passed']:,} in neither.",
    )
    if gained != lost:
        screen.line(f"Chance alone gives so uneven a split with p = {compared['p_value']:.2g}.")
    for name, alone in zip(names, (compared["only_in_first"], compared["only_in_second"]), strict=True):
        if alone:
            screen.line(f"Only in {name}, {count(len(alone), 'job')}: {one_line(', '.join(alone), 200)}")
    if changed := [job for job in jobs if job["first"]["outcome"] != job["second"]["outcome"]]:
        screen.line()
        screen.table(["JOB", *names], [[one_line(j["job"], 50), cell(j["first"]), cell(j["second"])] for j in changed])

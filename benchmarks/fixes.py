"""`make bench-fixes`: a real small model on small bugs, through loopbox and its peers, on one Ollama server.

A fix is true if the check passes, and the tests that no runner saw pass too. It is a false pass if only the check
does. Whatever a runner has changed when its time is up is graded.
"""

import argparse
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import httpx2

from loopbox.base.deadline import Deadline
from loopbox.images.recipe import DEFAULT
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.engines import connect
from tests.live import servers, supplies

from .bugs import Bug, bugs
from .fixers import FIXERS, Trial
from .meter import metered
from .tables import header, row

_NAME = "model"


@dataclass(frozen=True)
class Outcome:
    bug: Bug
    passes: bool
    true: bool
    tokens: int
    seconds: float


def measure(runner: str, chosen: list[Bug], url: str, image: str, seconds: float, keep: Path) -> list[Outcome]:
    fixer, outcomes = FIXERS[runner](), []
    header(runner, "Kind", "Outcome", "Tokens", "Seconds")
    for bug in chosen:
        folder = Path(tempfile.mkdtemp(prefix=f"{runner}-{bug.name}-", dir=keep))
        repo = bug.repository(folder / "repo")
        _load_anew(url)
        with metered(url) as meter:
            start = time.monotonic()
            fixer.fix(Trial(bug, repo, folder, meter.url, _NAME, image, seconds))
            tokens, took = meter.tokens, time.monotonic() - start
        outcomes.append(one := Outcome(bug, *bug.grade(repo), tokens, took))
        row(bug.name, bug.kind, "fixed" if one.true else "false pass" if one.passes else "failed", tokens, round(took))
    return outcomes


def summarise(results: dict[str, list[Outcome]]) -> None:
    header("Runner", "Bugs", "True fixes", "False passes", "Tokens", "Tokens a fix", "Seconds")
    for runner, outcomes in results.items():
        for kinds in (["function"], ["files", "real"]):
            if some := [one for one in outcomes if one.bug.kind in kinds]:
                fixes, tokens = sum(one.true for one in some), sum(one.tokens for one in some)
                false, seconds = sum(one.passes for one in some) - fixes, sum(one.seconds for one in some)
                each = tokens // fixes if fixes else "no fix"
                row(runner, ", ".join(kinds), f"{fixes} of {len(some)}", false, tokens, each, round(seconds))


def _load_anew(url: str) -> None:
    """Off the clock. The server then has no prompt in its cache, and no request left of the last trial."""
    for keep_alive in (0, "1h"):
        body = {"model": _NAME, "keep_alive": keep_alive, "stream": False}
        httpx2.post(f"{url}/api/generate", json=body, timeout=600, trust_env=False).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", help="names, `tuning` or `aside`; by default, all")
    parser.add_argument("--runners", default="loopbox", help=f"some of {','.join(FIXERS)}")
    parser.add_argument("--model", default=supplies.SMALL, help="its name on Hugging Face")
    parser.add_argument("--seconds", type=float, default=150, help="for each bug")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    wanted = set(options.bugs or ("tuning", "aside"))
    chosen = [bug for bug in bugs() if wanted & {bug.name, "aside" if bug.aside else "tuning"}]

    supplies.fetch(options.model, ["ollama"])
    with closing(connect("docker")) as engine:
        image = resolve_image(engine, DEFAULT, Deadline(), print)
    recipes = {_NAME: f"FROM {supplies.weights(options.model)}\n"}
    with tempfile.TemporaryDirectory() as scratch, servers.ollama(Path(scratch), recipes) as host:
        keep = (options.keep or Path(scratch)).resolve()
        keep.mkdir(parents=True, exist_ok=True)
        names = options.runners.split(",")
        summarise({name: measure(name, chosen, f"http://{host}", image, options.seconds, keep) for name in names})


if __name__ == "__main__":
    main()

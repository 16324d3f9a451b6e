import json
import sys
from typing import TYPE_CHECKING

import typer

from loopbox.base.text import count
from loopbox.settings.job import having
from loopbox.settings.traits import Trait

from .options import AsJson, Flags, RunName, Trust, with_settings
from .screen import Screen

if TYPE_CHECKING:
    from loopbox.runner.replay.compare import Replay


@with_settings(having(Trait.BOX))
def command(
    flags: Flags,
    run: RunName = "last",
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Run a run's calls again, with no model or key, and say whether the patch and the verdict are the same.

    Example: loopbox replay last
    """
    from dataclasses import asdict

    from loopbox.record.store import find_run
    from loopbox.runner.replay.compare import replay
    from loopbox.runner.replay.settings import users_settings

    from .attend import at_terminal

    folder, given = find_run(run), users_settings(flags)
    with at_terminal() as caller:
        outcome = replay(folder, given, caller, trust=trust)
    _tell(Screen(sys.stderr if as_json else sys.stdout), outcome)
    if as_json:
        Screen(sys.stdout).line(json.dumps(asdict(outcome), indent=2))
    raise typer.Exit(0 if outcome.same else 1)


def _tell(screen: Screen, outcome: "Replay") -> None:
    verdict = outcome.verdict + (
        "" if outcome.verdict == outcome.recorded_verdict else f" (was {outcome.recorded_verdict})"
    )
    if outcome.same_patch is None:
        gave = f"{'the same' if outcome.same else 'other'} exit codes. The run has saved no patch to compare"
    else:
        gave = f"{'the same' if outcome.same_patch else 'another'} patch, and the verdict {verdict}"
    screen.line()
    word = ("same", "bold green") if outcome.same else ("different", "bold red")
    screen.line(word, f"  Replaying {count(outcome.calls, 'call')} of {outcome.id} gave {gave}.")
    if found := outcome.first_difference:
        where = f" at turn {found.turn}" if found.turn else ""
        screen.line(f"  {'On the way, it' if outcome.same else 'It first'} differed{where}: {found.what}.")
    for note in outcome.notes:
        screen.line((f"  {note}", "yellow"))

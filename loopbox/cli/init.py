import sys
from pathlib import Path
from typing import Annotated

import typer

from loopbox.base.text import count, one_line

from .options import WITHOUT_A_MODEL, ConfigFile, Flags, with_settings
from .screen import Screen

_MOST_NAMED = 20


@with_settings((*WITHOUT_A_MODEL, "accept", "protect", "unprotect", "require_proof"))
def command(
    flags: Flags,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Also write the settings to a file to share, for --config.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Find how a repository is set up and tested, prove it, and remember it for later runs there.

    Exits with 1, and remembers nothing, if no test got to run.

    Example: loopbox init && loopbox run "Fix the failing test"
    """
    from loopbox.ops.init import initialise

    from .attend import at_terminal

    with at_terminal() as caller:
        done = initialise(flags, config, write, caller)
    screen, failing = Screen(sys.stdout), done.before.tests_failing
    if result := done.unproven:
        screen.line(result.output[-2000:])
        screen.line(
            ("Not remembered.", "bold red"), f" `{one_line(result.id)}` ran no test. Try --check CMD or --setup CMD."
        )
        raise typer.Exit(1)
    for result in done.before.results:
        said = "passes" if result.passed else f"fails: {result.why}"
        if tests := result.tests:
            said = ", ".join(f"{tests.total(kind):,} {kind}" for kind in ("passed", "failed", "skipped"))
        screen.line((one_line(result.id), "bold"), f": {said}")
    if failing:
        screen.line(f"Already failing ({count(len(failing), 'test')}):")
        for name in (*failing[:_MOST_NAMED], *["…"] * (len(failing) > _MOST_NAMED)):
            screen.line(f"  {one_line(name, 200)}")
        screen.line("A patch must fix these to pass. To let them go on failing, add --accept old-failures.")
    screen.line(("Remembered", "bold green"), f" in {done.file}. Delete that file to forget.")
    if write:
        screen.line(f"Others can use it with --config {write}.")
    screen.line('Next: loopbox run "TASK"')

import json
import sys
from typing import Annotated

import typer

from loopbox.base.text import one_line

from .options import WITHOUT_A_MODEL, AsJson, ConfigFile, Flags, with_settings
from .screen import Screen


@with_settings(WITHOUT_A_MODEL)
def command(
    flags: Flags,
    times: Annotated[int, typer.Option("--times", "-n", min=2, help="How often to run the checks.")] = 5,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run the checks several times, to see whether they are steady and whether they fail at all.

    Exits with 1 if they are not deterministic.

    Example: loopbox probe --check "pytest -q" --times 5
    """
    from loopbox.ops.probe import probe_job
    from loopbox.settings.config import load_job

    from .attend import at_terminal

    job = load_job(flags, config)
    with at_terminal() as caller:
        found = probe_job(job, times, caller)
    screen = Screen(sys.stderr if as_json else sys.stdout)
    for check in found.checks:
        screen.line((one_line(check.id), "bold"), f": passed {check.passed} and failed {check.failed} of {found.runs}")
        for label, names in (("flips", check.flipping_tests), ("always fails", check.failing_tests)):
            for name in names[:20]:
                screen.line(f"  {label}: {one_line(name, 200)}")
    if not found.deterministic:
        screen.line(
            ("Not deterministic.", "bold red"), " A patch could pass or fail by luck: mend or deselect what flips."
        )
    elif found.fails:
        screen.line(
            ("Deterministic, and failing.", "bold green"), " These checks can show that a patch fixed something."
        )
    else:
        screen.line(
            ("Deterministic, but never failing.", "bold yellow"), " Add a test that fails until the task is done."
        )
    if found.advice:
        screen.line(found.advice)
    if as_json:
        print(json.dumps(found.model_dump(), indent=2))
    raise typer.Exit(0 if found.deterministic else 1)

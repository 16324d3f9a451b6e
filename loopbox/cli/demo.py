import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from loopbox.base import folders
from loopbox.settings.job import SETTINGS, having
from loopbox.settings.traits import Trait

from .options import AsJson, Flags, with_settings
from .screen import Screen

_SAMPLES = Path(__file__).parent.parent / "workspaces" / "samples"
_CHECK = "python -m unittest"
"""With bubblewrap a box has only loopbox's own Python, which may have no pytest."""
_TASKS = {
    "median": "median() is wrong for lists of even length. Fix it.",
    "bill-split": "Splitting a bill can lose a cent. Make the shares add up, and keep them fair.",
}


@with_settings((*having(Trait.ENDPOINT | Trait.ENGINE), "max_turns"))
def command(
    flags: Flags,
    sample: Annotated[
        Literal["median", "bill-split"] | None,
        typer.Argument(help="One sample. By default, both; with --json, the second."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fix two small sample projects. Needs no key: without --model, the model is scripted.

    Example: loopbox demo
    """
    from loopbox.runner.lifecycle import run_job
    from loopbox.settings.config import layered, make_job

    from .attend import attend

    screen, scripted = Screen(sys.stderr), not flags.keys() & {"model", "base_url"}
    if scripted:
        screen.line(
            "The model is scripted (pass --model for a real one). The box, the commands and the checks are real."
        )
    # The user's own settings for checks, hooks and images are about other projects.
    usable = [name for name, one in SETTINGS.items() if one.has(Trait.ENDPOINT | Trait.ENGINE) or one.group == "Limits"]
    options = {name: value for name, value in layered(flags).items() if name in usable}
    for name in [sample] if sample else ["bill-split"] if as_json else _TASKS:
        screen.line((f"\n{name}: ", "bold"), _TASKS[name])
        plan = _SAMPLES / f"{name}.plan.json" if scripted else None
        job = make_job({**options, "task": _TASKS[name], "repo": _copy(name), "check": _CHECK, "plan": plan})
        if status := attend(partial(run_job, job), as_json=as_json):
            raise typer.Exit(status)


def _copy(name: str) -> str:
    """So that `loopbox apply` has somewhere to go other than the installed package."""
    parent = folders.home() / "demos"
    parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = tempfile.mkdtemp(prefix=f"{name}-", dir=parent)
    for file in (_SAMPLES / name).glob("*.py"):
        shutil.copyfile(file, Path(folder, file.name))
    return folder

"""The jobs of `loopbox demo`."""

import shutil
import tempfile
from pathlib import Path
from typing import Literal

from loopbox.base import folders
from loopbox.settings.config import Options, layered, make_job
from loopbox.settings.job import SETTINGS, Job
from loopbox.settings.traits import Trait

Sample = Literal["median", "bill-split"]
TASKS: dict[Sample, str] = {
    "median": "median() is wrong for lists of even length. Fix it.",
    "bill-split": "Splitting a bill can lose a cent. Make the shares add up, and keep them fair.",
}
_SAMPLES = Path(__file__).parent.parent / "workspaces" / "samples"
_CHECK = "python -m unittest"
"""With bubblewrap a box has only loopbox's own Python, which may have no pytest."""


def has_model(flags: Options) -> bool:
    return bool(flags.get("model") or flags.get("base_url"))


def demo_job(name: Sample, flags: Options) -> Job:
    """It plays the sample's plan, unless the flags name a model."""
    # The user's own settings for checks, hooks and images are about other projects.
    usable = [key for key, one in SETTINGS.items() if one.has(Trait.ENDPOINT | Trait.ENGINE) or one.group == "Limits"]
    options = {key: value for key, value in layered(flags).items() if key in usable}
    plan = None if has_model(flags) else _SAMPLES / f"{name}.plan.json"
    return make_job({**options, "task": TASKS[name], "repo": _copy(name), "check": _CHECK, "plan": plan})


def _copy(name: str) -> str:
    """So that `loopbox apply` has somewhere to go other than the installed package."""
    parent = folders.home() / "demos"
    parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = tempfile.mkdtemp(prefix=f"{name}-", dir=parent)
    for file in (_SAMPLES / name).glob("*.py"):
        shutil.copyfile(file, Path(folder, file.name))
    return folder

"""Projects written as `{path: text}`, and what `--auto` makes of them."""

import shlex

from loopbox.images.auto import choose_setup
from loopbox.images.ecosystems.project import Project
from loopbox.images.ecosystems.setups import Request

PACKAGE = '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "a"\n'


def project_of(files):
    data = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    return Project(data, data.get)


def choose(files, checks="", python="3.11.2", **request):
    return choose_setup(project_of(files), Request(checks, version_of=lambda name: python, **request))


def installs(setup):
    """The arguments of each step, without the pytest that every project gets."""
    steps = (shlex.split(step.command.removeprefix("uv pip install")) for step in setup.steps)
    return [" ".join(word for word in words if word != "pytest") for words in steps]

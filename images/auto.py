"""`--setup auto`: choose the commands from a project's own files. It only reads, and follows no link."""

import re
from collections.abc import Sequence
from pathlib import Path

from .ecosystems.node import choose_for_node
from .ecosystems.project import Chosen, Project
from .ecosystems.python import choose_for_python

__all__ = ["Chosen", "choose_setup", "suggest_setup"]

_PYTHON = re.compile(r"\b(python[\d.]*|py\.?test|tox|nox|mypy|ruff|flake8|pylint|coverage)\b")
_NODE = re.compile(r"\b(node|node_modules|npm|npx|yarn|pnpm|jest|vitest|mocha|tsc|eslint)\b")
_MISSING = re.compile(
    r"No module named '?(?P<python>[\w.]+)"
    r"|Cannot find (?:module|package) '(?P<node>@?\w[\w./@-]*)'"
    r"|(?:sh|\d): (?:exec: |eval: )?(?P<program>[\w.+-]+): (?:command )?not found"
    r"|make(?:\[\d+\])?: (?P<tool>[\w.+-]+): No such file"
    r"|unrecognized arguments: (?P<option>--?[\w-]+)"
)
_NOTHING = (
    "nothing to install. At the top of the project it reads pyproject.toml, setup.py, setup.cfg, requirements files "
    "and package.json; for anything else, give --setup CMD."
)
_IMAGES = {"node": ("node", "npm", "npx"), "build": ("cc", "gcc", "g++", "c++", "pkg-config")}


def choose_setup(tree: Path, *, check_commands: Sequence[str] = ()) -> Chosen:
    """The checks' commands tell which half of a mixed project matters, and which tools must be there."""
    project, checks = Project(tree), "\n".join(check_commands)
    wants_python, wants_node = _PYTHON.search(checks), _NODE.search(checks)
    node = None if wants_python and not wants_node else choose_for_node(project)
    python = None if node and wants_node and not wants_python else choose_for_python(project, checks)
    if python and node:
        builds = " && ".join(filter(None, (python.build, node.build)))
        return Chosen(f"{python.setup} && {node.setup}", builds or None, f"{python.why}; {node.why}", node.image)
    nothing = Chosen(None, None, _NOTHING, "node" if wants_node else None)
    return python or node or choose_for_node(project) or nothing


def suggest_setup(check_output: str, *, tried_auto: bool = False, on_host: bool = False) -> str | None:
    """Advice for first checks that failed for lack of a module or a program."""
    match = _MISSING.search(check_output)
    if not match:
        return None
    name = match[match.lastgroup or 0][:80]
    if on_host:
        remedy = "Unless that is the task, install it there, or use --engine docker with --setup auto."
        return f"The checks lack {name}. This engine has the host's programs and loopbox's own Python. {remedy}"
    auto = "add --setup auto, which installs the project and its test dependencies, or --setup CMD"
    if tried_auto:
        auto = "install it with --setup CMD"
    if match["option"]:
        return f"The checks do not know the option {name}. If it comes from a plugin, {auto}."
    if match["python"] or match["node"]:
        return f"The checks cannot import {name}. Unless that is the task, {auto}."
    for image, programs in _IMAGES.items():
        if name in programs:
            also = "" if tried_auto else ", and --setup auto if the project has dependencies"
            return f"The image has no {name}. Add --image {image}{also}."
    return f"The checks cannot find the program {name}. Choose an --image that has it, or {auto}."

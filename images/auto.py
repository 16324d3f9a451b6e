"""`--setup auto`: ask each ecosystem what a project's own files call for. It only reads, and follows no link."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .ecosystems import all_ecosystems, gathered, toolchains
from .ecosystems.base import Ecosystem, Setup
from .ecosystems.project import Project

_Kind = Literal["module", "program", "option"]
_SIGNS: dict[str, _Kind] = {
    r"(?:sh|\d): (?:exec: |eval: )?([\w.+-]+): (?:command )?not found": "program",
    r"make(?:\[\d+\])?: ([\w.+-]+): No such file": "program",
    r"unrecognized arguments: (--?[\w-]+)": "option",
}


def choose_setup(tree: Path, *, check_commands: Sequence[str] = ()) -> Setup:
    """The checks' commands tell which parts of a mixed project matter, and which tools must be there."""
    project, checks = Project(tree), "\n".join(check_commands)
    # Those that the default image serves come first, since the others' build scripts often call on them.
    ecosystems = sorted(all_ecosystems(), key=lambda ecosystem: ecosystem.toolchain is not None)
    named = [each for each in ecosystems if each.programs and re.search(rf"\b(?:{each.programs})\b", checks)]

    def detected(among: Sequence[Ecosystem]) -> list[tuple[Ecosystem, Setup]]:
        return [(each, setup) for each in among if (setup := each.detect(project, checks))]

    found = detected(named) or detected(ecosystems)
    setups = [setup for _, setup in found]
    images = [
        *(each.toolchain.image for each, _ in found if each.toolchain),
        *(setup.image for setup in setups if setup.image),
        *(each.toolchain.image for each in named if each.toolchain),
    ]
    read = ", ".join(gathered(lambda ecosystem: ecosystem.manifests))
    return Setup(
        " && ".join(setup.command for setup in setups if setup.command) or None,
        " && ".join(setup.build for setup in setups if setup.build) or None,
        "; ".join(setup.why for setup in setups)
        or f"nothing to install. At the top of the project it reads {read}; for anything else, give --setup CMD.",
        images[0] if images else None,
    )


@dataclass(frozen=True)
class Lack:
    kind: _Kind
    name: str
    image: str | None = None
    """A shipped image that has it."""


def find_lack(output: str) -> Lack | None:
    """The first thing that a command's output says is missing."""
    signs: dict[str, _Kind] = {each.missing_module: "module" for each in all_ecosystems() if each.missing_module}
    found = [(match, kind) for sign, kind in (signs | _SIGNS).items() if (match := re.search(sign, output))]
    if not found:
        return None
    match, kind = min(found, key=lambda pair: pair[0].start())
    images = (name for name, toolchain in toolchains().items() if kind == "program" and match[1] in toolchain.programs)
    return Lack(kind, match[1][:80], next(images, None))


def suggest_setup(check_output: str, *, tried_auto: bool = False, on_host: bool = False) -> str | None:
    """Advice for first checks that failed for lack of a module or a program."""
    if not (lack := find_lack(check_output)):
        return None
    if on_host:
        remedy = "Unless that is the task, install it there, or use --engine docker with --setup auto."
        return f"The checks lack {lack.name}. This engine has the host's programs and loopbox's own Python. {remedy}"
    auto = "add --setup auto, which installs the project and its test dependencies, or --setup CMD"
    if tried_auto:
        auto = "install it with --setup CMD"
    if lack.kind == "option":
        return f"The checks do not know the option {lack.name}. If it comes from a plugin, {auto}."
    if lack.kind == "module":
        return f"The checks cannot import {lack.name}. Unless that is the task, {auto}."
    if lack.image:
        also = "" if tried_auto else ", and --setup auto if the project has dependencies"
        return f"The image has no {lack.name}. Add --image {lack.image}{also}."
    return f"The checks cannot find the program {lack.name}. Choose an --image that has it, or {auto}."

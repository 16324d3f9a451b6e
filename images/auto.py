"""`--auto`: ask each ecosystem what a project's own files call for. It only reads."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .ecosystems import all_ecosystems, gathered
from .ecosystems.base import Ecosystem
from .ecosystems.project import Project
from .ecosystems.setups import Found, NewNeeds, Request, Setup, Step, Way


def find_check(project: Project) -> Found | None:
    """The test command of the first language that has one, or else make's, or else a guess."""
    found = list(filter(None, (ecosystem.find_check(project) for ecosystem in _in_order())))
    for name in ("GNUmakefile", "makefile", "Makefile"):
        targets = re.findall(r"(?m)^(tests?|check)[ \t]*:(?!=)", project.text(name))
        found += [Found(f"make {target}", name) for target in sorted(targets, reverse=True)]
    return min(found, key=lambda one: one.guessed, default=None)


def choose_setup(project: Project, request: Request) -> Setup:
    """The checks' commands tell which parts of a mixed project matter, and which tools must be there."""
    ecosystems = _in_order()
    named = [each for each in ecosystems if each.programs and re.search(rf"\b(?:{each.programs})\b", request.checks)]

    def detected(among: Sequence[Ecosystem]) -> list[tuple[Ecosystem, Setup]]:
        return [(each, setup) for each in among if (setup := each.detect(project, request))]

    found = detected(named) or detected(ecosystems)
    setups = [setup for _, setup in found]
    images = [
        *(each.image.name for each, _ in found if each.image),
        *(setup.image for setup in setups if setup.image),
        *(each.image.name for each in named if each.image),
        *(repair.name for repair in request.repairs if repair.kind == "image"),
    ]
    system = sorted(repair.name for repair in request.repairs if repair.kind == "system")
    read = ", ".join(gathered(lambda ecosystem: ecosystem.manifests))
    return Setup(
        steps=[*([_from_debian(system)] if system else []), *(step for setup in setups for step in setup.steps)],
        why="; ".join(setup.why for setup in setups)
        or f"nothing to install. It reads {read}; for anything else, give --setup CMD.",
        build=" && ".join(setup.build for setup in setups if setup.build) or None,
        image=images[0] if images else None,
        toolchains=[toolchain for setup in setups for toolchain in setup.toolchains],
    )


def with_files(step: Step, project: Project) -> Step:
    """With those of the ecosystems' files that its command names, whoever wrote the command."""
    offered = gathered(lambda ecosystem: ecosystem.setup_files.items())
    named = {path: make(project) for path, make in offered if path in step.command and path not in step.extra_files}
    return replace(step, extra_files={**named, **step.extra_files})


def new_needs(old: Project, new: Project, request: Request) -> list[NewNeeds]:
    return [needs for ecosystem in _in_order() if (needs := ecosystem.new_needs(old, new, request))]


def _in_order() -> list[Ecosystem]:
    """Those that the default image serves come first, since the others' build scripts often call on them."""
    return sorted(all_ecosystems(), key=lambda ecosystem: (ecosystem.image is not None, not ecosystem.manifests))


def _from_debian(packages: Sequence[str]) -> Step:
    command = f"apt-get update -qq && apt-get install -qq --no-install-recommends {' '.join(packages)}"
    return Step(command, {}, [Way("guarded", after="rm -rf /var/lib/apt/lists/* /var/cache/apt")], own=True)

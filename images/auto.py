"""`--auto`: ask each ecosystem what a project's own files call for. It only reads."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from .ecosystems import all_ecosystems, gathered, shipped_images
from .ecosystems.base import MAKEFILES, Ecosystem
from .ecosystems.project import Project, at_most, in_folder, within
from .ecosystems.setups import Found, NewNeeds, Request, Setup, Step, Way

MOST_PARTS = 20
"""Of one language. A part is a folder that is a project of its own."""


def find_checks(project: Project) -> list[Found]:
    """The test command of each language that has one, or else make's, or else a guess."""
    found = [
        one._replace(command=in_folder(folder, one.command), why=within(folder, one.why)) if folder != "." else one
        for ecosystem in _in_order()
        for folder, part in _parts(project, ecosystem)
        if (one := ecosystem.find_check(part))
    ]
    if sure := [one for one in found if not one.guessed]:
        return sure
    for name in MAKEFILES:
        if targets := re.findall(r"(?m)^(tests?|check)[ \t]*:(?!=)", project.text(name)):
            return [Found(f"make {max(targets)}", name)]
    return found[:1]


def choose_setup(project: Project, request: Request) -> Setup:
    """The checks' commands tell which parts of a mixed project matter, and which tools must be there."""
    ecosystems = _in_order()
    named = [each for each in ecosystems if each.programs and re.search(rf"\b(?:{each.programs})\b", request.checks)]

    def detected(among: Sequence[Ecosystem]) -> list[tuple[Ecosystem, Setup]]:
        parts = (
            (each, folder, part)
            for each in among
            for folder, part in ([(".", project)] if each.modules else _parts(project, each, each in named))
        )
        return [(each, _moved(setup, folder)) for each, folder, part in parts if (setup := each.detect(part, request))]

    found = detected(named) or detected(ecosystems)
    setups = [setup for _, setup in found]
    images = [
        *(each.image.name for each, _ in found if each.image),
        *(setup.image for setup in setups if setup.image),
        *(each.image.name for each in named if each.image),
        *(repair.name for repair in request.repairs if repair.kind == "image"),
    ]
    image, toolchains = _one_image(images, [one for setup in setups for one in setup.toolchains], request)
    system = sorted(repair.name for repair in request.repairs if repair.kind == "system")
    read = ", ".join(gathered(lambda ecosystem: ecosystem.manifests))
    return Setup(
        steps=[*([_from_debian(system)] if system else []), *(step for setup in setups for step in setup.steps)],
        why="; ".join(setup.why for setup in setups)
        or f"nothing to install. It reads {read}; for anything else, give --setup CMD.",
        build=" && ".join(setup.build for setup in setups if setup.build) or None,
        image=image,
        toolchains=toolchains,
    )


def _one_image(images: list[str], toolchains: list[str], request: Request) -> tuple[str | None, list[str]]:
    """A box has only one image. Where several are wanted, a toolchain takes the place of each that has one."""
    named = {*request.toolchains, *(re.split("[=<>]", toolchain)[0] for toolchain in toolchains)}
    for name, image in shipped_images().items():
        if name in images and image.toolchain and (image.toolchain in named or set(images) != {name}):
            images = [other for other in images if other != name]
            if image.toolchain not in named:
                toolchains = [*toolchains, image.toolchain]
    return next(iter(images), None), toolchains


def with_files(step: Step, project: Project) -> Step:
    """Adds the generated files that its command names, such as the lock's pins. A user's `--setup` gets them too."""
    offered = gathered(lambda ecosystem: ecosystem.setup_files.items())
    named = {path: make(project) for path, make in offered if path in step.command and path not in step.extra_files}
    return replace(step, extra_files={**named, **step.extra_files})


def new_needs(old: Project, new: Project, request: Request) -> list[NewNeeds]:
    return [needs for one in _in_order() if one.new_needs and (needs := one.new_needs(old, new, request))]


def _parts(project: Project, ecosystem: Ecosystem, wanted: bool = False) -> list[tuple[str, Project]]:
    """The folders that are projects of this language."""
    folders = ecosystem.modules(project) if ecosystem.modules else project.outermost(*ecosystem.markers)
    at_most(MOST_PARTS, f"{ecosystem.name} projects", folders)
    parts = [(folder, project.inside(folder)) for folder in folders]
    return [(folder, part) for folder, part in parts if wanted or not ecosystem.serves_another(part)]


def _moved(setup: Setup, folder: str) -> Setup:
    """A part's set-up, rewritten to run from the repository's top."""

    def in_subshell(code: str | None) -> str:
        return f"(cd {shlex.quote(folder)} || exit\n{code}\n)" if code else ""

    def moved(step: Step) -> Step:
        files = step.files and {f"{folder}/{path}": data for path, data in step.files.items()}
        ways = [replace(way, before=in_subshell(way.before), after=in_subshell(way.after)) for way in step.ways]
        return replace(step, command=in_folder(folder, step.command), files=files, ways=ways)

    if folder == ".":
        return setup
    build = setup.build and f"({in_folder(folder, setup.build)})"
    return replace(setup, steps=list(map(moved, setup.steps)), why=f"{folder}/{setup.why}", build=build)


def _in_order() -> list[Ecosystem]:
    """Python comes first, since the others' build scripts often call on them."""
    return sorted(all_ecosystems(), key=lambda ecosystem: (bool(ecosystem.markers), ecosystem.image is not None))


def _from_debian(packages: Sequence[str]) -> Step:
    command = f"apt-get update -qq && apt-get install -qq --no-install-recommends {' '.join(packages)}"
    return Step(command, {}, [Way("guarded", after="rm -rf /var/lib/apt/lists/* /var/cache/apt")], trusted=True)

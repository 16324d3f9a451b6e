"""`--toolchain`: a language's programs at the version that a project wants, from conda-forge if the image lacks them.

Each is fetched once, in the default image and with no project in sight, into a volume that boxes mount read-only.
"""

import re
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.sandbox.policy import Policy

from . import cache
from .ecosystems import gathered
from .ecosystems.python.environment import INSTALL_WHEELS, fetching
from .ecosystems.setups import TOOLS, Step, Toolchain
from .recipe import DEFAULT
from .resolve import resolve_image
from .setup import Installed, Installer

_BOUND = r"[<>]=?\d+(?:\.\d+)*"
_WANTED = re.compile(
    rf"(?!env\b)([a-z0-9][a-z0-9_.-]*?)(?:(?:==?|@)(\d+(?:\.\d+)*)|({_BOUND}(?:,{_BOUND})*))?", re.ASCII
)
_FROM_CONDA_FORGE = """\
import asyncio, os, rattler, sys
async def fetch(spec, prefix):
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)
try:
    asyncio.run(fetch(*sys.argv[1:]))
except Exception as error:
    sys.exit(f"{error}\\nconda-forge did not give {sys.argv[1]}. Name another version, or use an image that has it.")
os._exit(0)
"""


def parse_toolchains(given: Iterable[str]) -> dict[str, str]:
    """The versions wanted of each name: "" for any, "=3.12", or ">=3.11.4,<3.12". A repeated name takes the last."""
    wanted = {}
    for text in given:
        if not (parts := _WANTED.fullmatch(text.replace(" ", "").lower())):
            raise InputError(
                f"--toolchain {one_line(text)}: give a package of conda-forge's, as in python=3.12 or 'nodejs>=20'.",
                setting="toolchain",
            )
        wanted[parts[1]] = f"={parts[2]}" if parts[2] else parts[3] or ""
    return wanted


def fits(version: str | None, versions: str) -> bool:
    from packaging.specifiers import SpecifierSet

    return bool(version and version in SpecifierSet(f"={versions}.*" if versions[:1] == "=" else versions))


def version_in(installer: Installer, state: Installed, name: str) -> str | None:
    """The version of a toolchain that the image has by itself. Asking takes a box, so the answer is cached."""
    if not (command := _known(name).version):
        return None
    policy = replace(state.policy, network="none", volumes=(), path=())
    policy = replace(policy, env={}, shell_init=None, user=None) if state.pristine else policy
    key = cache.key_of(
        installer.image_id(policy.image), command, policy.shell_init, policy.env.get("PATH"), policy.user
    )
    if (answer := cache.recall(key)) is None:
        with (
            tempfile.TemporaryDirectory(dir=installer.scratch) as empty,
            installer.engine.open(Path(empty), policy, installer.deadline) as box,
        ):
            result = box.run(command, timeout=60, deadline=installer.deadline)
        found = re.search(r"\d+(\.\d+)+", result.stdout.text(200))
        cache.note(key, answer := found[0] if found and not result.exit_code else "")
    return answer or None


def with_toolchains(installer: Installer, state: Installed, wanted: Mapping[str, str]) -> Installed:
    wanted = {**{need: "" for name in wanted for need in _known(name).needs}, **wanted}
    for name, versions in wanted.items():
        toolchain, place = _known(name), f"{TOOLS}/{name}"
        state = replace(state, variables={**state.variables, **toolchain.variables})
        mounted = any(one.target == place for one in state.policy.volumes)
        if mounted or fits(version_in(installer, state, name), versions):
            continue
        got = fetch_package(installer, state, name, versions, place)
        state = replace(state.with_volume(got.policy.volumes[0].name, place), fresh=state.fresh or got.fresh)
    for step in filter(None, (_known(name).environment for name in wanted)):
        state = installer.run(state, step)
    return state


def fetch_package(installer: Installer, state: Installed, name: str, versions: str, place: str) -> Installed:
    """The default image, with nothing but this package at `place`."""
    fetch = _known(name).fetch
    return run_alone(installer, state, fetch if fetch and not versions else from_conda_forge(name + versions, place))


def run_alone(installer: Installer, state: Installed, step: Step) -> Installed:
    """Runs a step in the default image, with nothing of the project's, so that all projects share the result."""
    image = resolve_image(installer.engine, DEFAULT, installer.deadline, installer.progress)
    policy = replace(state.policy, image=image, volumes=(), path=(), workdir=Policy.workdir)
    return installer.run(Installed(policy, state.baseline, pristine=True), step)


def _known(name: str) -> Toolchain:
    return next((one for one in gathered(lambda ecosystem: ecosystem.toolchains) if one.name == name), Toolchain(name))


def from_conda_forge(spec: str, place: str) -> Step:
    """By rattler, which knows the channel's address, and checks each package against the channel's hash."""
    install = f"{INSTALL_WHEELS} --target /tmp/rattler 'py-rattler~=0.30.0'"
    fetch = shlex.join(["python3", "-c", _FROM_CONDA_FORGE, spec, place])
    command = f"{install} && HOME=/tmp PYTHONPATH=/tmp/rattler {fetch}"
    return fetching(command, place, f"Fetching {spec} from conda-forge")

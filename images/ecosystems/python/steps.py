"""Installing a Python project with uv, in two steps.

The first installs its dependencies, and sees only the lists. The second installs the project's own packages, editable
and with no network, so what runs is the workspace's code and a new commit costs no download.
"""

import re
import shlex
from collections.abc import Iterable, Sequence

from loopbox.images.ecosystems.project import Project, in_folder, within
from loopbox.images.ecosystems.setups import ENVIRONMENT, Request, Setup, Step, Way

from .choice import Choice, choose
from .environment import BASE_PYTHON, COMPILE, INDEX_PREFIXES, ONLY_AS_TOLD, OVERRIDES, OWN_NAMES, PINS, THIS_PYTHON
from .layout import homes
from .locks import constraints, read_pins
from .notation import as_file, is_by_name, name_of
from .package import Package, read_package

_BUILDERS = f"{ENVIRONMENT}/builders"
"""Where the build backends lie, apart from the project's dependencies, with which they might conflict."""
_FOR_EDITABLE = {
    "hatchling": ["editables"],
    "pdm": ["editables"],
    "scikit_build_core": ["cmake", "ninja"],
    "mesonpy": ["ninja"],
}
"""What a backend asks for only once it runs."""
_COMPILES = re.compile(r"\b(\w*Extension\(|ext_modules|cffi_modules|cythonize)")
# An optional extension may fail to compile without failing the build, so the old one must go first.
_REMOVE_EXTENSIONS = "git ls-files -oz '*.cpython-*.so' '*.abi3.so' ':!*/site-packages/*' | xargs -0 rm -f"
_LAUNCHERS = ("poetry", "pdm", "pipenv")


def detect(project: Project, request: Request) -> Setup | None:
    if not (choice := choose(project, request)):
        return None
    own = [package for package in choice.needs.own.values() if package.installable]
    builds = {package.folder: build for package in own if (build := _build(project, package))}
    rust = any(
        package.backend == "maturin" or "setuptools-rust" in map(name_of, package.build_requires) for package in own
    )
    compiled = bool(builds) or rust or any(package.backend == "scikit_build_core" for package in own)
    for package in own:
        if package.folder in builds:  # It is built again before each check, in the same environment.
            choice.needs.add(_builders([package]), package.folder)
    names = {package.name for package in choice.needs.own.values()}
    builders = [
        line for line in _builders(one for one in own if one.folder not in builds) if name_of(line) not in names
    ]
    in_image = request.own_image and not choice.python.needed_for and "python" not in request.toolchains
    install = f"uv pip install {THIS_PYTHON}" if in_image else "uv pip install"
    steps = [_dependencies(choice, install, builders, in_image)]
    steps += [_launcher(name, in_image) for name in _LAUNCHERS if re.search(rf"\b{name} run\b", request.checks)]
    steps += [_own_packages(choice, own, install)] if own else []
    why = ", ".join(choice.sources or ["the checks"])
    if compiled:
        why += "; compiled code, " + ("rebuilt before the checks" if builds else "which is built only once")
    rebuilds = (build if folder == "." else f"({in_folder(folder, build)})" for folder, build in builds.items())
    return Setup(
        steps,
        why,
        build=" && ".join(rebuilds) or None,
        image="build" if compiled else None,
        toolchains=["uv" if in_image else f"python{choice.python.versions}", *["rust"] * rust],
    )


def pins_of(project: Project) -> str:
    folders = homes(project)
    return constraints(read_pins(project, folders)) + as_file(read_package(project, folders[0]).constraints)


def overrides_of(project: Project) -> str:
    return as_file(read_package(project, homes(project)[0]).overrides)


def _dependencies(choice: Choice, install: str, builders: Sequence[str], in_image: bool) -> Step:
    needs, overrides = choice.needs, choice.homes[0].overrides
    words = [*_limits(choice), *(word for argument in needs.arguments for word in argument)]
    variables = {**ONLY_AS_TOLD, "UV_EXCLUDE": OWN_NAMES}
    # First, since asking the environment's Python anything after an install would run the packages' start-up code.
    before = [f"UV_EXCLUDE=/dev/null {install} -q --target {_BUILDERS} {shlex.join(builders)}"] * bool(builders)
    around = {"before": "\n".join([BASE_PYTHON, *before]), "after": "" if in_image else COMPILE}
    variables |= {"UV_COMPILE_BYTECODE": "1"} if in_image else {}
    plain = (
        needs.plain and all(map(is_by_name, overrides)) and not any("://" in (pin.place or "") for pin in choice.pins)
    )
    ways = [Way("guarded", {**variables, "UV_NO_BUILD": "1"}, **around)] * plain
    ways.append(
        Way("online", variables, **around, why="Wheels alone did not do, so dependencies may be built from source.")
    )
    names = sorted(package.name for package in needs.own.values())
    return Step(
        f"{install} {shlex.join(words)}",
        needs.files,
        ways,
        saves_image=False,
        index_prefixes=INDEX_PREFIXES,
        extra_files={OWN_NAMES: as_file(names)},
        doing="Installing the dependencies",
    )


def _own_packages(choice: Choice, own: Sequence[Package], install: str) -> Step:
    """Where a build computes the dependencies, uv is left to see whether the first step missed any."""
    computed = any(package.computed for package in own)
    words = _limits(choice) if computed else ["--no-deps"]
    words += ["--no-build-isolation"] * any(package.backend == "mesonpy" for package in own)
    for package in own:
        extras = ",".join(choice.needs.extras[package.folder]) if computed else ""
        words += ["-e", ("." if package.folder == "." else f"./{package.folder}") + (f"[{extras}]" if extras else "")]
    offline = Way(
        "offline",
        {**ONLY_AS_TOLD, "UV_OFFLINE": "1", "UV_NO_BUILD_ISOLATION": "1"},
        f'export PYTHONPATH={_BUILDERS}${{PYTHONPATH:+:$PYTHONPATH}} PATH="$PATH:{_BUILDERS}/bin"',
    )
    online = Way(
        "online", {"UV_NO_CONFIG": "1"}, why="The project did not build offline, so it is built again with a network."
    )
    return Step(
        f"{install} {shlex.join(words)}", None, [offline, online], saves_image=False, doing="Installing the project"
    )


def _launcher(name: str, in_image: bool) -> Step:
    """In an environment of its own, from which it runs commands in the project's."""
    folder = "/usr/local" if in_image else ENVIRONMENT
    command = f"UV_TOOL_DIR={folder}/tools UV_TOOL_BIN_DIR={folder}/bin uv tool install --compile-bytecode {name}"
    return Step(
        command,
        {},
        [Way("online", ONLY_AS_TOLD)],
        saves_image=False,
        index_prefixes=INDEX_PREFIXES,
        doing=f"Installing {name}",
    )


def _limits(choice: Choice) -> list[str]:
    pins = ["-c", PINS] if choice.pins or choice.homes[0].constraints else []
    return [*pins, "--overrides", OVERRIDES] if choice.homes[0].overrides else pins


def _builders(packages: Iterable[Package]) -> list[str]:
    lines = (line for one in packages for line in (*one.build_requires, *_FOR_EDITABLE.get(one.backend, ())))
    return list(dict.fromkeys(filter(is_by_name, lines)))


def _build(project: Project, package: Package) -> str | None:
    """The declared backend decides: under any other, a setup.py is a leftover."""
    if package.backend == "mesonpy":
        return "ninja -C build/cp3*"
    script, pyproject = within(package.folder, "setup.py"), project.toml(within(package.folder, "pyproject.toml"))
    in_tree = bool(pyproject["build-system"]["backend-path"])
    declares = _COMPILES.search(project.text(script)) or pyproject["tool"]["setuptools"]["ext-modules"]
    has_sources = "cffi_modules" in project.text(script) or project.matching(r".*\.(c|cc|cpp|cxx|pyx|pxd)")
    if not ((package.backend == "setuptools" or in_tree) and declares and has_sources):
        return None
    runner = "setup.py" if project.has(script) else "-c 'import setuptools; setuptools.setup()'"
    return f"{_REMOVE_EXTENSIONS} && python3 {runner} -q build_ext --inplace --force"

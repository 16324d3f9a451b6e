"""Which of a project's lists its tests need."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from packaging.specifiers import Specifier

from loopbox.base.errors import SetupError
from loopbox.images.ecosystems.project import MOST_FILES, Parsed, Project, at_most, within
from loopbox.images.ecosystems.setups import Request

from .interpreter import Python, choose_python
from .known import NOT_FOR_TESTS, PLUGINS, TEST_TOOLS
from .layout import declares, homes
from .locks import Pin, find_lock, read_pins
from .needs import Needs
from .notation import holds, name_of, normal, requirement, without_hashes, without_options
from .package import Package, read_package
from .tasks import read_tasks

_FOR_TESTS = ("test", "tests", "testing", "pytest")
_FOR_DEVELOPMENT = ("dev", "develop", "development", "local", "ci")
MAIN_FILES = ("requirements.txt", *(f"requirements/{name}.txt" for name in ("base", "main", "common", "prod")))
_FILES = (
    *("requirements-{}.txt", "requirements_{}.txt", "requirements.{}.txt", "{}-requirements.txt"),
    *("{}_requirements.txt", "requirements/{}.txt", "{}/requirements.txt", "requirements/requirements-{}.txt"),
)
_TOOLS = ("mypy", "ruff", "flake8", "pylint", "black", "coverage", "tox", "nox")


@dataclass(frozen=True)
class Choice:
    homes: list[Package]
    python: Python
    needs: Needs
    pins: list[Pin]
    sources: list[str]
    """Where all this was read, for the user."""


def choose(project: Project, request: Request) -> Choice | None:
    """None if the project declares nothing, and nothing is asked of it."""
    folders = homes(project)
    asked = any(one.kind == "package" for one in request.repairs) or re.search(r"\buv run|\btox\b", request.checks)
    if not (asked or declares(project, folders[0])):
        return None
    packages = [read_package(project, folder) for folder in folders]
    pins = read_pins(project, folders)
    python = _python(project, request, packages, pins)
    needs = Needs(project, python.version, {pin.name: pin.place for pin in pins if pin.place})
    sources = [source for package in packages for source in _take(project, package, needs)]
    for package in packages:
        _for_checks(project, package, needs, request.checks)
    for package in [*packages, *(needs.own[folder] for home in packages for folder in home.members)]:
        needs.add_package(package, [repair.name for repair in request.repairs if repair.kind == "extra"])
    if not any(package.source for package in packages) and not needs.lines:  # A lock is all that it has.
        needs.add([pin.name for pin in pins if pin.suits(python.version)], folders[0])
    _add_tools(project, packages[0], needs, request)
    return Choice(packages, python, needs, pins, list(dict.fromkeys(filter(None, [*sources, python.why]))))


def _add_tools(project: Project, package: Package, needs: Needs, request: Request) -> None:
    """Adds what the checks call, and the repairs. A remembered repair counts only while it is still declared."""
    repairs = [repair.name for repair in request.repairs if repair.kind == "package"]
    lines = [(line, one.applies) for one in declared(project) for line in one.lines]
    known = {*TEST_TOOLS, *(name_of(line) for line, _ in lines)}
    for name in (*_tools(project, package, request.checks), *filter(known.__contains__, repairs)):
        if name not in {name_of(without_hashes(line)) for line in needs.lines}:
            versions = (line for line, applies in lines if applies and name_of(line) == name and ";" not in line)
            needs.add([next(versions, name)], package.folder)


@dataclass(frozen=True)
class Declared:
    """One of a project's lists."""

    path: str
    lines: Sequence[str]
    extra: str | None = None
    applies: bool = True
    """False where versions may be meant for some other environment."""


@lru_cache(2)
def declared(project: Project) -> list[Declared]:
    """Every list, needed or not."""
    found = []
    for package in (read_package(project, folder) for folder in homes(project)):
        for one in (package, *(read_package(project, member) for member in package.members)):
            found += [Declared(one.source, lines) for lines in (one.requires, *one.groups.values())]
            found += [Declared(one.source, lines, name) for name, lines in one.extras.items()]
        for task in read_tasks(project, package.folder):
            found += [Declared(task.source, task.needs), Declared(task.source, task.more, applies=False)]
    files = project.matching(r"([^/]+/){0,2}([^/]*requirements[^/]*|requirements/[^/]+)\.(txt|in)")
    for path in at_most(MOST_FILES, "requirements files", files):
        found.append(Declared(path, list(map(without_options, Parsed(project.text(path)).lines))))
    return found


def _python(project: Project, request: Request, packages: Sequence[Package], pins: Sequence[Pin]) -> Python:
    in_image = request.version_of("python")
    if named := re.search(r"3\.\d+", request.toolchains.get("python", "")):
        version = in_image if in_image and in_image.startswith(f"{named[0]}.") else f"{named[0]}.99"
        return Python(version, request.toolchains["python"])
    members = [read_package(project, folder) for package in packages for folder in package.members]
    required = [package.pythons for package in (*packages, *members)]
    if _has_old_pytest(project, pins):
        with suppress(SetupError):
            return choose_python(project, packages[0].folder, [*required, ["<3.10"]], in_image, "its old pytest")
    return choose_python(project, packages[0].folder, required, in_image)


def _has_old_pytest(project: Project, pins: Sequence[Pin]) -> bool:
    """Before 6.2.4, it crashes on Python 3.10 and later."""
    locked = [f"pytest=={pin.version}" for pin in pins if pin.name == "pytest"]
    listed = [line for one in declared(project) if one.applies for line in one.lines if name_of(line) == "pytest"]
    wanted = [found for found in map(requirement, locked or listed) if found and holds(found.marker, "3.11.0")]

    def is_old(bound: Specifier) -> bool:
        return (
            bound.operator in ("==", "<", "<=", "~=")
            and re.match(r"[1-5]\b|6\.[01]\b|6\.2\.[0-3]", bound.version) is not None
        )

    return bool(wanted) and all(any(map(is_old, one.specifier)) for one in wanted)


def _files(project: Project, package: Package, names: Iterable[str]) -> list[str]:
    """Those that exist, from the package's folder. A `.in` file stands in for one that was not compiled."""
    spellings = ((name, name.removesuffix("txt") + "in") for name in names)
    found = (next((one for one in both if project.text(within(package.folder, one)).strip()), "") for both in spellings)
    return list(filter(None, found))


def _take(project: Project, package: Package, needs: Needs) -> Iterator[str]:
    """Adds what a package and its tests need, and yields the sources. `dev` lists are large, so come last."""
    folder, lock = package.folder, find_lock(project, package.folder)
    needs.add_package(package)
    yield package.source
    # Beside a lock, such a file is an export of it, and often an old one.
    for path in [] if lock and package.source else _files(project, package, MAIN_FILES)[:1]:
        needs.add([f"-r {path}"], folder)
        yield within(folder, path)
    found = list(_named(project, package, needs, _FOR_TESTS))
    for task in read_tasks(project, folder):
        # Its options may be for an index that only its CI has.
        lines = _without_linters(line for line in task.needs if not line.startswith("--"))
        if lines or task.extras or task.groups:
            needs.add(lines, folder)
            found += [task.source, *_named(project, package, needs, [*task.extras, *task.groups], files=False)]
            break
    yield from found or _named(project, package, needs, _FOR_DEVELOPMENT)
    for member in (needs.own[path] for path in package.members):
        yield from list(_named(project, member, needs, _FOR_TESTS)) or _named(project, member, needs, _FOR_DEVELOPMENT)
    yield lock or ""


def _named(
    project: Project, package: Package, needs: Needs, names: Sequence[str], *, files: bool = True
) -> Iterator[str]:
    """Adds the extras, groups and requirements files of these names, and yields each that it found."""
    for name in map(normal, names):
        for kind, lists in (("extra", package.extras), ("group", package.groups)):
            if name not in lists:
                continue
            if name in _FOR_DEVELOPMENT:
                needs.add(_without_linters(lists[name]), package.folder)
            elif kind == "extra":
                needs.add_package(package, [name])
            else:
                needs.add(lists[name], package.folder)
            yield f"the {kind} {name}"
    for path in _files(project, package, (form.format(name) for name in names for form in _FILES)) if files else ():
        needs.add([f"-r {path}"], package.folder)
        yield within(package.folder, path)


def _without_linters(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if not NOT_FOR_TESTS.fullmatch(name_of(line))]


def _for_checks(project: Project, package: Package, needs: Needs, checks: str) -> None:
    """Adds the extras, groups and packages that a check asks `uv run` for."""
    if "uv run" in checks:
        names = re.findall(r"--(?:extra|group|only-group)[= ]([\w.-]+)", checks)
        names += [*package.extras] * ("--all-extras" in checks) + [*package.groups] * ("--all-groups" in checks)
        list(_named(project, package, needs, [*names, *["dev"] * ("--no-dev" not in checks)], files=False))
        needs.add(re.findall(r"""--with[= ]["']?([^\s"']+)""", checks), package.folder)


def _tools(project: Project, package: Package, checks: str) -> Iterator[str]:
    """What the checks call, which projects often leave unlisted. The image's own pytest would not see the rest."""

    def path(name: str) -> str:
        return within(package.folder, name)

    settings = project.toml(path("pyproject.toml"))["tool"]["pytest"]
    tables = [settings, settings["ini_options"], project.ini(path("setup.cfg"))["tool:pytest"]]
    tables += [project.ini(path(name))["pytest"] for name in ("pytest.ini", "tox.ini")]
    given = re.findall(r"[\w./-]+", " ".join([checks, *(str(table["addopts"].value) for table in tables)]))
    named = [tool for tool in _TOOLS if tool in re.findall(r"[\w./-]+", checks)]
    yield from ["pytest", *named, *["tox-current-env"] * ("tox" in named)]
    yield from (plugin for option, plugin in PLUGINS.items() if option in given)

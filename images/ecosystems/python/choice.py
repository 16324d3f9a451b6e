"""Which of a project's lists its tests need."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loopbox.images.ecosystems.project import Parsed, Project, within
from loopbox.images.ecosystems.setups import Request

from .interpreter import Python, choose_python
from .layout import homes
from .locks import Pin, find_lock, read_pins
from .needs import Needs
from .notation import name_of, normal
from .package import Package, read_package
from .tasks import read_tasks

_FOR_TESTS = ("test", "tests", "testing", "pytest")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_FILES = (
    *("requirements-{}.txt", "requirements_{}.txt", "requirements.{}.txt", "{}-requirements.txt"),
    *("{}_requirements.txt", "requirements/{}.txt", "{}/requirements.txt", "requirements/requirements-{}.txt"),
)
NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|jupyter|flake8|types|tox|pylint|myst|ipy).*|pre-commit.*|prek|twine|black|ruff|mypy|ty|isort"
    r"|(based)?pyright|furo|nox|bump.*|towncrier|codecov|coveralls|hatch|poetry.*|pdm|uv|pip-tools|bandit|notebook"
    r"|atheris|zensical"
)
"""Left out of a list for development. If a test fails without one, repair brings it."""
_TOOLS = ("mypy", "ruff", "flake8", "pylint", "black", "coverage", "tox", "nox")
PLUGINS = {"--cov": "pytest-cov", "-n": "pytest-xdist", "--numprocesses": "pytest-xdist", "--timeout": "pytest-timeout"}


@dataclass(frozen=True)
class Choice:
    homes: list[Package]
    python: Python
    needs: Needs
    pins: list[Pin]
    sources: list[str]
    """In words."""


def choose(project: Project, request: Request) -> Choice | None:
    """None if the project declares nothing, and nothing is asked of it."""
    packages = [read_package(project, folder) for folder in homes(project)]
    first, lock = packages[0], find_lock(project, packages[0].folder)
    asked = any(repair.kind == "package" for repair in request.repairs) or re.search(
        r"\buv run|\btox\b", request.checks
    )
    if not (
        lock or asked or any(one.source or _files(project, one) or read_tasks(project, one.folder) for one in packages)
    ):
        return None
    pins = read_pins(project, lock)
    python = _python(project, request, packages)
    needs = Needs(project, python.version, {pin.name: pin.place for pin in pins if pin.place})
    sources = [source for package in packages for source in _take(project, package, needs)]
    if lock and not first.source:
        needs.add([pin.name for pin in pins if pin.suits(python.version)], first.folder)
    for package in packages:
        _for_checks(project, package, needs, request.checks)
        needs.add_package(package, [repair.name for repair in request.repairs if repair.kind == "extra"])
    lists = declared(project) if request.repairs or re.search("|".join(_TOOLS), request.checks) else []
    for name in (
        *_tools(project, first, request.checks),
        *(one.name for one in request.repairs if one.kind == "package"),
    ):
        if name not in {name_of(line.partition(" --")[0]) for line in needs.lines}:
            versions = (line for one in lists for line in one.lines if name_of(line) == name and one.applies)
            needs.add([next(versions, name)], first.folder)
    return Choice(packages, python, needs, pins, list(dict.fromkeys(filter(None, [*sources, lock, python.why]))))


@dataclass(frozen=True)
class Declared:
    """One of a project's lists."""

    path: str
    lines: Sequence[str]
    extra: str | None = None
    applies: bool = True
    """False where versions may be meant for some other environment."""


def declared(project: Project) -> list[Declared]:
    """Every list, needed or not."""
    found = []
    for package in (read_package(project, folder) for folder in homes(project)):
        for one in (package, *(read_package(project, member) for member in package.members)):
            found += [Declared(one.source, lines) for lines in (one.requires, *one.groups.values())]
            found += [Declared(one.source, lines, name) for name, lines in one.extras.items()]
        for task in read_tasks(project, package.folder):
            found += [Declared(task.source, task.needs), Declared(task.source, task.more, applies=False)]
    for path in project.matching(r"([^/]+/){0,2}([^/]*requirements[^/]*|requirements/[^/]+)\.(txt|in)")[:100]:
        found.append(Declared(path, [re.split(r"\s+--\w", line)[0] for line in Parsed(project.text(path)).lines]))
    return found


def _python(project: Project, request: Request, packages: Sequence[Package]) -> Python:
    in_image = request.version_of("python")
    if named := re.search(r"3\.\d+", request.toolchains.get("python", "")):
        version = in_image if in_image and in_image.startswith(f"{named[0]}.") else f"{named[0]}.99"
        return Python(version, request.toolchains["python"])
    members = [read_package(project, folder) for package in packages for folder in package.members]
    required = [package.pythons for package in (*packages, *members)]
    return choose_python(project, packages[0].folder, required, in_image)


def _files(
    project: Project, package: Package, names: Sequence[str] = ("", *_FOR_TESTS, *_FOR_DEVELOPMENT)
) -> list[str]:
    """From the package's folder. The name "" stands for what the product itself needs."""
    usual = ("requirements.txt", "requirements/base.txt", "requirements/main.txt", "requirements/prod.txt")
    paths = [path for name in names for path in ([form.format(name) for form in _FILES] if name else usual)]
    return [path for path in paths if project.text(within(package.folder, path)).strip()]


def _take(project: Project, package: Package, needs: Needs) -> Iterator[str]:
    """Yields where it took them from. What is meant for development often holds much else, so it is the last resort."""
    folder = package.folder
    needs.add_package(package)
    yield package.source
    for path in _files(project, package, [""])[:1]:
        needs.add([f"-r {path}"], folder)
        yield within(folder, path)
    found = list(_named(project, package, needs, _FOR_TESTS))
    for task in read_tasks(project, folder):
        if task.needs or task.extras or task.groups:
            # Its constraints and options may be for another Python, or for an index that only its CI has.
            needs.add([line for line in task.needs if not line.startswith("--")], folder)
            found += [task.source, *_named(project, package, needs, [*task.extras, *task.groups], files=False)]
            break
    yield from found or _named(project, package, needs, _FOR_DEVELOPMENT)


def _named(
    project: Project, package: Package, needs: Needs, names: Sequence[str], *, files: bool = True
) -> Iterator[str]:
    for name in map(normal, names):
        for kind, lists in (("extra", package.extras), ("group", package.groups)):
            if name in lists and name in _FOR_DEVELOPMENT:
                needs.add([line for line in lists[name] if not NOT_FOR_TESTS.fullmatch(name_of(line))], package.folder)
            elif name in lists:
                needs.add_package(package, [name]) if kind == "extra" else needs.add(lists[name], package.folder)
            yield from [f"the {kind} {name}"] if name in lists else []
    for path in _files(project, package, names) if files else ():
        needs.add([f"-r {path}"], package.folder)
        yield within(package.folder, path)


def _for_checks(project: Project, package: Package, needs: Needs, checks: str) -> None:
    """What `uv run` is told to have."""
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

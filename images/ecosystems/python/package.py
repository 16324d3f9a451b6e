"""What one folder of a project declares, in pyproject.toml, setup.cfg, setup.py or a Pipfile."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from loopbox.images.ecosystems.project import Parsed, Project, within

from .literals import Script
from .notation import from_table, is_public_index, normal, place_in, specifiers

Lists = defaultdict[str, list[str]]
_SETUPTOOLS = ["setuptools>=40.8.0"]


@dataclass
class Package:
    """Each list has lines as in a requirements file, with paths from `folder`. Names are in their normal form."""

    folder: str
    source: str = ""
    """The file that describes it."""
    name: str = ""
    pythons: list[str] = field(default_factory=list)
    """Specifiers, of which one must hold."""
    installable: bool = False
    """False for an application that only lists its dependencies."""
    computed: bool = False
    """Its build may name more dependencies than these."""
    backend: str = "setuptools"
    build_requires: list[str] = field(default_factory=list)
    requires: list[str] = field(default_factory=list)
    extras: Lists = field(default_factory=lambda: defaultdict(list))
    groups: Lists = field(default_factory=lambda: defaultdict(list))
    places: dict[str, str] = field(default_factory=dict)
    """For packages that come from no index: a URL, or a path from the project's top."""
    members: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)


def read_package(project: Project, folder: str) -> Package:
    package, pyproject = Package(folder), project.toml(within(folder, "pyproject.toml"))
    _read_pipfile(project, package)
    _read_setuptools(project, package)
    _read_poetry(package, pyproject)
    _read_standard(project, package, pyproject)
    _read_uv(project, package, pyproject["tool"]["uv"])
    tool = pyproject["tool"]
    for name, group in tool["pdm"]["dev-dependencies"].entries:
        package.groups[normal(name)] += group.texts
    package.indexes += _other_indexes(tool["pdm"]["source"])
    if pyproject["project"] or tool["poetry"] or tool["flit"] or tool["uv"] or tool["pdm"]:
        package.source = within(folder, "pyproject.toml")
    package.name, package.installable = normal(package.name), _is_installable(project, package, pyproject)
    return package


def _read_standard(project: Project, package: Package, pyproject: Parsed) -> None:
    table, system, tool = pyproject["project"], pyproject["build-system"], pyproject["tool"]
    flit, dynamic = tool["flit"]["metadata"], tool["setuptools"]["dynamic"]
    package.backend = re.split(r"[.:]", system["build-backend"].text)[0] or package.backend
    package.build_requires += system["requires"].texts if system["requires"] else _SETUPTOOLS
    package.name = table["name"].text or flit["dist-name"].text or flit["module"].text or package.name
    package.pythons = [table["requires-python"].text] if table["requires-python"].text else package.pythons
    package.requires += [*table["dependencies"].texts, *flit["requires"].texts, *_from_files(dynamic["dependencies"])]
    for name, extra in (*table["optional-dependencies"].entries, *flit["requires-extra"].entries):
        package.extras[normal(name)] += extra.texts
    for name, extra in dynamic["optional-dependencies"].entries:
        package.extras[normal(name)] += _from_files(extra)
    groups = {normal(name): group for name, group in pyproject["dependency-groups"].entries}
    for name in groups:
        package.groups[name] += _group(groups, name)
    if table:
        package.computed = any("dependencies" in name for name in table["dynamic"].texts)
    if pyproject["dependency-groups"]:
        package.source = package.source or within(package.folder, "pyproject.toml")


def _read_setuptools(project: Project, package: Package) -> None:
    config, script = (within(package.folder, name) for name in ("setup.cfg", "setup.py"))
    ini, code = project.ini(config), Script(project.read(script) or b"")
    package.source = script if project.has(script) else config if ini["metadata"]["name"] else package.source
    package.name, package.computed = code.argument("name").text or ini["metadata"]["name"].text, project.has(script)
    for given in (ini["options"].__getitem__, code.argument):
        package.pythons = [given("python_requires").text] if given("python_requires").text else package.pythons
        package.requires += _listed(given("install_requires"))
        package.build_requires += _listed(given("setup_requires"))
        if tests := _listed(given("tests_require")):
            package.groups["tests"] += tests
    for key, extra in (*ini["options.extras_require"].entries, *code.argument("extras_require").entries):
        name, _, marker = key.partition(":")
        lines = [f"{line}; {marker}" if marker and ";" not in line else line for line in _listed(extra)]
        (package.extras[normal(name)] if name else package.requires).extend(lines)


def _read_poetry(package: Package, pyproject: Parsed) -> None:
    poetry = pyproject["tool"]["poetry"]
    tables = {name: group["dependencies"] for name, group in poetry["group"].entries}
    package.name = poetry["name"].text or package.name
    package.indexes += _other_indexes(poetry["source"])
    if python := poetry["dependencies"]["python"].text:
        package.pythons = specifiers(python)
    main = _table(package, poetry["dependencies"])
    optional = {normal(name) for name, entry in poetry["dependencies"].entries if _is_optional(entry)}
    if not pyproject["project"]["dependencies"]:  # Beside those, this table only says where they come from.
        package.requires += [line for name, lines in main.items() if name not in optional for line in lines]
    for name, extra in poetry["extras"].entries:
        package.extras[normal(name)] += [line for one in extra.texts for line in main.get(normal(one), ())]
    for name, table in (*tables.items(), ("dev", poetry["dev-dependencies"])):
        if table:
            package.groups[normal(name)] += [line for lines in _table(package, table).values() for line in lines]


def _read_pipfile(project: Project, package: Package) -> None:
    if not (pipfile := project.toml(path := within(package.folder, "Pipfile"))):
        return
    package.source, package.indexes = path, _other_indexes(pipfile["source"])
    for name, table in pipfile.entries:
        if name not in ("source", "requires", "scripts", "pipenv"):
            lines = package.requires if name == "packages" else package.groups[normal(name.removesuffix("-packages"))]
            lines += [line for each in _table(package, table).values() for line in each]


def _read_uv(project: Project, package: Package, uv: Parsed) -> None:
    if uv["dev-dependencies"]:
        package.groups["dev"] += uv["dev-dependencies"].texts
    package.overrides, package.constraints = (uv[f"{kind}-dependencies"].texts for kind in ("override", "constraint"))
    package.indexes += _other_indexes(uv["index"]) + _other_indexes(
        project.toml(within(package.folder, "uv.toml"))["index"]
    )
    for name, source in uv["sources"].entries:
        if place := place_in(source, package.folder):
            package.places[normal(name)] = place
    wanted, unwanted = (
        [within(package.folder, glob) for glob in uv["workspace"][key].texts] for key in ("members", "exclude")
    )
    for folder in map(posixpath.dirname, project.matching(r".+/pyproject\.toml") if wanted else ()):
        among = (glob for glob in wanted if "**" in glob or glob.count("/") == folder.count("/"))
        if any(fnmatchcase(folder, glob) for glob in among) and not any(fnmatchcase(folder, glob) for glob in unwanted):
            package.members.append(folder)


def _is_installable(project: Project, package: Package, pyproject: Parsed) -> bool:
    def has(*names: str) -> bool:
        return any(project.has(within(package.folder, name)) for name in names)

    tool, table, module = pyproject["tool"], pyproject["project"], package.name.replace("-", "_")
    if False in (tool["poetry"]["package-mode"].value, tool["uv"]["package"].value, tool["pdm"]["distribution"].value):
        return False
    if package.backend == "poetry":  # `poetry init` writes a backend for an application too.
        named = tool["poetry"]["packages"] or has("src", module, f"{module}.py")
        return bool(
            named or any(normal(folder) == normal(within(package.folder, module)) for folder in project.folders)
        )
    built = pyproject["build-system"] or tool["setuptools"] or tool["uv"]["package"].value or table["scripts"]
    return has("setup.py") or bool(package.name and (built or has("src")))


def _table(package: Package, table: Parsed) -> dict[str, list[str]]:
    for name, entry in table.entries:
        if place := place_in(entry, package.folder):
            package.places[normal(name)] = place
    return {normal(name): from_table(name, entry) for name, entry in table.entries if name != "python"}


def _is_optional(entry: Parsed) -> bool:
    return any(one["optional"].value for one in entry.items or [entry])


def _other_indexes(sources: Parsed) -> list[str]:
    urls = (source["url"].text for source in sources.items)
    return [url for url in urls if url.startswith(("http://", "https://")) and not is_public_index(url)]


def _listed(value: Parsed) -> list[str]:
    if value.text.strip().startswith("file:"):
        return [f"-r {path.strip()}" for path in value.text.strip().removeprefix("file:").split(",")]
    return value.lines


def _from_files(dynamic: Parsed) -> list[str]:
    return [f"-r {path}" for path in dynamic["file"].lines]


def _group(groups: dict[str, Parsed], name: str) -> Iterator[str]:
    left, wanted = dict(groups), [name]
    while wanted:
        group = left.pop(normal(wanted.pop()), Parsed())
        yield from group.texts
        wanted += [item["include-group"].text for item in group.items if item["include-group"]]

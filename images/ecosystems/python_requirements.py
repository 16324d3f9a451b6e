"""The many places where a Python project lists what its tests need."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .project import Parsed, Project

FOR_TESTS = ("test", "tests", "testing", "hatch-test")
FOR_DEVELOPMENT = ("dev", "develop", "development", "default")
_FILES = (
    *("requirements-{}.txt", "requirements_{}.txt", "requirements.{}.txt", "{}-requirements.txt"),
    *("{}_requirements.txt", "requirements/{}.txt", "{}/requirements.txt"),
)


@dataclass(frozen=True)
class Needs:
    sources: tuple[str, ...] = ()
    """Where they were found, in words."""
    files: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.sources)

    def __add__(self, other: "Needs") -> "Needs":
        def both(mine: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(mine + theirs))

        return Needs(
            both(self.sources, other.sources),
            both(self.files, other.files),
            both(self.extras, other.extras),
            both(self.requirements, other.requirements),
        )

    @classmethod
    def of_files(cls, project: Project, paths: Iterable[str]) -> "Needs":
        found = tuple(path for path in paths if project.text(path).strip())
        return cls(found, files=found)

    @classmethod
    def listed(cls, source: str, requirements: Iterable[str]) -> "Needs":
        # Anything else is an option or a template of some other tool's.
        found = tuple(item for item in requirements if re.fullmatch(r"[A-Za-z0-9][^{}\0]*", item))
        return cls((source,) if found else (), requirements=found)


def find_needs(project: Project, pyproject: Parsed, names: Sequence[str], *, installed: bool) -> Needs:
    """All that goes by one of `names`. Unless the project is `installed`, its extras are spelt out."""
    tool, needs = pyproject["tool"], Needs()
    for name in names:
        extra = pyproject["project"]["optional-dependencies"][name]
        if not installed:
            needs += Needs.listed(f"the extra {name}", extra.texts)
        elif extra or tool["poetry"]["extras"][name] or _setuptools_extra(project, name):
            needs += Needs((f"the extra {name}",), extras=(name,))
        environment = tool["hatch"]["envs"][name]
        group = [
            *_group(pyproject["dependency-groups"], name),
            *poetry_requirements(tool["poetry"]["group"][name]["dependencies"]),
            *poetry_requirements(tool["poetry"][f"{name}-dependencies"]),
            *tool["pdm"]["dev-dependencies"][name].texts,
            *tool["uv"][f"{name}-dependencies"].texts,
            *environment["dependencies"].texts,
            *environment["extra-dependencies"].texts,
        ]
        needs += Needs.listed(f"the group {name}", group)
        needs += Needs.of_files(project, (pattern.format(name) for pattern in _FILES))
    return needs


def tox_needs(project: Project, pyproject: Parsed) -> Needs:
    """Those of tox's default environment, without the lines that are for some environments only."""
    lines = [line.partition(" #")[0].strip() for line in project.ini("tox.ini")["testenv"]["deps"].text.splitlines()]
    lines = [
        re.sub(r"\{tox_?(inidir|root)\}/", "", line) for line in lines if not re.match(r"[\w{},.! -]+:(?!/)", line)
    ]
    lines += pyproject["tool"]["tox"]["env_run_base"]["deps"].texts
    files = Needs.of_files(project, (line[2:].strip() for line in lines if line.startswith("-r")))
    return Needs.listed("tox's dependencies", lines) + files


def poetry_requirements(table: Parsed) -> list[str]:
    found = []
    for name in table.names:
        entry = table[name]
        if name == "python" or entry["optional"].value or any(entry[key] for key in ("path", "git", "url", "python")):
            continue
        extras = f"[{','.join(entry['extras'].texts)}]" if entry["extras"].texts else ""
        marker = f"; {entry['markers'].text}" if entry["markers"] else ""
        found.append(name + extras + _specifier(entry.text or entry["version"].text) + marker)
    return found


def _specifier(constraint: str) -> str:
    """Poetry's notation in pip's. What cannot be said there is left open."""
    if match := re.fullmatch(r"([\^~]) *(\d+(?:\.\d+)*)", constraint):
        parts = match[2].split(".")
        zeros = next((index for index, part in enumerate(parts) if int(part)), len(parts) - 1)
        return f">={match[2]},=={'.'.join(parts[: zeros + 1 if match[1] == '^' else 2])}.*"
    if re.fullmatch(r"\d[\w.*]*", constraint):
        return f"=={constraint}"
    return constraint if re.fullmatch(r"(?:(?:[<>]=?|[=!~]=) *[\w.*]+(?:, *|$))+", constraint) else ""


def _group(groups: Parsed, name: str) -> Iterator[str]:
    def normal(name: str) -> str:
        return re.sub(r"[-_.]+", "-", name).lower()

    left, wanted = {normal(key): groups[key] for key in groups.names}, [name]
    while wanted:
        group = left.pop(normal(wanted.pop()), Parsed())
        yield from group.texts
        wanted += [item["include-group"].text for item in group.items if item["include-group"]]


def _setuptools_extra(project: Project, name: str) -> bool:
    """setup.py is never run here, so this is a guess. pip only warns of an extra that is not there."""
    script = project.text("setup.py")
    in_script = "extras_require" in script and re.search(rf"""["']{name}["']\s*(:|\]\s*=)|\b{name}\s*=\s*\[""", script)
    return bool(in_script or project.ini("setup.cfg")["options.extras_require"][name])

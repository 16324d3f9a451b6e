"""Names, requirements and markers as the standards write them, and Poetry's and Pipenv's turned into those."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from loopbox.images.ecosystems.project import Parsed, within

_CLAUSE = r"([<>]=?|[=!~]=|[\^~=])? *(\d[\w.*+!]*)"
_LONGEST = 2000
_LINUX = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "os_name": "posix",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
}


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def requirement(text: str) -> Requirement | None:
    """None for anything else, such as an option, a path or another tool's template."""
    with suppress(InvalidRequirement, RecursionError):
        # The parser would decode an escape in a marker, and uv expand a variable, into more than was checked here.
        if len(text) < _LONGEST and text.isprintable() and not re.search(r"\\|;.*\$", text):
            found = Requirement(text)
            return None if found.name.endswith((".whl", ".zip", ".tar.gz")) else found
    return None


@lru_cache(10_000)
def name_of(text: str) -> str:
    return normal(found.name) if (found := requirement(text)) else ""


def is_by_name(line: str) -> bool:
    """Whether a line asks an index for one package, perhaps with its hashes, and does nothing else."""
    return bool((found := requirement(without_hashes(line))) and not found.url)


def without_hashes(line: str) -> str:
    return re.sub(r" --hash=\w+:\w+", "", line)


def without_options(line: str) -> str:
    return re.split(r"\s--\w", line)[0].rstrip()


def as_file(lines: Iterable[str]) -> str:
    """Of requirements, and nothing that is none."""
    return "".join(f"{line}\n" for line in lines if requirement(without_hashes(line)))


def is_public_index(url: str) -> bool:
    """Whether it is PyPI. A project's mention of that is dropped, so that the user's mirror is used."""
    labels = re.split(r"[:/]", url.partition("://")[2])[0].split(".")
    return labels[-2:-1] in (["pypi"], ["python"]) and labels[0] != "test"


def holds(marker: Marker | str | None, python: str) -> bool:
    """In a box with that Python, such as 3.12.1. A marker that cannot be decided on the host holds."""
    versions = {"python_version": python.rpartition(".")[0], "python_full_version": python}
    with suppress(ValueError, LookupError, RecursionError):
        if marker and is_decided(marker):
            return Marker(str(marker)).evaluate({**_LINUX, **versions, "implementation_version": python})
    return True


def is_decided(marker: Marker | str | None) -> bool:
    """Whether the host can evaluate it. It cannot know the processor or the kernel of a remote engine."""
    return not re.search(r"platform_(machine|release|version)", str(marker))


def specifiers(constraint: str) -> list[str]:
    """One for each of the alternatives that Poetry joins with `||`."""
    alternatives = re.split(r"\|+", constraint[:_LONGEST])
    return [",".join(_clause(*parts) for parts in re.findall(_CLAUSE, one)) for one in alternatives]


def _clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{operator if operator not in ('', '=') else '=='}{version}"
    parts = re.findall(r"\d{1,20}", re.split(r"[^\d.]", version)[0])
    zeros = next((index for index, part in enumerate(parts) if int(part)), len(parts) - 1)
    return f">={version.removesuffix('.*')},=={'.'.join(parts[: zeros + 1 if operator == '^' else 2])}.*"


def from_table(name: str, entry: Parsed) -> list[str]:
    """A dependency of Poetry's or Pipenv's. What cannot be said in the standard's notation is left open."""
    found = []
    for one in entry.items or [entry]:
        extras = f"[{','.join(one['extras'].texts)}]" if one["extras"].texts else ""
        versions = specifiers(one.text or one["version"].text)
        pythons = [re.findall(r"([<>=!~]+)([^,]+)", spec) for spec in specifiers(one["python"].text)]
        markers = [
            one["markers"].text,
            " or ".join(" and ".join(f"python_version {sign} '{v}'" for sign, v in each) for each in pythons if each),
            one["platform"].text and f"sys_platform == '{one['platform'].text}'",
            one["sys_platform"].text and f"sys_platform {one['sys_platform'].text}",
        ]
        marker = " and ".join(f"({marker})" for marker in markers if marker)
        found.append(name + extras + (versions[0] if len(versions) == 1 else "") + (f"; {marker}" if marker else ""))
    return found


def place_in(entry: Parsed, folder: str) -> str | None:
    """Where a table of uv's, Poetry's or Pipenv's says that a package is, if not in an index: a URL, or a path."""
    here = (one for one in entry.items if holds(one["marker"].text or one["markers"].text, "3.12.0"))
    entry = next((one for one in here if one["platform"].text in ("", "linux")), entry)
    if path := entry["path"].text:
        return within(folder, path)
    if url := entry["git"].text:
        ref = next(filter(None, (entry[key].text for key in ("rev", "ref", "tag", "branch"))), "")
        return git_url(url, ref, entry["subdirectory"].text)
    return entry["url"].text or entry["file"].text or None


def git_url(url: str, ref: str, subdirectory: str) -> str:
    url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", url.removeprefix("git+"))
    return f"git+{url}" + (f"@{ref}" if ref else "") + (f"#subdirectory={subdirectory}" if subdirectory else "")

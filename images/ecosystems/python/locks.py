"""A lock file of any tool, as constraints for uv.

Only versions and hashes are taken, and not the addresses of an index's files, so a lock holds on the user's mirror too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from loopbox.base.errors import SetupError
from loopbox.base.text import one_line
from loopbox.images.ecosystems.project import Parsed, Project, within

from .interpreter import MINORS
from .notation import git_url, holds, normal, place_in, requirement, specifiers

_NAMES = (
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "Pipfile.lock",
    "requirements-dev.lock",
    "requirements.lock",
)
_HASH = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    hashes: tuple[str, ...] = ()
    marker: str = ""
    pythons: str = ""
    place: str | None = None
    """A URL, or a path from the project's top."""

    def suits(self, python: str) -> bool:
        with suppress(ValueError):
            if not any(python in SpecifierSet(one) for one in specifiers(self.pythons)):
                return False
        return holds(self.marker, python)


def find_lock(project: Project, folder: str) -> str | None:
    """Of several, that of a tool which the project has settings for. The others may be leftovers."""
    tools = project.toml(within(folder, "pyproject.toml"))["tool"]
    usual = [within(folder, name) for name in sorted(_NAMES, key=lambda name: not tools[name.partition(".")[0]])]
    named = project.matching(re.escape(within(folder, "pylock.")) + r"[^./]+\.toml")
    return next(filter(project.text, (*usual, *named)), None)


def read_pins(project: Project, folders: Sequence[str]) -> list[Pin]:
    """Of the locks in these folders, which must agree."""
    pins: list[Pin] = []
    for path in filter(None, (find_lock(project, folder) for folder in folders)):
        known, more = {pin.name: pin for pin in pins if not pin.place}, _read(project, path)
        versions = {(pin.name, pin.version) for pin in more}
        for pin in (known[name] for name, _ in versions if name in known):
            if (pin.name, pin.version) not in versions:
                raise SetupError(
                    f"{one_line(path)} and another lock hold {one_line(pin.name)} at different versions, so one "
                    "environment cannot serve both. Give --repo one of those folders."
                )
        pins += more
    return pins


def _read(project: Project, path: str) -> list[Pin]:
    folder = within(path, "..")
    if path.endswith("Pipfile.lock"):
        return list(_of_pipenv(project.json(path), folder))
    if "requirements" in path.rpartition("/")[2]:  # Rye's.
        pinned = re.findall(r"(?m)^([\w.-]+)==([^\s;]+)(?: *; *([^\\\n]*))?", project.text(path))
        return [Pin(normal(name), version, marker=marker) for name, version, marker in pinned]
    lock = project.toml(path)
    files = {normal(name.partition(" ")[0]): each for name, each in lock["metadata"]["files"].entries}
    return [_pin(entry, folder, files) for entry in (*lock["package"].items, *lock["packages"].items)]


def constraints(pins: list[Pin]) -> str:
    """Where a lock has several versions of a package, each Python gets the highest that suits it."""
    by_name = defaultdict(list)
    for pin in pins:
        if pin.place is None or "://" in pin.place:
            by_name[pin.name].append(pin)
    lines = []
    for name, each in by_name.items():
        if len({(pin.version, pin.place) for pin in each}) == 1:
            lines.append(_line(each[0], ""))
        elif len({(pin.marker, pin.pythons) for pin in each}) == 1:  # They are for groups that exclude each other.
            lowest, *_, highest = sorted(map(_version, each))
            lines += [f"{name}>={lowest},<={highest}\n"] if requirement(name) else []
        else:
            suited = ((python, [pin for pin in each if pin.suits(f"{python}.99")]) for python in MINORS)
            lines += [
                _line(max(one, key=_version), f" ; python_version == '{python}'") for python, one in suited if one
            ]
    return "".join(lines)


def _line(pin: Pin, marker: str) -> str:
    text = f"{pin.name} @ {pin.place}{marker}" if pin.place else f"{pin.name}=={pin.version}{marker}"
    hashes = "".join(f" --hash={one}" for one in pin.hashes if not pin.place)
    return f"{text}{hashes}\n" if requirement(text) else ""


def _version(pin: Pin) -> Version:
    with suppress(ValueError):
        return Version(pin.version)
    return Version("0")


def _pin(entry: Parsed, folder: str, old_files: dict[str, Parsed]) -> Pin:
    """uv, Poetry, PDM and the standard each have a table for a package, alike but for the names of the keys."""
    name = normal(entry["name"].text)
    files = [entry["sdist"], *entry["wheels"].items, *entry["files"].items, *old_files.get(name, Parsed()).items]
    hashes = (file["hash"].text or f"sha256:{file['hashes']['sha256'].text}" for file in files)
    markers = [entry["marker"].text, entry["markers"].text, *entry["resolution-markers"].texts]
    markers += [marker.text for _, marker in entry["markers"].entries]
    return Pin(
        name,
        entry["version"].text,
        tuple(filter(_HASH.fullmatch, hashes)),
        " or ".join(f"({marker})" for marker in markers if marker),
        entry["python-versions"].text or entry["requires_python"].text or entry["requires-python"].text,
        _place(entry, folder),
    )


def _place(entry: Parsed, folder: str) -> str | None:
    source, kind = entry["source"], entry["source"]["type"].text
    paths = [source[key] for key in ("editable", "directory", "virtual", "path")]
    paths += [entry["path"], entry["directory"]["path"], entry["archive"]["path"]]
    if path := next(filter(None, (one.text for one in paths)), "") or (
        kind in ("directory", "file") and source["url"].text
    ):
        return within(folder, path)
    if url := source["git"].text:
        subdirectory = re.search(r"subdirectory=([^&#]*)", url)
        return git_url(re.split(r"[?#]", url)[0], url.partition("#")[2], subdirectory[1] if subdirectory else "")
    for table, url, commit in (
        (source, source["url"].text if kind == "git" else "", "resolved_reference"),
        (entry, entry["git"].text, "revision"),
        (entry["vcs"], entry["vcs"]["url"].text, "commit-id"),
    ):
        if url:
            return git_url(url, table[commit].text, table["subdirectory"].text)
    return (
        (source["url"].text if kind in ("", "url") else "") or entry["url"].text or entry["archive"]["url"].text or None
    )


def _of_pipenv(lock: Parsed, folder: str) -> Iterator[Pin]:
    for group, table in lock.entries:
        for name, entry in table.entries if group != "_meta" else ():
            hashes = tuple(filter(_HASH.fullmatch, entry["hashes"].texts))
            version = entry["version"].text.lstrip("=")
            yield Pin(normal(name), version, hashes, entry["markers"].text, place=place_in(entry, folder))

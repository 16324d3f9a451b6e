"""What a patch changes in a Python project's dependency lists, and the step that installs it."""

import re
import shlex

from loopbox.images.ecosystems.project import Parsed, Project, within
from loopbox.images.ecosystems.setups import NewNeeds, Request, Step, Way

from .choice import MAIN_FILES, Choice, choose, declared
from .environment import INDEX_PREFIXES, ONLY_AS_TOLD, OVERRIDES, OWN_NAMES, PINS, THIS_PYTHON
from .locks import constraints, find_lock
from .notation import as_file, holds, is_by_name, name_of, requirement, without_hashes, without_options

_LIST = "/tmp/loopbox-new.txt"


def new_needs(old: Project, new: Project, request: Request) -> NewNeeds | None:
    before, after = choose(old, request), choose(new, request)
    if not after:
        return None
    own, home = {package.name for package in after.needs.own.values()}, after.homes[0].folder
    had, listed = _all_lines(old), _all_lines(new)
    added: dict[str, list[str]] = {}
    for one in declared(new):
        lines = [line for line in one.lines if _canonical(line) not in had and name_of(line) not in own]
        if lines and one.applies:
            added.setdefault(one.path, []).extend(lines)
            after.needs.add([] if re.search(r"doc|lint", f"{one.path} {one.extra}") else lines, home)
    was, now = _asked(before), _asked(after)
    if not added and was == now:
        return None

    pinned = {(pin.name, pin.version, pin.place) for pin in before.pins} if before else set()
    moved = [pin for pin in after.pins if (pin.name, pin.version, pin.place) not in pinned and pin.name not in own]
    if moved:
        added[find_lock(new, home) or home] = [f"{pin.name}=={pin.version}" for pin in moved]
    included = [line for line in after.needs.lines if _canonical(line) not in listed]
    for line in (line for line in (*_limits(after), *included) if line not in was):
        holders = (path for path, data in after.needs.files.items() if line.encode() in data)
        added.setdefault(next(holders, after.homes[0].source), []).append(without_hashes(line))
    refused = [line for line in (*after.needs.lines, *_limits(after)) if not is_by_name(line) and line not in was]
    refused += [url for url in after.needs.indexes if url not in was]
    refused += [f"{pin.name} @ {pin.place}" for pin in moved if pin.place and "://" in pin.place]
    gone = _names(before) - _names(after) - own
    named = {path: list(dict.fromkeys(lines)) for path, lines in added.items()}
    required = sorted(line for line in _required(new, after) - _required(old, before) if name_of(line) not in own)
    return NewNeeds(named, required, _step(after, sorted(gone), sorted(own)), ["uv"], refused)


def _step(choice: Choice, gone: list[str], own: list[str]) -> Step:
    """A dropped package is removed first, so that it comes back if another package needs it."""
    needs, home = choice.needs, choice.homes[0]
    indexes = [f"--index={url}" for url in needs.indexes]
    if indexes:
        indexes.append("--index-strategy=unsafe-first-match")
    install = f"uv pip install {THIS_PYTHON} --no-build -c {PINS} --overrides {OVERRIDES} -r {_LIST}"
    removing = f"uv pip uninstall {THIS_PYTHON} {shlex.join(gone)} && " if gone else ""
    limits = as_file(filter(is_by_name, (*needs.constraints, *home.constraints)))
    return Step(
        f"{removing}{install} {shlex.join(indexes)}".strip(),
        files={},
        ways=[Way("online" if indexes else "guarded", {**ONLY_AS_TOLD, "UV_EXCLUDE": OWN_NAMES})],
        saves_image=False,
        index_prefixes=INDEX_PREFIXES,
        extra_files={
            PINS: constraints([pin for pin in choice.pins if not pin.place]) + limits,
            OVERRIDES: as_file(filter(is_by_name, home.overrides)),
            _LIST: as_file(filter(is_by_name, needs.lines)),
            OWN_NAMES: as_file(own),
        },
        doing="Installing the patch's dependencies",
    )


def _required(project: Project, choice: Choice | None) -> set[str]:
    if not choice:
        return set()
    lines = [line for package in choice.needs.own.values() for line in package.requires]
    for path in (within(home.folder, name) for home in choice.homes for name in MAIN_FILES):
        lines += map(without_options, Parsed(project.text(path)).lines)
    wanted = filter(None, map(requirement, lines))
    return {str(one) for one in wanted if holds(one.marker, choice.python.version)}


def _all_lines(project: Project) -> set[str]:
    return {_canonical(line) for one in declared(project) for line in one.lines}


def _canonical(line: str) -> str:
    return str(requirement(line) or line)


def _asked(choice: Choice | None) -> set[object]:
    """All that decides what is installed. The project's own version, which its lock repeats, does not."""
    if not choice:
        return set()
    pins = (pin for pin in choice.pins if not pin.place or "://" in pin.place)
    return {*choice.needs.lines, *_limits(choice), *choice.needs.indexes, *((p.name, p.version, p.place) for p in pins)}


def _limits(choice: Choice) -> list[str]:
    return [*choice.needs.constraints, *choice.homes[0].constraints, *choice.homes[0].overrides]


def _names(choice: Choice | None) -> set[str]:
    return {name_of(without_hashes(line)) for line in (choice.needs.lines if choice else ())} - {""}

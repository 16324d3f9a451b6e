"""Which changed files a check loaded only as a copy or a build from before the patch. Pure."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from loopbox.images.ecosystems import gathered

from .changed_files import ChangedFile
from .globs import Globs
from .runners.base import Load

_BUILD_FOLDER = re.compile(r"(^|/)(build/lib[^/]*|(site|dist)-packages)/")
_NEVER_READ = Globs(["*.md", "*.rst", "*.pyi", "py.typed", "README*", "LICENSE*"])


class Stale(NamedTuple):
    path: str
    place: str
    """Of what was loaded instead."""
    built: bool


def stale_loads(changed: Sequence[ChangedFile], loads: Sequence[Load], is_own: Callable[[str], bool]) -> list[Stale]:
    """`is_own` tells the project's files from those that set-up made."""
    compiled = Globs(gathered(lambda ecosystem: ecosystem.compiled))
    builds = [load for load in loads if load.kind == "built"]
    found = []
    for file in changed:
        texts = list(_texts_of(file, loads, is_own)) if file.path not in compiled else []
        made = _builds_of(file, builds) if file.path in compiled or file.path.endswith(".py") else []
        if any(load.fresh for load in made) or any(_has_the_change(file, load) for load in texts):
            continue
        found += [Stale(file.path, load.place, load.kind == "built") for load in [*made, *texts][:1]]
    return found


def _texts_of(file: ChangedFile, loads: Sequence[Load], is_own: Callable[[str], bool]) -> Iterator[Load]:
    """The loads of the file and of its copies. A name alone makes no copy: many packages have a `utils`."""
    for load in loads:
        if load.kind == "built" or posixpath.basename(load.place) != posixpath.basename(file.path):
            continue
        if load.place == file.path:
            yield load
        elif (is_own(load.place) and not _BUILD_FOLDER.search(load.place)) or file.path in _NEVER_READ:
            continue
        elif file.new is None and load.foreign and not _in_a_kept_package(file, is_own):
            continue  # The patch drops its own copy of a package, for the installed one.
        elif _named_alike(file, load):
            if load.content in (file.old, file.new) or _mostly_in(file.old, load.content) or _is_a_version(file, load):
                yield load
        elif not load.foreign and load.content.strip() and load.content in (file.old, file.new):
            yield load  # as a package that is installed under another name than its folder's


def _in_a_kept_package(file: ChangedFile, is_own: Callable[[str], bool]) -> bool:
    package = file.path.removesuffix(file.imported_as) + file.imported_as.partition("/")[0]
    return is_own(f"{package}/__init__.py")


def _named_alike(file: ChangedFile, load: Load) -> bool:
    """`pip._vendor.idna.core` is not the project's `idna.core`, nor is `six` its `app._vendor.six`."""
    if not f"/{load.place}".endswith(f"/{file.imported_as}"):
        return False
    stem = f"/{file.path}".removesuffix(".py").removesuffix("/__init__")
    return load.kind == "data" or load.module == "__main__" or stem.endswith("/" + load.module.replace(".", "/"))


def _is_a_version(file: ChangedFile, load: Load) -> bool:
    """Inside a package of the project's own name, it is enough that the file still has most of the loaded lines."""
    return "/" in file.imported_as and not file.path.endswith("__init__.py") and _mostly_in(load.content, file.old)


def _lines(text: bytes | None) -> set[bytes]:
    return {line.rstrip() for line in (text or b"").splitlines()} - {b""}


def _mostly_in(text: bytes | None, other: bytes | None) -> bool:
    lines = _lines(text)
    return 2 * len(lines & _lines(other)) > len(lines)


def _has_the_change(file: ChangedFile, load: Load) -> bool:
    """A build may rewrite some lines as it copies, such as a version's."""
    if load.place == file.path or load.content == file.new:
        return True
    if file.new is None or load.content == file.old or load.foreign:
        return False
    old, new, copy = map(_lines, (file.old, file.new, load.content))
    return old != new and new - old <= copy and copy.isdisjoint(old - new)


def _builds_of(file: ChangedFile, builds: Sequence[Load]) -> list[Load]:
    folder, name = posixpath.split(file.path)
    stem = name.partition(".")[0]

    def beside(load: Load) -> bool:
        package = load.module.rpartition(".")[0].replace(".", "/")
        return posixpath.dirname(load.place) == folder or bool(package and f"/{folder}".endswith(f"/{package}"))

    def namesake(load: Load) -> bool:
        return posixpath.basename(load.place).partition(".")[0].lstrip("_") in (stem.lstrip("_"), f"lib{stem}")

    if name.endswith(".py"):  # Cython and mypyc build a module of the same name, which Python prefers.
        module = file.imported_as.removesuffix(".py").replace("/", ".")
        return [load for load in builds if load.module == module and (beside(load) or not load.foreign)]
    own = [load for load in builds if not load.foreign or beside(load)]
    known = [load for load in own if name in load.names or namesake(load)]
    # A stripped library does not name what it includes.
    included = name.endswith((".h", ".hh", ".hpp", ".hxx", ".pxd", ".pxi"))
    return known or [load for load in own if included and beside(load)]

"""All that a project's tests need, gathered from its many lists, with the project's own packages told apart."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from loopbox.base.errors import InputError, SetupError
from loopbox.base.text import one_line
from loopbox.images.ecosystems.project import MOST_FILES, Parsed, Project, at_most, unreadable, within

from .layout import folders_with
from .notation import holds, is_by_name, is_decided, is_public_index, normal, requirement, without_options
from .package import Package, read_package

MOST_DEPTH = 100
"""Of lists that include one another: files, extras and packages."""
_OPTION = re.compile(r"(--[\w-]+|-\w)[= ]*(.*)")
_TOP = re.compile(r"file:/*(\$\{PROJECT_ROOT\}|\$\{?PWD\}?)|\{root:uri\}")
_ARCHIVE = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")
_LOOKING_ELSEWHERE = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-binary", "--no-index")
_BY_CONDA = re.compile(r" *@ *file:///\S*/work(/dist/\S+)?$")
"""As `pip freeze` lists what conda installed."""


class Needs:
    def __init__(self, project: Project, python: str, places: dict[str, str]) -> None:
        """`python` is a whole version. `places` are the lock's, which win over those that packages give."""
        self._project, self._python, self._places = project, python, dict(places)
        self._taken: set[tuple[str, str]] = set()
        self._depth = 0
        self.own: dict[str, Package] = {}
        """The project's packages, by their folders."""
        self.extras: dict[str, list[str]] = {}
        """The extras that were taken of each, by folder."""
        # A dict of None is a set that keeps its order.
        self.arguments: dict[tuple[str, ...], None] = {}
        """For `uv pip install`."""
        self.files: dict[str, bytes] = {}
        """Those that the arguments name. Requirements files are written anew, without the project's own packages."""
        self.lines: dict[str, None] = {}
        """Every requirement, wherever it is listed, with its hashes."""
        self.constraints: dict[str, None] = {}
        self.indexes: dict[str, None] = {}
        """Those that the project names, and other places in which it has uv look."""
        self.plain = True
        """Every requirement is a plain name for the user's index, with no URL, file or index of the project's."""

    def add_package(self, package: Package, extras: Iterable[str] = ()) -> None:
        if package.folder not in self.own:
            self.own[package.folder] = package
            self._places = package.places | self._places
            for url in package.indexes:
                # The project's index comes first, so that no namesake in the user's can take a package's place.
                self.arguments |= {("--index", url): None, ("--index-strategy", "unsafe-first-match"): None}
                self.plain, self.indexes[url] = False, None
            for member in package.members:
                with self._deeper():
                    self.add_package(read_package(self._project, member))
            self.add(package.requires, package.folder)
        taken = self.extras.setdefault(package.folder, [])
        for extra in map(normal, extras):
            if extra not in taken and extra in self.own[package.folder].extras:
                taken.append(extra)
                self.add(self.own[package.folder].extras[extra], package.folder)

    def add(self, lines: Iterable[str], folder: str) -> None:
        with self._deeper():
            for kept in (kept for line in lines for kept in self._for_uv(line, folder, folder)):
                option = _OPTION.fullmatch(kept)
                self.arguments[option.groups() if option else (kept.partition(" --hash")[0],)] = None

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        if self._depth == MOST_DEPTH:
            raise unreadable("the dependencies", f"their lists include one another over {MOST_DEPTH} deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _for_uv(self, line: str, folder: str, beside: str, *, constraint: bool = False) -> Iterator[str]:
        """Records a line, and yields it as uv is to get it, or nothing. `beside` is the folder of its file."""
        line = " ".join(line.split())
        option, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
        if option in ("-r", "--requirement", "-c", "--constraint"):
            self.plain &= bool(re.fullmatch(r"[\w./-]+", value))
            limiting = constraint or option in ("-c", "--constraint")
            if self._add_file(path := within(beside, value), folder, constraint=limiting):
                yield f"{'-c' if limiting else '-r'} {path}"
        elif option in _LOOKING_ELSEWHERE and not is_public_index(value):
            yield from self._elsewhere(option, value, beside)
        elif option in ("", "-e", "--editable"):
            text = without_options(value)
            hashes = "".join(f" --hash={one}" for one in re.findall(r"--hash[= ](\w+:\w+)", value))
            if constraint and is_by_name(text):
                self.constraints[text + hashes] = None
                yield text + hashes
            elif not constraint and (kept := self._foreign(text, folder)):
                self.lines[kept + hashes] = None
                self.plain &= is_by_name(kept + hashes)
                yield kept + hashes

    def _elsewhere(self, option: str, value: str, beside: str) -> Iterator[str]:
        self.plain = False
        if "://" in value:
            self.indexes[value] = None
        elif option in ("-f", "--find-links"):
            value = within(beside, value)
            archives = [name for name in self._project.matching(f"{re.escape(value)}/[^/]+") if name.endswith(_ARCHIVE)]
            self.files |= {name: self._project.read(name) or b"" for name in archives}
            if not archives:
                return
        yield f"{option} {value}".strip()

    def _add_file(self, path: str, folder: str, *, constraint: bool) -> bool:
        if path not in self._project.paths:
            return False
        if (path, folder) not in self._taken:
            self._taken.add((path, folder))
            at_most(MOST_FILES, "requirements files", self._taken)
            beside, lines = posixpath.dirname(path) or ".", Parsed(self._project.text(path)).lines
            with self._deeper():
                kept = [one for line in lines for one in self._for_uv(line, folder, beside, constraint=constraint)]
            # uv reads the name of a file from the folder of the one that includes it.
            kept = [
                f"{one[:3]}{posixpath.relpath(f'/{one[3:]}', f'/{beside}')}" if one[:3] in ("-r ", "-c ") else one
                for one in kept
            ]
            self.files[path] = "".join(f"{line}\n" for line in kept).encode(errors="replace")
        return path in self.files

    def _foreign(self, text: str, folder: str) -> str | None:
        """The requirement, unless it is none, or names a package of the project's own, which is then added."""
        text = _BY_CONDA.sub("", _TOP.sub("file:.", text))
        wanted = None if text.startswith(("file:", ".")) else requirement(text)
        if not wanted:
            return self._unnamed(text, folder)
        if not holds(wanted.marker, self._python):
            return None
        name, wanted.marker = normal(wanted.name), None if is_decided(wanted.marker) else wanted.marker
        place = self._places.get(name) or (wanted.url and _as_place(wanted.url, folder)) or self._folder_named(name)
        if not place:
            return str(wanted)
        if "://" not in place:
            return self._local(place, wanted.extras)
        self.plain, extras = False, f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
        return f"{name}{extras} @ {place}" + (f" ; {wanted.marker}" if wanted.marker else "")

    def _unnamed(self, text: str, folder: str) -> str | None:
        target, _, marker = (part.strip() for part in text.partition(";"))
        if not holds(marker, self._python):
            return None
        if "://" in (place := _as_place(target, folder)):
            self.plain = False
            return text if target[:1].isalnum() else None
        path, _, extras = place.removesuffix("]").partition("[")
        is_path = target.startswith(("file:", ".", "/")) or self._project.has(path)
        return self._local(posixpath.normpath(path), extras.replace(" ", "").split(",")) if is_path else None

    def _local(self, path: str, extras: Iterable[str]) -> str | None:
        if path in self._project.paths:
            self.plain, self.files[path] = False, self._project.read(path) or b""
            return f"./{path}"
        if path not in self._project.folders:
            raise SetupError(
                f"The project depends on {one_line(path, 200)}, which is not in the source. Give --repo a folder that "
                "holds both, or install it with --setup CMD in the place of auto."
            )
        self.add_package(self.own.get(path) or read_package(self._project, path), extras)
        if path != "." and not self.own[path].installable:
            self.own[path].installable = self.own[path].backend != "poetry" and bool(self.own[path].name)
        return None

    def _folder_named(self, name: str) -> str | None:
        known = (package.folder for package in self.own.values() if package.name == name)
        return next(known, None) or self._others.get(name)

    @cached_property
    def _others(self) -> dict[str, str]:
        """The packages that lie in the repository, though no list says where."""
        found: dict[str, str] = {}
        for folder in folders_with(self._project, r"(pyproject\.toml|setup\.py)"):
            with suppress(InputError):
                found.setdefault(read_package(self._project, folder).name or normal(posixpath.basename(folder)), folder)
        return found


def _as_place(url: str, folder: str) -> str:
    if "://" in url and not url.startswith("file:"):
        return url
    path = re.sub(r"^file:(//(?=/))?", "", url)
    path, _, fragment = path.partition("#")
    extras = re.search(r"\[.*\]", fragment)
    return within(folder, path) + (extras[0] if extras else "")

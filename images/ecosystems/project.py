"""A project's files as `--auto` reads them. What is past a limit is refused, since to skip it could skip tests."""

import codecs
import configparser
import io
import json
import posixpath
import re
import shlex
import sys
from collections.abc import Callable, Collection, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from loopbox.base.errors import InputError
from loopbox.base.text import one_line
from loopbox.base.toml import load_toml
from loopbox.base.units import size_text
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.store.objects import folders_of

MOST_TEXT_BYTES = 32 * 1024**2
MOST_BYTES = 1024**3
"""Of all the files that are read. Wheels in the repository are among them."""
MOST_FILES = 1000
"""Of one kind, such as requirements files."""
_Items = TypeVar("_Items", bound=Sized)
_VERSIONS = re.compile(r"\.\w+-versions?|\.?mise\.toml|\.nvmrc|\.sdkmanrc|rust-toolchain(\.toml)?").fullmatch
_NOT_A_PART = re.compile(
    r"(?i)[._].*|docs?|(web)?site|examples?|samples?|demos?|bench\w*|fuzz\w*|tools?|scripts?|\w*tests?\w*|fixtures|e2e"
    r"|vendor|deps|third.?party|external|node_modules|templates?"
).fullmatch


@dataclass(frozen=True)
class Parsed:
    """A parsed value. Whatever is missing, or not of the expected kind, reads as empty."""

    value: Any = None

    def __getitem__(self, key: str) -> "Parsed":
        return Parsed(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def names(self) -> list[str]:
        return list(self.value) if isinstance(self.value, dict) else []

    @property
    def items(self) -> list["Parsed"]:
        return [Parsed(item) for item in self.value] if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.items if item.text]

    @property
    def entries(self) -> list[tuple[str, "Parsed"]]:
        return [(name, self[name]) for name in self.names]

    @property
    def lines(self) -> list[str]:
        """Of a list, or of a text with an item on each line. Without comments."""
        lines = self.texts or self.text.replace("\\\n", " ").split("\n")
        return [bare for line in lines if (bare := re.sub(r"(^|\s)#.*", "", line).strip())]


class Project:
    """Paths are from its top. Nothing outside it can be read."""

    def __init__(self, paths: Collection[str], read: Callable[[str], bytes | None]) -> None:
        self.paths, self.read = paths, read
        self._parsed: dict[tuple[str, object], Parsed] = {}

    @classmethod
    def of(cls, baseline: Baseline, patch: Patch | None = None) -> Self:
        """Its source, without what set-up made."""
        status = {change.path: change.status for change in patch.changes} if patch else {}
        paths = {path: None for path in (*baseline.source_paths(), *status) if status.get(path) != "deleted"}
        seen, total = set[str](), 0

        def read(path: str) -> bytes | None:
            nonlocal total
            data = baseline.file(path, patch, sys.maxsize)
            if data and path not in seen:
                if total + len(data) > MOST_BYTES:
                    raise unreadable(path, f"with it, the files to read are over {size_text(MOST_BYTES)}")
                seen.add(path)
                total += len(data)
            return data

        return cls(paths, read)

    def inside(self, folder: str) -> "Project":
        """A folder as a project. It inherits the files that choose versions, such as `.nvmrc`."""
        if folder == ".":
            return self
        lead = f"{folder}/"
        paths = {path.removeprefix(lead) for path in self.paths if path.startswith(lead)}
        return Project(paths, lambda path: self.read(path if path not in paths and _VERSIONS(path) else lead + path))

    @cached_property
    def folders(self) -> set[str]:
        return {".", *folders_of(self.paths)}

    def has(self, path: str) -> bool:
        return path in self.paths or path in self.folders

    def holding(self, *names: str) -> list[str]:
        """The folders below the top that have one of these files, but not those of examples, tools and the like."""
        found = (folder for folder in self.folders if any(self.has(f"{folder}/{name}") for name in names))
        return sorted(folder for folder in found if not any(map(_NOT_A_PART, folder.split("/"))))

    def outermost(self, *names: str) -> list[str]:
        """The top, if it has one of these files or none is named. Otherwise the folders right below it that do."""
        if not names or any(map(self.has, names)):
            return ["."]
        return [folder for folder in self.holding(*names) if "/" not in folder]

    def matching(self, pattern: str) -> list[str]:
        """The files whose whole path a regular expression matches, the shallowest first."""
        return sorted(filter(re.compile(pattern).fullmatch, self.paths), key=lambda path: (path.count("/"), path))

    def text(self, path: str) -> str:
        """Requirements that PowerShell wrote are UTF-16. A stray byte can only be in a comment, so it is no fault."""
        data = self.read(path) or b""
        if len(data) > MOST_TEXT_BYTES:
            raise unreadable(path, f"it is over {size_text(MOST_TEXT_BYTES)}")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return io.TextIOWrapper(io.BytesIO(data), "utf-16" if wide else "utf-8-sig", "replace").read()

    def toml(self, path: str) -> Parsed:
        return self._parse(path, load_toml)

    def json(self, path: str) -> Parsed:
        return self._parse(path, json.loads)

    def ini(self, path: str) -> Parsed:
        return self._parse(path, _sections)

    def _parse(self, path: str, parse: Callable[[str], Any]) -> Parsed:
        if (path, parse) not in self._parsed:
            text = self.text(path)
            try:
                self._parsed[path, parse] = Parsed(parse(text) if text.strip() else None)
            except (ValueError, RecursionError, AttributeError, configparser.Error) as error:
                raise unreadable(path, one_line(str(error), 200)) from None
        return self._parsed[path, parse]


def unreadable(what: str, why: str) -> InputError:
    return InputError(f"--auto cannot read {one_line(what)}: {why}. Mend that, or give --setup CMD and --check CMD.")


def at_most(limit: int, kind: str, items: _Items) -> _Items:
    if len(items) > limit:
        raise InputError(
            f"The project has over {limit:,} {kind}, which is too many for --auto. Give --repo one of its folders, or "
            "give --setup CMD and --check CMD."
        )
    return items


def in_folder(folder: str, command: str) -> str:
    return command if folder == "." else f"cd {shlex.quote(folder)} && {command}"


def within(folder: str, path: str) -> str:
    """From the project's top. It starts with `..` or `/` if it lies outside."""
    return posixpath.normpath(posixpath.join(folder, path))


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    parser.read_string(re.sub(r"([^\S\n]{100})[^\S\n]+", r"\1", text))  # Its time grows with the square of such a run.
    return {name: dict(parser[name]) for name in parser.sections()}

"""What the user asks to have checked: `--check` commands and checks files."""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from loopbox.base.errors import InputError
from loopbox.base.text import encodable, one_line
from loopbox.settings import documents
from loopbox.settings.job import AUTO
from loopbox.settings.quantities import Seconds

DEFAULT_TIMEOUT = 600.0


class HiddenFile(BaseModel):
    """A file or folder on the host, and where it goes in the workspace while its check runs."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Path
    target: str


class Check(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    id: str
    cmd: str | tuple[str, ...]
    """A string is for the shell; a list is a program and its arguments."""
    cwd: str = "."
    expect_rc: Annotated[int, Field(ge=0, le=255)] = 0
    stdout_contains: str | None = None
    timeout: Seconds = DEFAULT_TIMEOUT
    junit: str | None = None
    """Where the check writes JUnit XML, relative to `cwd`: a file, a folder or a glob."""
    files: tuple[HiddenFile, ...] = ()

    @property
    def hidden(self) -> bool:
        return bool(self.files)

    @property
    def command(self) -> str:
        """As one would type it."""
        return self.cmd if isinstance(self.cmd, str) else shlex.join(self.cmd)

    def within(self, seconds: float) -> "Check":
        """The same check, with at most that much time."""
        return self.model_copy(update={"timeout": min(self.timeout, seconds)})

    @field_validator("id", "cmd", "cwd", "junit", "stdout_contains")
    @classmethod
    def _is_text(cls, value: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        if value is not None:
            words = [value] if isinstance(value, str) else value
            if not words or not words[0].strip():
                raise ValueError("should not be empty")
            if any("\0" in word or encodable(word) != word for word in words):
                raise ValueError("should be text, without NUL or stray bytes")
        return value

    @field_validator("cmd")
    @classmethod
    def _names_a_program(cls, value: str | tuple[str, ...]) -> str | tuple[str, ...]:
        if not isinstance(value, str) and value[0].startswith("-"):  # YAML reads `[ -f x ]` as a list
            raise ValueError("a list should start with a program. If this is shell code, put it in quotes")
        return value

    @field_validator("cwd")
    @classmethod
    def _is_inside(cls, value: str) -> str:
        if _leaves(value):
            raise ValueError("should be a folder inside the repository, relative to its root")
        return posixpath.normpath(value)

    @model_validator(mode="before")
    @classmethod
    def _no_booleans(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, dict) else ():
            if isinstance(value, bool) and key in cls.model_fields:
                raise ValueError(f"`{key}` takes no true or false. If it is text, put it in quotes")
        return data


def load_checks(commands: Sequence[str], file: Path | None, timeout: float = DEFAULT_TIMEOUT) -> tuple[Check, ...]:
    """The checks of the file, then those of `--check`, each of which has its command as its id."""
    checks = {check.id: check for check in _read(file, timeout)} if file else {}
    for command in dict.fromkeys(commands):
        try:
            check = Check(cmd=command, id=_free_id(command, checks), timeout=timeout)
        except ValidationError as error:
            raise InputError(f"--check {one_line(command)!r}: {documents.explain(error)}") from None
        checks[check.id] = check
    return tuple(checks.values())


def with_found(checks: Sequence[Check], commands: Sequence[str]) -> tuple[Check, ...]:
    """With `commands` in the place of `auto`, less those that are there already."""
    known = {check.command for check in checks}
    taken, found = {check.id: check for check in checks}, [check for check in checks if check.cmd != AUTO]
    for place, check in reversed(list(enumerate(checks))):
        wanted = [command for command in commands if check.cmd == AUTO and not (command in known and check.id == AUTO)]
        named = check.id != AUTO and len(wanted) == 1
        at = sum(other.cmd != AUTO for other in checks[:place])
        found[at:at] = [
            check.model_copy(update={"cmd": command, "id": check.id if named else _free_id(command, taken)})
            for command in wanted
        ]
    return tuple(found)


def hidden_paths(checks: Sequence[Check], file: Path | None) -> tuple[Path, ...]:
    """Files and folders that must stay out of the agent's copy: hidden tests, and the file that describes them."""
    paths = [hidden.source for check in checks for hidden in check.files]
    if paths and file:
        paths.append(file.parent.resolve() / file.name)
    # Both a link and what it points to would give the content away.
    return tuple(dict.fromkeys([*paths, *(Path(os.path.realpath(path)) for path in paths)]))


def _free_id(command: str, taken: dict[str, Check]) -> str:
    name = base = encodable(one_line(command, 80)) or "check"
    number = 1
    while name in taken:
        number += 1
        name = f"{base} ({number})"
    return name


def _read(file: Path, timeout: float) -> list[Check]:
    data = documents.load(file, "checks file")
    if isinstance(data, dict):
        # Keys that start with `x-` are a place for YAML anchors.
        if unknown := [key for key in data if key != "checks" and not key.startswith("x-")]:
            raise InputError(f"{file}: {documents.unknown_key(unknown[0], ['checks'])}")
        data = data.get("checks")
    if not isinstance(data, list) or not data:
        raise InputError(f"{file} has no checks. It needs a list `checks`, each with an `id` and a `cmd`.")
    checks: dict[str, Check] = {}
    for index, entry in enumerate(data):
        line = documents.line_of(data, index)
        where = f"{file}, line {line}" if line else f"{file}, check {index + 1}"
        try:
            check = _check(entry, file.parent.resolve(), timeout, checks)
        except ValidationError as error:
            raise InputError(f"{where}: {documents.explain(error, Check.model_fields)}") from None
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
        if check.id in checks:
            raise InputError(f"{where}: the id `{one_line(check.id)}` is already used. Give each check its own.")
        checks[check.id] = check
    return list(checks.values())


def _check(entry: Any, folder: Path, timeout: float, taken: dict[str, Check]) -> Check:
    if isinstance(entry, str):
        entry = {"cmd": entry}
    if not isinstance(entry, dict):
        raise ValueError("a check should be a mapping with an `id` and a `cmd`.")
    given = {key: value for key, value in entry.items() if value is not None or key not in Check.model_fields}
    items = given.pop("files", [])
    files = [hidden for item in (items if isinstance(items, list) else [items]) for hidden in _hidden(item, folder)]
    check = Check.model_validate({"id": "check", "timeout": timeout, **given, "files": files})
    if "id" in given:
        return check
    return check.model_copy(update={"id": _free_id("hidden" if files else check.command, taken)})


def _hidden(item: Any, folder: Path) -> list[HiddenFile]:
    mapped = isinstance(item, dict) and item.keys() == {"source", "target"}
    source, target = (item["source"], item["target"]) if mapped else (item, None)
    if not all(isinstance(path, str) and path and "\0" not in path for path in (item.values() if mapped else [item])):
        raise ValueError("`files` should list paths relative to this file, or mappings of `source` and `target`.")
    if source.startswith("/") and not mapped:
        raise ValueError(f"`files`: {one_line(source)} should be relative to this file, or be given a `target`.")
    # os.path, because pathlib raises for a name that is too long.
    names = (
        [source] if mapped or os.path.exists(folder / source) else sorted(glob(source, root_dir=folder, recursive=True))
    )
    if not names or not all(os.path.isfile(folder / name) or os.path.isdir(folder / name) for name in names):
        raise ValueError(f"`files`: there is no file or folder {one_line(str(folder / source), 300)}.")
    found = []
    for name in names:
        place = posixpath.normpath(target or re.sub(r"^(\.\.(/|$))+", "", posixpath.normpath(name)))
        if _leaves(place) or place == "." or ".git" in place.lower().split("/"):
            raise ValueError(f"`files`: {one_line(target or name)} should name a place inside the repository.")
        found.append(HiddenFile(source=Path(os.path.abspath(folder / name)), target=place))
    return found


def _leaves(path: str) -> bool:
    return path.startswith("/") or posixpath.normpath(path).split("/")[0] == ".."

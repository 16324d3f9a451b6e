"""What the user asks to have checked: `--check` commands and checks files."""

import os
import posixpath
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from .. import documents
from ..errors import InputError
from ..text import encodable, one_line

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
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = DEFAULT_TIMEOUT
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


def hidden_paths(checks: Sequence[Check], file: Path | None) -> tuple[Path, ...]:
    """Files and folders that must stay out of the agent's copy: hidden tests, and the file that describes them."""
    paths = [hidden.source for check in checks for hidden in check.files]
    if paths and file:
        paths.append(file.parent.resolve() / file.name)
    # Both a link and what it points to would give the content away.
    inner = [link for path in paths if path.is_dir() for link in path.rglob("*") if link.is_symlink()]
    return tuple(dict.fromkeys([*paths, *(Path(os.path.realpath(path)) for path in [*paths, *inner])]))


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
    names = given.pop("files", [])
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("`files` should be a list of paths, relative to this file.")
    files = [hidden for name in names for hidden in _hidden(name, folder)]
    check = Check.model_validate({"id": "check", "timeout": timeout, **given, "files": files})
    if "id" in given:
        return check
    return check.model_copy(update={"id": _free_id("hidden" if files else check.command, taken)})


def _hidden(name: str, folder: Path) -> list[HiddenFile]:
    target = posixpath.normpath(name)
    if _leaves(name) or target == "." or ".git" in target.lower().split("/"):
        raise ValueError(
            f"`files`: {one_line(name)!r} should be a path below this file's folder. "
            "It is put at the same path in the repository."
        )
    found = [folder / target] if os.path.exists(folder / target) else sorted(folder.glob(target))
    if not found or not all(path.is_file() or path.is_dir() for path in found):
        raise ValueError(f"`files`: there is no file or folder {one_line(str(folder / target), 300)}.")
    return [HiddenFile(source=path, target=path.relative_to(folder).as_posix()) for path in found]


def _leaves(path: str) -> bool:
    return path.startswith("/") or posixpath.normpath(path).split("/")[0] == ".."

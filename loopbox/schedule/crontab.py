"""The user's crontab, in which each schedule file has one marked block. All other bytes stay as they are.

A table that cannot be read, or whose marks do not pair up, is never written.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopbox.base.errors import InputError, LoopboxError
from loopbox.base.text import one_line

from .timetable import NAME, Scheduled

_BEGIN, _END, _PAUSED = "# >>> loopbox schedule ", "# <<< loopbox schedule ", "# paused: "
_ENTRY = re.compile(rf"(#[^\d*]*)?((?:\S+\s+){{4}}\S+)\s.* schedule run --quiet .* ({NAME})\s*")
_NO_TABLE = re.compile(r"no crontab for|can't open '[^']*': No such file|^(crontab: )?no crontab\W*$", re.IGNORECASE)
_LONGEST_COMMAND = 990
"""Some crons cut a longer one short without a word."""
_PATIENCE = 30


class CrontabError(LoopboxError):
    """The crontab program is missing, or said no."""


@dataclass(frozen=True)
class Installed:
    name: str
    cron: str
    paused: bool


def word(text: str) -> str:
    """`text` as one shell word. Crons differ on `%` and on backslashes, but all pass on a backslash before a digit."""
    if text.isprintable() and not re.search(r"[%\\]", text):
        return shlex.quote(text)
    if text.endswith("\n"):
        raise InputError(f"A crontab cannot hold {one_line(text)!r}, which ends in a line break. Rename it.")
    escaped = re.sub(rb"[^\w /.,:+=@]", lambda match: b"\\%03o" % match[0][0], os.fsencode(text))
    return f"\"$(printf '{escaped.decode()}')\""


def block_for(file: Path, jobs: Sequence[Scheduled], variables: Mapping[str, str]) -> list[str]:
    """A line names the file and the job. The settings stay in the file."""
    start = [f"{name}={word(value)}" for name, value in variables.items()]
    start += [word(sys.executable), "-P -m loopbox schedule run --quiet", word(str(file))]
    lines = []
    for job in jobs:
        command = " ".join([*start, job.name])
        if len(command.encode()) > _LONGEST_COMMAND:
            raise InputError(f"The line for {job.name} is too long for cron. Move {file} to a shorter path.")
        lines.append(f"{_PAUSED if job.paused else ''}{job.cron} {command}")
    return [_BEGIN + json.dumps(str(file)), *lines, _END + json.dumps(str(file))] if lines else []


class Crontab:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._lines = os.fsdecode(data).removesuffix("\n").split("\n") if data else []
        self._blocks: dict[Path, slice] = {}
        opened: tuple[Path, int] | None = None
        for place, line in enumerate(self._lines):
            if not line.startswith((_BEGIN, _END)):
                continue
            file = _named(line)
            if line.startswith(_BEGIN) and file and not opened and file not in self._blocks:
                opened = file, place
            elif line.startswith(_END) and opened and opened[0] == file:
                self._blocks[opened[0]], opened = slice(opened[1], place + 1), None
            else:
                raise _damaged(place)
        if opened:
            raise _damaged(opened[1])

    @property
    def files(self) -> list[Path]:
        return list(self._blocks)

    def block(self, file: Path) -> list[str]:
        return self._lines[self._blocks[file]] if file in self._blocks else []

    def installed(self, file: Path) -> list[Installed]:
        """A line that was commented out by hand counts as paused."""
        matches = filter(None, map(_ENTRY.fullmatch, self.block(file)[1:-1]))
        return [Installed(match[3], " ".join(match[2].split()), bool(match[1])) for match in matches]

    def with_block(self, file: Path, block: Sequence[str]) -> "Crontab":
        lines = list(self._lines)
        lines[self._blocks.get(file, slice(len(lines), None))] = block
        return Crontab(os.fsencode("".join(f"{line}\n" for line in lines)))


def _named(mark: str) -> Path | None:
    try:
        return Path(json.loads(mark[len(_BEGIN) :]))
    except (ValueError, TypeError):
        return None


def _damaged(place: int) -> InputError:
    return InputError(
        f"loopbox's mark on line {place + 1} of your crontab has no partner, or is there twice. Nothing was changed. "
        "Remove that block with `crontab -e`, then sync again."
    )


def read_table() -> Crontab:
    done = _crontab("-l", b"")
    if done.returncode == 0:
        return Crontab(done.stdout)
    if done.returncode == 1 and _NO_TABLE.search(_said(done)):
        return Crontab(b"")
    raise CrontabError(f"Your crontab cannot be read ({_said(done)}). Nothing was changed. Get `crontab -l` to work.")


def write_table(table: Crontab) -> None:
    done = _crontab("-", table.data)
    if done.returncode:
        raise CrontabError(f"crontab refused the new table ({_said(done)}). Mend that, then sync again.")


def _said(done: "subprocess.CompletedProcess[bytes]") -> str:
    return one_line((done.stderr or done.stdout).decode(errors="replace"), 300) or f"exit status {done.returncode}"


def _crontab(argument: str, stdin: bytes) -> "subprocess.CompletedProcess[bytes]":
    env = {**os.environ, "LC_ALL": "C"}
    try:
        return subprocess.run(["crontab", argument], input=stdin, capture_output=True, env=env, timeout=_PATIENCE)
    except FileNotFoundError:
        raise CrontabError(
            "There is no crontab program on PATH. Install cron, or use `loopbox watch --every`."
        ) from None
    except subprocess.TimeoutExpired:
        raise CrontabError(f"crontab did not answer in {_PATIENCE} s. Get `crontab -l` to work.") from None

"""The host's side of `box_scripts/loopbox_lines.py`. It counts no tests: it watches the changed files in any Python."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

from loopbox.checks.spec import Check

from . import python_watcher
from .base import Asked, Load, Report, TestRunner, Watch, box_script

_MOST_CHARACTERS = 100_000
"""Of the list of changed files, which travels as one argument."""


def _watch(check: Check, asked: Asked) -> Watch | None:
    entries, room, left_out = [], _MOST_CHARACTERS, False
    for file in sorted(asked.changed, key=lambda file: not file.path.endswith(".py")):
        lines = ",".join(map(str, file.statements if asked.lines else ()))
        entry = f"{file.path!a}:({zlib.crc32(file.new or b'')},[{lines}]),"
        if len(entry) <= room:
            entries.append(entry)
            room -= len(entry)
        else:
            left_out |= bool(lines)
    if not entries:
        return None
    changed = f"CHANGED = {{{''.join(entries)}}}\n"
    files = {"python/loopbox_changed.py": changed, "python/loopbox_lines.py": box_script("loopbox_lines.py")}
    return Watch(python_watcher.in_every_python() | files | ({"reports/python_lines-cut": "cut"} if left_out else {}))


def _read(check: Check, reports: Sequence[bytes]) -> Report:
    report, unfinished = Report(), Counter[str]()
    for fields in _records(reports):
        match [*map(os.fsdecode, fields[:4]), *fields[4:]]:
            case ["began"]:
                report.saw_lines = b"cut" not in reports
            case ["ran", str(path), str(line)] if line.isdecimal() and len(line) < 10:
                report.ran.setdefault(path, set()).add(int(line))
            case ["blind", str(path)]:
                report.blind.add(path)
            case [("tracing" | "traced") as kind, str(path)]:
                unfinished[path] += 1 if kind == "tracing" else -1
            case [("source" | "data") as kind, str(module), str(place), foreign, bytes(content)]:
                load = Load("source" if kind == "source" else "data", module, place, foreign == "1", content)
                report.loads.append(load)
            case ["built", str(module), str(place), foreign, fresh, *_]:
                named = frozenset(map(os.fsdecode, fields[5:]))
                report.loads.append(Load("built", module, place, foreign == "1", fresh=fresh == b"1", names=named))
    report.blind.update(+unfinished)
    return report


def _records(reports: Sequence[bytes]) -> Iterator[list[bytes]]:
    for line in b"\n".join(reports).split(b"\n"):
        try:
            yield [bytes.fromhex(field) for field in line.decode().split(" ")]
        except ValueError:
            continue


RUNNER = TestRunner(name="python_lines", watch=_watch, read=_read, counts=False)

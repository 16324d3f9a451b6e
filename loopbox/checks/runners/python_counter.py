"""The host's side of `box_scripts/loopbox_count.py`, through which runners are watched from inside Python."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from loopbox.checks.spec import Check

from .base import FOLDER, Case, Outcome, Report, Watch, box_script

_PARAMETERS = re.compile(r"\[.*", re.DOTALL)
_PTH = (
    f"import os, sys; sys.path.append('{FOLDER}/python'); "
    f"os.path.exists('{FOLDER}/python/loopbox_count.py') and __import__('loopbox_count'); sys.path.pop()\n"
)


def on_import(module: str, script: str) -> Watch:
    """Every Python of the check calls the script's `watch` once it has imported `module`."""
    files = {f"python/{name}": box_script(name) for name in ("sitecustomize.py", "loopbox_count.py")}
    files |= {"start/python.sh": box_script("python.sh"), "shim.sh": box_script("shim.sh"), "loopbox.pth": _PTH}
    return Watch(files | {f"on_import/{module}": box_script(script)})


def read(check: Check, reports: Sequence[bytes]) -> Report:
    reader = _Reader()
    for data in reports:
        if b'["uncounted"]' not in data.split(b"\n"):  # the counter did not understand this runner
            reader.add(data)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._report = Report()
        self._outcomes: dict[str, Outcome] = {}
        self._passed_again: set[str] = set()
        self._skipped_by: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, data: bytes) -> None:
        """One process's records. Lines that make no sense are passed over: a killed process leaves a torn one."""
        report, loading, again = self._report, "", False
        for record in _records(data):
            match record:
                case ["begin", bool(again)]:  # whether it only runs what failed the last time
                    report.started = True
                case ["loading", str(loading)]:
                    report.loaded.add(loading)
                case ["broken", str(module)]:
                    self._outcomes[module] = "not_loaded"
                    loading = ""
                case ["plan", list(names)]:
                    loading = ""
                    for name in _texts(names):
                        self._outcomes.setdefault(name, "unrun")
                case ["result", str(name), "passed" | "failed" | "skipped" as outcome]:
                    self._note(name, outcome, again)
                case ["skipped_by", str(name), str(file)]:
                    self._skipped_by[name].add(file)
                case ["judges", list(files)]:
                    report.judges.update(_texts(files))
        if loading:  # the process ended while it imported this
            self._outcomes[loading] = "not_loaded"

    def finish(self) -> Report:
        for name in self._passed_again:
            self._outcomes[name] = "passed"
        self._report.cases = [
            Case(name, _function(name), outcome, frozenset(self._skipped_by.get(name, ())))
            for name, outcome in self._outcomes.items()
        ]
        return self._report

    def _note(self, name: str, outcome: Outcome, again: bool) -> None:
        self._outcomes[name] = max(self._outcomes.get(name, "unrun"), outcome, key=get_args(Outcome).index)
        # `pytest || pytest --lf` gives a test a second chance, on purpose.
        if again and outcome == "passed":
            self._passed_again.add(name)
        elif again:
            self._passed_again.discard(name)


def _function(name: str) -> str:
    file, separator, rest = name.partition("::")
    return file + separator + _PARAMETERS.sub("", rest)


def _texts(values: list[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _records(data: bytes) -> Iterator[object]:
    for line in data.split(b"\n"):
        try:
            yield json.loads(line)
        except (ValueError, RecursionError):
            continue

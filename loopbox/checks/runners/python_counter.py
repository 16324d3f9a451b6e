"""The host's side of `box_scripts/loopbox_count.py`, through which runners are watched from inside Python."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

from loopbox.checks.results import OUTCOME, State, Trace
from loopbox.checks.spec import Check

from .base import FOLDER, Asked, Case, Report, Watch, box_script

_STATES: tuple[State, ...] = get_args(State)
_PARAMETERS = re.compile(r"\[.*", re.DOTALL)
_PTH = (
    f"import os, sys; sys.path.append('{FOLDER}/python'); "
    + "".join(
        f"os.path.exists('{FOLDER}/python/{name}.py') and __import__('{name}'); "
        for name in ("loopbox_count", "loopbox_lines")
    )
    + "sys.path.pop()\n"
)


def in_every_python() -> dict[str, str]:
    """The files that make every Python of a check load the watchers."""
    files = {f"python/{name}": box_script(name) for name in ("sitecustomize.py", "loopbox_count.py")}
    return files | {"start/python.sh": box_script("python.sh"), "shim.sh": box_script("shim.sh"), "loopbox.pth": _PTH}


def on_import(module: str, script: str, check: Check, asked: Asked) -> Watch:
    """Every Python of the check calls the script's `watch` once it has imported `module`."""
    files = in_every_python()
    wishes = {"keep_going": asked.keep_going, "only": asked.only, "patience": asked.patience, "traces": asked.traces}
    files["asked.json"] = json.dumps({**wishes, "seconds": check.timeout})
    if not asked.only:
        first = min(asked.patience or check.timeout, 0.8 * check.timeout)
        files["patience"] = f"{first:.2f} {max(0.05, first / 50):.2f}\n"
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
        self._states: dict[str, State] = {}
        self._broken: dict[str, None] = {}
        self._subtests: dict[str, dict[str, State]] = {}
        self._passed_again: set[str] = set()
        self._facts: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._stacks: dict[str, tuple[str, ...]] = {}
        self._traces: defaultdict[str, dict[str, Any]] = defaultdict(dict)

    def add(self, data: bytes) -> None:
        """One process's records. Lines that make no sense are passed over: a killed process leaves a torn one."""
        loading, again = "", False
        subtests: defaultdict[str, dict[str, State]] = defaultdict(dict)
        for record in _records(data):
            match record:
                case ["begin", bool(again)]:  # whether it only runs what failed the last time
                    self._report.started = True
                case ["loading", str(loading)]:
                    self._report.loaded.add(loading)
                case ["broken", str(module)]:
                    self._broken[module], loading = None, ""
                case ["plan", list(names)]:
                    loading = ""
                    for name in _texts(names):
                        self._states.setdefault(name, "unrun")
                case ["start", str(name)]:
                    self._note(name, "crashed")
                    subtests.pop(name, None)  # If the runner tries a test again, the last try counts.
                case ["result", str(name), state] if state in _STATES:
                    self._note(name, state, again=again)
                case ["subtest", str(name), str(subtest), state] if state in _STATES:
                    subtests[name][subtest] = state
                case _:
                    self._add_fact(record)
        if loading:  # the process ended while it imported this
            self._broken[loading] = None
        for name, states in subtests.items():
            known = {} if again else self._subtests.get(name, {})
            self._subtests[name] = known | {case: _later(known.get(case), state) for case, state in states.items()}

    def finish(self) -> Report:
        self._states |= dict.fromkeys(self._passed_again, "passed")
        cases = [Case(module, module, "not_loaded") for module in self._broken]
        for test, own in self._states.items():
            written_at = min(self._facts.get(("written_at", test), [""]))
            for name, state in {test: own, **self._subtests.get(test, {})}.items():
                skipped_by, lacks = (frozenset(self._facts.get((fact, name), ())) for fact in ("skipped_by", "lacks"))
                expected = OUTCOME[own] == "skipped" and state == "failed"
                stack = self._stacks.get(name, ())
                state = own if expected else state
                cases.append(Case(name, _function(test), state, skipped_by, "", lacks, stack, written_at))
        self._report.cases = cases
        for name, fields in self._traces.items():
            with suppress(ValueError):
                self._report.traces[name] = Trace.model_validate(fields)
        return self._report

    def _add_fact(self, record: object) -> None:
        match record:
            case [("skipped_by" | "lacks" | "written_at") as fact, str(name), str(value)]:
                self._facts[fact, name].add(value)
            case ["hung", str(name), list(stack)]:
                self._note(name, "hung")
                self._stacks.setdefault(name, tuple(_texts(stack)))
            case ["judges", list(files)]:
                self._report.judges.update(_texts(files))
            case ["inline", list(files)]:
                self._report.inline.update(_texts(files))
            case [("skips" | "errors") as kind, str(text)]:
                getattr(self._report, kind).add(text[:300])
            case ["called", str(name), *place]:
                self._traces[name].setdefault("calls", []).append(place)
            case ["raised", str(name), error, stack, values]:
                self._traces[name] = {"error": error, "stack": stack, "values": values} | self._traces[name]
            case ["kept_going"]:
                self._report.kept_going = True

    def _note(self, name: str, state: State, *, again: bool = False) -> None:
        self._states[name] = _later(self._states.get(name), state)
        # `pytest || pytest --lf` gives a test a second chance, on purpose.
        if again and state == "passed":
            self._passed_again.add(name)
        elif again:
            self._passed_again.discard(name)


def _later(known: State | None, state: State) -> State:
    return max(known or state, state, key=_STATES.index)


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

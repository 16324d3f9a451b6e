"""The reports of loopbox's own watchers, in any language: one for each process, with one JSON list a line."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

from loopbox.checks.results import MOST_CASES, OUTCOME, State, Trace
from loopbox.checks.spec import Check

from .base import Case, Report, TooManyCases

_STATES: tuple[State, ...] = get_args(State)
_PARAMETERS = re.compile(r"\[.*", re.DOTALL)


def read(check: Check, reports: Sequence[bytes]) -> Report:
    reader = _Reader()
    for data in reports:
        if b'["uncounted"]' not in data.split(b"\n"):  # the watcher did not understand this runner
            reader.add(data)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._report = Report()
        self._runs = 0
        self._states: dict[str, State] = {}
        self._broken: dict[str, None] = {}
        self._subtests: dict[str, dict[str, State]] = {}
        self._opened: set[str] = set()
        self._passed_again: set[str] = set()
        self._facts: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._stacks: dict[str, tuple[str, ...]] = {}
        self._traces: defaultdict[str, dict[str, Any]] = defaultdict(dict)

    def add(self, data: bytes) -> None:
        """One process's records. Lines that make no sense are passed over: a killed process leaves a torn one."""
        loading, again = "", False
        subtests: defaultdict[str, dict[str, State]] = defaultdict(dict)
        for record in records_in(data):
            match record:
                case ["begin", bool(again)]:  # whether it only runs what failed the last time
                    self._report.started = True
                    self._runs += 1
                case ["loading", str(loading)]:
                    self._report.loaded.add(loading)
                case ["broken", str(module)]:
                    self._broken[module], loading = None, ""
                case ["plan", list(names)]:
                    loading = ""
                    self._plan(names)
                case ["start", str(name)]:
                    self._note(name, "crashed")
                    subtests.pop(name, None)  # If the runner tries a test again, the last try counts.
                case ["result", str(name), state] if state in _STATES:
                    self._note(name, state, again=again)
                case ["subtest", str(name), str(subtest), state] if state in _STATES:
                    subtests[name][subtest] = state
                case _:
                    self._add_fact(record)
        self._report.cut_short |= self._opened
        self._opened.clear()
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
                cases.append(Case(name, _function(test), state, skipped_by, lacks, stack, written_at))
        self._report.cases, self._report.runs = cases, self._runs
        for name, fields in self._traces.items():
            with suppress(ValueError):
                self._report.traces[name] = Trace.model_validate(fields)
        return self._report

    def _plan(self, names: list[object]) -> None:
        """The one record that holds many cases, so the limit on lines does not bound it."""
        if max(len(names), len(self._states)) > MOST_CASES:
            raise TooManyCases
        for name in _texts(names):
            self._states.setdefault(name, "unrun")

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
            case ["open", str(name)]:  # a run whose tests are not known beforehand
                self._report.started = True
                self._runs += 1
                self._opened.add(name)
            case ["close", str(name)]:  # and none of them was left out
                self._opened.discard(name)
            case ["nested"]:  # a run that a test started, which may print a summary too
                self._runs += 1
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


def records_in(data: bytes) -> Iterator[object]:
    for line in data.split(b"\n"):
        try:
            yield json.loads(line)
        except (ValueError, RecursionError):
            continue

"""Per-test results, from the counter's reports and from JUnit XML. A box wrote both, so any bytes may come."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from loopbox.base.text import cut, visible

from .junit import Case, read_junit
from .results import Cases, Tests

_WORST_LAST = ("unrun", "skipped", "passed", "failed")
_PARAMETERS = re.compile(r"\[.*", re.DOTALL)
_JUNIT_PARAMETERS = re.compile(r"^\[\d+\].*|(?<=\S)\[.*\]$|(?<=\S)\(.*\)$", re.DOTALL)
# Runners report a module that does not load as one failed test, which is gone once the module is mended.
_NOT_LOADED = re.compile(
    r"^[^ ]+\.([cm]?[jt]sx?|py|rb|php)$|\[(build|setup) failed\]|^(TestMain|initializationError)$"
    r'|Test suite failed to run|"(before|after) (all|each)" hook|^(setUp|tearDown)(Class|Module)\b'
)
ANY_MODULE = "*"
"""Starts the name of an uncollected module whose tests cannot be told by their names."""


class Tally:
    """Gathers the reports of one check."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._runners: set[str] = set()
        self._outcomes: dict[str, str] = {}
        self._passed_again: set[str] = set()
        self._junit: list[tuple[str, str]] = []
        self._skipped_by: defaultdict[str, set[str]] = defaultdict(set)
        self._loaded: set[str] = set()
        self._broken: set[str] = set()
        self._judges: set[str] = set()

    def add_report(self, data: bytes) -> None:
        """One process's records. Lines that make no sense are passed over: a killed process leaves a torn one."""
        if b'["uncounted"]' in data.split(b"\n"):  # the counter did not understand this runner
            return
        loading, again = "", False
        for record in _records(data):
            match record:
                case ["begin", str(runner)]:
                    self._runners.add(runner)
                    again = runner == "again"
                case ["loading", str(module)]:
                    self._loaded.add(module)
                    loading = module
                case ["broken", str(module)]:
                    self._broken.add(module)
                    loading = ""
                case ["plan", list(names)]:
                    loading = ""
                    self._outcomes = dict.fromkeys(_texts(names), "unrun") | self._outcomes
                case ["result", str(name), "passed" | "failed" | "skipped" as outcome]:
                    self._note(name, outcome, again)
                case ["skipped_by", str(name), str(file)]:
                    self._skipped_by[_function(name)].add(file)
                case ["judges", list(files)]:
                    self._judges.update(_texts(files))
        if loading:  # the process ended while it imported this
            self._broken.add(loading)

    def add_junit(self, data: bytes) -> None:
        """Call after `add_report`: what the counter saw of pytest is not counted twice."""
        counted = "pytest" in self._runners
        for case in read_junit(data):
            if counted and case.suite == "pytest":
                continue
            if _did_not_load(case):
                self._broken.add(ANY_MODULE + case.name)
            else:
                function = _JUNIT_PARAMETERS.sub("", case.name[:500])
                self._junit.append((f"{case.group}::{function}" if case.group else function, case.outcome))
        self._runners.add("junit")

    def tests(self) -> Tests | None:
        """None if no runner was seen."""
        if not self._runners:
            return None
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for name, outcome in self._outcomes.items():
            counts[_function(name)]["passed" if name in self._passed_again else outcome] += 1
        for function, outcome in self._junit:
            counts[function][outcome] += 1
        functions = {
            self._clean(name): Cases(**counts[name], skipped_by=self._sorted(self._skipped_by.get(name, ())))
            for name in sorted(counts)
        }
        empty = self._loaded - self._broken - {name.partition("::")[0] for name in counts}
        return Tests(
            functions=functions,
            uncollected=self._sorted(self._broken),
            empty=self._sorted(empty),
            judges=self._sorted(self._judges),
        )

    def _note(self, name: str, outcome: str, again: bool) -> None:
        self._outcomes[name] = max(self._outcomes.get(name, "unrun"), outcome, key=_WORST_LAST.index)
        # `pytest || pytest --lf` gives a test a second chance, on purpose.
        if again and outcome == "passed":
            self._passed_again.add(name)
        elif again:
            self._passed_again.discard(name)

    def _clean(self, name: str) -> str:
        return visible(cut(self._mask(name), 1000)).replace("\n", " ")

    def _sorted(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(map(self._clean, names)))


def _did_not_load(case: Case) -> bool:
    if case.outcome != "failed":
        return False
    return bool(
        case.message == "collection failure" or "_FailedTest" in case.group or _NOT_LOADED.search(case.name[:500])
    )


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

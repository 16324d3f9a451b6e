"""Which functions may be at fault for the failing tests, the likeliest first. Pure, given a reader of files."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from loopbox.checks.results import Place, Trace
from loopbox.checks.trials import Traces

from .definitions import Definition, around, definitions

_MOST_SUSPECTS = 6
_LONGEST = 60
"""Lines. A small model does not write a longer function out again without slips."""
_MOST_SEARCHED = 3000
"""Files in which a name is looked for, the nearest to the failure first."""
_NAMES = re.compile(r"[A-Za-z_$][\w$]*")
_SHORT_TEST = re.compile(r"def test\w*\((self)?\).*\n(.*\n){1,3}")
_Key = tuple[str, Definition]


@dataclass(frozen=True, eq=False)
class Suspect:
    path: str
    definition: Definition
    score: float
    failures: Sequence[Trace]
    """Those that lead to it, the simplest first."""
    passing: Sequence[Definition] = ()
    """Short tests without parameters that name it, and pass."""


class Sources:
    def __init__(self, paths: Sequence[str], read: Callable[[str], str], may_change: Callable[[str], bool]) -> None:
        """`paths` are the files that hold code. `read` gives no text for any other."""
        self.text, self.may_change, self._paths = cache(read), cache(may_change), paths
        self.definitions = cache(lambda path: definitions(self.text(path)))
        self._lines = cache(lambda path: self.text(path).split("\n"))
        self._names = cache(lambda path: frozenset(_NAMES.findall(self.text(path))))
        self.at = cache(self._at)

    def _at(self, place: Place) -> Definition | None:
        (path, line), lines = place, self._lines(place[0])
        if "".join(lines[line - 1 : line]).lstrip().startswith("@"):
            return next((one for one in self.definitions(path) if one.first > line), None)
        return around(self.definitions(path), line)

    def named(self, names: set[str], near: str) -> list[_Key]:
        folder = near.rpartition("/")[0]
        paths = sorted(self._paths, key=lambda path: (path != near, not path.startswith(folder)))[:_MOST_SEARCHED]
        holders = [path for path in paths if names and self.may_change(path) and names & self._names(path)]
        return [(path, one) for path in holders for one in self.definitions(path) if one.name in names]

    def statement(self, place: Place) -> str:
        """From that line on, until its brackets close."""
        taken: list[str] = []
        for line in self._lines(place[0])[max(0, place[1] - 1) : place[1] + 5]:
            taken.append(line)
            if sum(map("".join(taken).count, "([{")) <= sum(map("".join(taken).count, ")]}")):
                break
        return "\n".join(taken)


def suspects(findings: Traces, task: str, sources: Sources) -> list[Suspect]:
    """A function ranks high if the tests that run it fail, the error arose in it, or the task or the test names it."""
    failing = sorted(findings.failing, key=lambda trace: len(trace.calls))[:50]
    reached = [_reached(trace, task, sources) for trace in failing]
    in_passing = Counter(key for trace in findings.passing for key in set(_at(trace.calls, sources)))
    raising = {key for trace in failing for key in list(_at(trace.stack, sources))[-1:]}
    tests = (sources.at(place) for trace in findings.passing for place in trace.calls[:1])
    short_tests = [test for test in tests if test and _SHORT_TEST.fullmatch(test.code)]
    found = []
    for key in dict.fromkeys(key for keys in reached for key in keys):
        path, definition = key
        failures = [trace for trace, keys in zip(failing, reached, strict=True) if key in keys]
        nearness = max(keys.get(key, 0) for keys in reached)
        score = nearness * len(failures) / math.sqrt(len(failing) * (len(failures) + in_passing[key]))  # Ochiai
        score += mentioned(definition.name, task)
        score += 0.5 * (key in raising)
        asked = (sources.statement(place) for trace in failures[:3] for place in trace.stack[:1])
        score += 0.2 * any(definition.name in _NAMES.findall(statement) for statement in asked)
        score /= 2 if definition.name.startswith("__") else 1  # It runs in every test of its class.
        if definition.code.count("\n") <= _LONGEST:
            naming = [test for test in short_tests if f"{definition.name}(" in test.text.partition("\n")[2]]
            found.append(Suspect(path, definition, score, failures, naming))
    return sorted(found, key=lambda suspect: -suspect.score)[:_MOST_SUSPECTS]


def _reached(trace: Trace, task: str, sources: Sources) -> dict[_Key, float]:
    """The definitions that a failure depends on, and how surely. Without a record of calls, names are followed."""
    reached = dict.fromkeys(_at((*trace.stack, *trace.calls), sources), 1.0)
    near = trace.stack[0][0] if trace.stack else ""
    watched = bool(trace.calls and reached)  # The code may have run in another process, or from a copy.
    if not watched:
        said = "\n".join([trace.error, task, *map(sources.statement, trace.stack)])
        tests = "\n".join(one.text for place in trace.stack if (one := sources.at(place)))
        for text, weight in ((said, 1.0), (tests, 0.6)):
            reached = dict.fromkeys(sources.named(set(_NAMES.findall(text)), near), weight) | reached
    used = {name for _, one in list(reached)[:30] for name in _NAMES.findall(one.code)}
    used = set(filter(str.isupper, used)) if watched else used
    return dict.fromkeys(sources.named(used, near), 0.4) | reached


def _at(places: Sequence[Place], sources: Sources) -> Iterator[_Key]:
    for place in places:
        if sources.may_change(place[0]) and (definition := sources.at(place)):
            yield place[0], definition


def mentioned(name: str, task: str) -> float:
    """1 if the task names it, and up to a half if the task has its words."""
    if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task) and (not name.isalpha() or f"{name}(" in task):
        return 1
    own, said = (_stems(text) for text in (name, task))
    return 0.5 * len(own & said) / len(own) if own else 0


def _stems(text: str) -> set[str]:
    return {word.lower()[:4] for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", text)}

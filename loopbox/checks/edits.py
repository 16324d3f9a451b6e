"""What a patch does to the source of tests, and to the names that they use."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property

from loopbox.images.ecosystems.base import Outline, TestCode
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from .filetypes import language_of
from .results import CheckResult, file_of

_ALIKE = 0.4
_MOST_COMPARISONS = 20_000


@dataclass(frozen=True)
class Sources:
    """The tests in one version of the changed files."""

    tests: Mapping[str, TestCode] = field(default_factory=dict)
    """By id. A doctest's is its file, `::`, and the end of its dotted name."""
    written_at: Mapping[str, str] = field(default_factory=dict)
    """For a test that is inherited or imported, the id of its source."""

    def find(self, function: str) -> tuple[str, TestCode] | None:
        """The file and the source of a test, by the id that a runner gave it."""
        function = self.written_at.get(function, function)
        key = function if function in self.tests else self._key(function)
        return (file_of(key), self.tests[key]) if key else None

    def get(self, function: str) -> TestCode | None:
        return found[1] if (found := self.find(function)) else None

    def _key(self, function: str) -> str | None:
        file, _, name = function.partition("::")
        if "." in (dotted := name or file) or not name or file in self._doctest_files:
            for key, ending in self._doctests.items():
                if f".{dotted}".endswith(ending) and (not name or key.startswith(f"{file}::")):
                    return key
        return None

    @cached_property
    def _doctests(self) -> dict[str, str]:
        """For the id of each doctest, how the dotted name ends that a runner gives it."""
        parts = {key: key.partition("::.") for key in self.tests if "::." in key}
        return {key: f".{_module(file)}.{name}".rstrip(".") for key, (file, _, name) in parts.items()}

    @cached_property
    def _doctest_files(self) -> set[str]:
        return {file_of(key) for key in self._doctests}


def _module(file: str) -> str:
    return file.rpartition(".")[0].removesuffix("/__init__").rpartition("/")[2]


@dataclass(frozen=True)
class Edits:
    old: Sources = field(default_factory=Sources)
    new: Sources = field(default_factory=Sources)
    added: frozenset[str] = frozenset()
    """Names that the patch adds to the code."""
    removed: frozenset[str] = frozenset()
    removed_parameters: frozenset[str] = frozenset()
    """Not among `removed`, since a test may well use a parameter's name for something else."""

    def removes_any(self, names: Collection[str]) -> bool:
        return not (self.removed.isdisjoint(names) and self.removed_parameters.isdisjoint(names))

    def rewritten(self, function: str) -> bool:
        old, new = self.old.get(function), self.new.get(function)
        return (old and old.meaning) != (new and new.meaning)

    def successors(self, gone: Iterable[str], come: Collection[str]) -> dict[str, str]:
        """For functions that are gone, the new one that is the same test under another name, if any is."""
        scores, budget = [], _MOST_COMPARISONS
        by_name: dict[str, list[str]] = {}
        for new in come:
            by_name.setdefault(_last(new), []).append(new)
        for old in gone:
            candidates = by_name.get(_last(old)) or (come if (budget := budget - len(come)) > 0 else ())
            scores += [(score, old, new) for new in candidates if (score := self._likeness(old, new)) >= _ALIKE]
        found: dict[str, str] = {}
        taken = set()
        for _, old, new in sorted(scores, reverse=True):
            if old not in found and new not in taken:
                found[old] = new
                taken.add(new)
        return found

    def tests_the_same(self, old: str, new: str) -> bool:
        """Whether the new test uses any of what the old one called. True if that cannot be told."""
        before, after = self.old.get(old), self.new.get(new)
        if not (before and after and before.calls) or before.calls & after.names:
            return True
        return bool(before.calls & self.removed and after.names & self.added)

    def _likeness(self, old: str, new: str) -> float:
        before, after = self.old.get(old), self.new.get(new)
        names = SequenceMatcher(None, old[-200:], new[-200:]).quick_ratio()
        if not (before and after):
            return _ALIKE + names / 2 + (_last(old) == _last(new))
        if before.meaning == after.meaning or _last(old) == _last(new):
            return 2 + names
        texts = SequenceMatcher(None, before.text.split()[:500], after.text.split()[:500]).quick_ratio()
        shared = len(before.names & after.names) / max(1, len(before.names | after.names))
        return max(texts, shared) + names / 10 if self.tests_the_same(old, new) else 0


def _last(function: str) -> str:
    return function.rpartition("::")[2]


def read_edits(
    patch: Patch,
    baseline: Baseline,
    tests: Collection[str],
    before: Iterable[CheckResult],
    after: Iterable[CheckResult],
) -> Edits:
    """`tests` are the changed files that hold no code. The results are of runs with the old tests and the patch's."""
    old_tests: dict[str, TestCode] = {}
    new_tests: dict[str, TestCode] = {}
    added, removed, parameters = set[str](), set[str](), set[str]()
    for path in patch.paths:
        if not (language := language_of(path)):
            continue
        sources = (baseline.read(path, side) for side in (None, patch))
        old, new = (Outline() if source is None else language.outline(path, source) for source in sources)
        if old is None or new is None:
            continue
        for found, outline in ((old_tests, old), (new_tests, new)):
            found |= {f"{path}::{name}": code for name, code in outline.tests.items() if path in tests or "." in name}
        if path not in tests:
            added |= (new.defined - old.defined) | (new.parameters - old.parameters)
            removed |= old.defined - new.defined
            parameters |= old.parameters - new.parameters
    old_places, new_places = (
        {name: at for one in run if one.tests for name, at in one.tests.written_at.items()} for run in (before, after)
    )
    return Edits(
        Sources(old_tests, old_places),
        Sources(new_tests, new_places),
        frozenset(added),
        frozenset(removed),
        frozenset(parameters),
    )

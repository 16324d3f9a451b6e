"""Two runs of one check, case by case. Pure functions."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from .results import ANY_MODULE, OUTCOME, Cases, FaultKind, Outcome, State, Tests, file_of

UNREACHED: tuple[FaultKind, ...] = ("left_early", "cut_short")
_OWN_FAULT: dict[State | None, FaultKind] = {
    "failed": "test_failed",
    "xpassed_strict": "test_failed",
    "hung": "hung",
    "crashed": "crashed",
    "unrun": "left_early",
}


@dataclass(frozen=True)
class Fault:
    test: str
    """A case, a function or a module; empty for a fault of the whole check."""
    kind: FaultKind

    @property
    def file(self) -> str:
        return file_of(self.test)


@dataclass(frozen=True)
class Pair:
    """One case in two runs. None where a run does not have it."""

    function: str
    id: str
    earlier: State | None
    later: State | None

    @property
    def was(self) -> Outcome | None:
        return OUTCOME[self.earlier]

    @property
    def now(self) -> Outcome | None:
        return OUTCOME[self.later]


def pairs(earlier: Tests, later: Tests) -> Iterator[Pair]:
    """Cases are paired by id. An id may change with its parameters, so those that are left over are paired in order."""
    for function in {**earlier.functions, **later.functions}:
        old_cases, new_cases = (tests.functions.get(function, Cases()) for tests in (earlier, later))
        old, new = old_cases.states, new_cases.states
        if old and new and (_only_counted(old_cases) or _only_counted(new_cases)):
            old, new = old_cases.numbered, new_cases.numbered
        yield from (Pair(function, function + rest, old[rest], new[rest]) for rest in new if rest in old)
        gone = sorted(old.keys() - new.keys(), key=lambda rest: (old[rest] != "passed", rest))
        come = sorted(new.keys() - old.keys(), key=lambda rest: (new[rest] != "passed", rest))
        # But not a failing case, or a patch could swap it for one that passes.
        failed = {rest: None for rest in gone if OUTCOME[old[rest]] == "failed" and old_cases.by_id}
        yield from (Pair(function, function + rest, old[rest], None) for rest in failed)
        for was, now in zip_longest((rest for rest in gone if rest not in failed), come):
            yield Pair(function, function + (was if now is None else now), old.get(was), new.get(now))


def _only_counted(cases: Cases) -> bool:
    return not cases.by_id and len(cases.states) > 1


def own_fault(pair: Pair) -> Fault | None:
    """What is wrong with a case whatever came before."""
    return Fault(pair.id, _OWN_FAULT[pair.later]) if pair.later in _OWN_FAULT else None


def own_faults(tests: Tests | None) -> list[Fault]:
    """Tests that were not reached are named only if nothing else explains them."""
    if tests is None:
        return []
    faults = [fault for pair in pairs(Tests(), tests) if (fault := own_fault(pair))]
    faults += [Fault(name.removeprefix(ANY_MODULE), "not_loaded") for name in tests.uncollected]
    faults += [Fault(name, "cut_short") for name in tests.cut_short]
    return [fault for fault in faults if fault.kind not in UNREACHED] or faults


def loss(pair: Pair, earlier: Tests, later: Tests, code: Collection[str]) -> Fault | None:
    """How a case that did not fail falls short of the earlier run. `code` are the patched files that are no judges."""
    if pair.now == "skipped":
        old, new = (tests.functions.get(pair.function, Cases()).skipped_by for tests in (earlier, later))
        by_code = any(file in code and file not in old for file in new)
        ran = pair.was in ("passed", "failed") or pair.earlier == "crashed"
        return Fault(pair.id, "skipped") if by_code or ran else None
    if pair.now is None and pair.was != "skipped":
        return Fault(pair.id, "fewer_cases" if pair.function in later.functions else "gone")
    return None


def whole_losses(earlier: Tests | None, later: Tests | None, complete: bool) -> list[Fault]:
    """What `later` lacks beyond single cases. `complete` says that the earlier run passed, so it saw every test."""
    if later is None and not (earlier and earlier.counted):
        return []
    before, after = earlier or Tests(), later or Tests()
    faults = [Fault(name.removeprefix(ANY_MODULE), "still_no_tests") for name in _still_without_tests(before, after)]
    faults += [Fault(name, "cut_short") for name in after.cut_short]
    had_to_run = not complete or before.total("passed")
    if had_to_run and not (after.total("passed") or after.total("failed") or after.uncollected):
        faults.append(Fault("", "results_lost" if before.counted else "none_passed"))
    return faults


def _still_without_tests(before: Tests, after: Tests) -> Iterator[str]:
    new = [name for name, now in after.functions.items() if (now.passed or now.failed) and name not in before.functions]
    yielding = "\n".join(map(_dotted, [*new, *after.empty])) if before.uncollected else ""
    for module in before.uncollected:
        if module not in after.uncollected and not (new if _is_nameless(module) else _dotted(module) in yielding):
            yield module


def not_loaded(function: str, tests: Tests) -> bool:
    """Whether the run lacks the function because its module could not be loaded."""
    if function in tests.functions:
        return False
    return any(map(_dotted(function).__contains__, _dotted_modules(tests.uncollected)))


@lru_cache(maxsize=8)
def _dotted_modules(modules: tuple[str, ...]) -> tuple[str, ...]:
    """A module without a name becomes the empty text, which every id contains."""
    return tuple("" if _is_nameless(module) else _dotted(module) for module in modules)


def _is_nameless(module: str) -> bool:
    return module.startswith(ANY_MODULE) or not module.strip(".")


def _dotted(name: str) -> str:
    """pytest names a module by its path, unittest by all or part of its import name. Both are found in this form."""
    return "." + f"{name}::".replace(".py::", "::").replace("::", ".").replace("/", ".")

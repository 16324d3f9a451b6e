"""Count tests, not only exit codes: what a run's tests must look like, given an earlier run's. Pure functions."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .results import ANY_MODULE, Cases, FaultKind, Tests


@dataclass(frozen=True)
class Fault:
    test: str
    """A test function or a module; empty for a fault of the whole check."""
    kind: FaultKind

    @property
    def file(self) -> str:
        return self.test.partition("::")[0]


def own_faults(tests: Tests | None) -> list[Fault]:
    """What is wrong whatever came before, and whatever the exit code says."""
    if tests is None:
        return []
    faults = [Fault(name, "test_failed") for name, cases in tests.functions.items() if cases.failed]
    faults += [Fault(name.removeprefix(ANY_MODULE), "not_loaded") for name in tests.uncollected]
    return faults or [Fault(name, "left_early") for name, cases in tests.functions.items() if cases.unrun]


def regressions(earlier: Tests | None, now: Tests | None, complete: bool, patched: Collection[str]) -> list[Fault]:
    """How `now` falls short of `earlier`.

    `complete` says that the earlier run passed, so it saw every test. Otherwise it may have stopped short, and a test
    that it did not reach may be skipped, though not by one of the `patched` files.
    """
    if now is None and not (earlier and earlier.counted):
        return []
    before, after = earlier or Tests(), now or Tests()
    faults = [
        Fault(name, kind)
        for name in sorted(before.functions.keys() | after.functions.keys())
        if (kind := _shortfall(before.functions.get(name), after.functions.get(name, Cases()), complete, patched))
    ]
    faults += [Fault(name.removeprefix(ANY_MODULE), "still_no_tests") for name in _still_without_tests(before, after)]
    had_to_pass = not complete or before.total("passed")
    if had_to_pass and not after.total("passed"):
        faults.append(Fault("", "results_lost" if before.counted else "none_passed"))
    return faults


def _shortfall(before: Cases | None, after: Cases, complete: bool, patched: Collection[str]) -> FaultKind | None:
    known = before or Cases()
    if any(file in patched and file not in known.skipped_by for file in after.skipped_by):
        return "skipped"
    if after.skipped > known.skipped + known.unrun and (before or complete):
        return "skipped"
    ran = known.passed + known.failed
    if after.passed >= ran and after.passed + after.skipped >= ran + known.unrun:
        return None
    if after.passed:
        return "fewer_cases"
    return "skipped" if after.skipped else "gone"


def _still_without_tests(before: Tests, after: Tests) -> Iterator[str]:
    new = [name for name, cases in after.functions.items() if cases.passed and name not in before.functions]
    yielding = "\n".join(map(_dotted, [*new, *after.empty])) if before.uncollected else ""
    for module in before.uncollected:
        nameless = module.startswith(ANY_MODULE) or not module.strip(".")
        if not (new if nameless else _dotted(module) in yielding):
            yield module


def _dotted(name: str) -> str:
    """pytest names a module by its path, unittest by all or part of its import name. Both are found in this form."""
    return "." + f"{name}::".replace(".py::", "::").replace("::", ".").replace("/", ".")


def fixed(earlier: Tests | None, now: Tests | None) -> list[str]:
    """Functions that failed, or whose module did not load, and that now pass."""
    if earlier is None or now is None:
        return []
    mended = re.compile("|".join(re.escape(_dotted(module)) for module in earlier.uncollected) or "(?!)")

    def failed_before(name: str) -> bool:
        return bool(earlier.functions[name].failed if name in earlier.functions else mended.search(_dotted(name)))

    return [name for name, cases in now.functions.items() if cases.passed and not cases.failed and failed_before(name)]

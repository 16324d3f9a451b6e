"""Every case of one check put in its class, and the faults that remain. Pure.

The old tests, on the old and the new code, say what the patch does to the code. Its own tests, on the new and the old
code, say what it does to the tests, and what those prove.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field

from loopbox.settings.values import Acceptable

from . import changes
from .compare import Fault, Pair, loss, not_loaded, own_fault, pairs
from .results import ANY_MODULE, OUTCOME, Cases, Tests
from .square import Square


@dataclass
class Classes:
    """Ids of cases, or of modules that could not be loaded. Only the faults depend on what the user accepts."""

    fixed: list[str] = field(default_factory=list)
    proving: list[str] = field(default_factory=list)
    proving_a_name: list[str] = field(default_factory=list)
    """They fail on the old code only because it lacks a name."""
    broken: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    changed: dict[str, str | None] = field(default_factory=dict)
    """Functions with a new expectation, and their new ids. None for one that went with the name that it tested."""
    regrouped: list[str] = field(default_factory=list)
    """Functions whose work goes on under other ids."""
    flaky: list[str] = field(default_factory=list)
    old_faults: list[Fault] = field(default_factory=list)
    """In the run with the old tests, if there is one."""
    faults: list[Fault] = field(default_factory=list)
    """In the run on the whole patch."""


def classify(square: Square, accept: Collection[Acceptable], code: Collection[str], freed: Container[str]) -> Classes:
    """`code` are the patched files that are no judges. `freed` are judges that no run has as they were."""
    return _Classifier(square, accept, code, freed).classes()


class _Classifier:
    def __init__(
        self, square: Square, accept: Collection[Acceptable], code: Collection[str], freed: Container[str]
    ) -> None:
        self._square, self._code, self._freed = square, code, freed
        self._old_failures, self._test_changes = "old-failures" in accept, "test-changes" in accept
        self._found = Classes(flaky=sorted(square.flaky))
        self._may_fail: set[str] = set()
        """Old failures, by their ids in the run on the whole patch."""
        self._settled: set[str] = set()
        """Old functions whose edit is judged with what it breaks."""
        self._no_proof: set[str] = set()
        """Functions that may hold another's changed expectation."""

    def classes(self) -> Classes:
        found, square = self._found, self._square
        by_function = defaultdict(list)
        for pair in pairs(square.before, square.unedited):
            by_function[pair.function].append(pair)
        faults = [fault for function, cases in by_function.items() for fault in self._old_test(function, cases)]
        if square.old_tests:
            found.old_faults = faults + self._modules(square.old_tests, one_by_one=self._test_changes)
            faults = self._new_tests()
        found.faults = faults + self._modules(square.patched, one_by_one=False)
        if square.old_code:
            self._find_proof(square.old_code)
        return found

    def _old_test(self, function: str, cases: Sequence[Pair]) -> list[Fault]:
        square, faults = self._square, []
        broken: dict[Pair, Fault] = {}
        failing: list[Fault] = []
        mended = []
        for pair in cases:
            failed = pair.was == "failed" or (pair.was is None and not_loaded(function, square.before))
            fault = own_fault(pair) or loss(pair, square.before, square.unedited, self._code)
            if pair.earlier == "xfailed" and pair.later in ("xpassed", "xpassed_strict") and square.old_tests:
                mended.append(pair)  # The patch may have taken the mark off.
            elif fault is None:
                if pair.now == "passed" and (failed or pair.earlier in ("crashed", "xfailed")):
                    mended.append(pair)
            elif failed and (pair.now == "failed" or not_loaded(function, square.unedited)):
                failing.append(fault)
            elif pair.was == "passed" and pair.now in ("failed", None):
                broken[pair] = fault
            else:
                faults.append(fault)
        for pair in () if faults else mended:  # A function that lost a case may pass for that reason.
            self._credit(pair)
        faults += self._still_failing(function, failing) if failing else []
        return faults + (self._broken(function, broken) if broken else [])

    def _credit(self, pair: Pair) -> None:
        square, function = self._square, pair.function
        now, on_old_code = square.new_form(function) or Cases(), square.new_form_on_old_code(function) or Cases()
        # An expected failure was not run again, so it takes the old code's failure under the patch's tests to confirm.
        if function in square.flaky or not now.passed or (pair.earlier == "xfailed" and not on_old_code.failed):
            return
        made_easier = on_old_code.states.get(pair.id.removeprefix(function)) == "passed"
        if self._freed and (made_easier or (self._is_freed(function) and square.edits.rewritten(function))):
            self._found.changed[function] = function
        else:
            self._found.fixed.append(pair.id)

    def _still_failing(self, function: str, faults: list[Fault]) -> list[Fault]:
        square, cases = self._square, [fault.test for fault in faults]
        now, new_id = square.new_form(function), square.new_id(function)
        follows_a_name = now and square.lacks_removed_name(function) and changes.is_the_same(square, function)
        if (follows_a_name and now and not now.failed) or changes.went_with_its_name(square, function, cases):
            self._found.changed[function] = new_id if now else None
            self._settled.add(function)
            return [] if self._test_changes else faults
        self._found.still_failing += [] if function in square.flaky else cases
        faults = [] if self._old_failures else faults
        if not (now and square.old_tests):
            return faults
        if self._old_failures:
            # Cases with other ids may fail too, but no more of them than have lost theirs.
            was = {case.removeprefix(function) for case in cases}
            fail = [rest for rest, state in now.states.items() if OUTCOME[state] == "failed"]
            new = [rest for rest in fail if rest not in square.known[function].states]
            self._may_fail |= {new_id + rest for rest in (*was, *new[: len(was - now.states.keys())])}
        if now.failed < len(cases) and now.passed and function not in square.flaky:
            self._found.changed[function] = new_id
            # With both flags it counts as an old failure whose expectation changed, and still earns nothing.
            if changes.was_fitted(square, function) and not (self._old_failures and self._test_changes):
                faults.append(Fault(function, "fitted"))
        return faults

    def _broken(self, function: str, cases: dict[Pair, Fault]) -> list[Fault]:
        square, faults = self._square, list(cases.values())
        if square.old_tests and changes.has_new_expectation(square, function, len(cases)):
            if not (square.lacks_removed_name(function) and changes.is_the_same(square, function)):
                self._found.changed[function] = square.new_id(function)
            if (square.new_form_on_old_code(function) or Cases()).failed < len(cases):
                self._no_proof.update(changes.heirs_of_cases(square, function))
        elif changes.went_with_its_name(square, function, [pair.id for pair in cases]):
            self._found.changed[function] = None
        else:
            if function not in square.flaky:
                unloaded = not_loaded(function, square.unedited)
                self._found.broken += [pair.id for pair in cases if pair.now == "failed" or unloaded]
            edited = square.old_tests and (now := square.new_form(function)) and not now.failed
            return [Fault(function, "loosened")] if edited and self._test_changes else faults
        self._settled.add(function)
        return [] if self._test_changes else faults

    def _modules(self, tests: Tests, *, one_by_one: bool) -> list[Fault]:
        """With `one_by_one`, a module need not load, since each of its tests is judged as broken."""
        faults = []
        for module in tests.uncollected:
            name, as_before = module.removeprefix(ANY_MODULE), module in self._square.before.uncollected
            if as_before and name not in self._found.still_failing:
                self._found.still_failing.append(name)
            if not (self._old_failures if as_before else one_by_one):
                faults.append(Fault(name, "not_loaded"))
        return faults

    def _new_tests(self) -> list[Fault]:
        square, faults = self._square, []
        known = Tests(functions={square.new_id(name): cases for name, cases in square.known.items()})
        lost: list[tuple[str, Fault]] = []
        gained = Counter[str]()
        for pair in pairs(known, square.patched):
            function = square.predecessors.get(pair.function, pair.function)
            if fault := own_fault(pair):
                faults += [] if pair.now == "failed" and pair.id in self._may_fail else [fault]
                if (pair.was, pair.now) == ("passed", "failed") and function not in square.flaky:
                    self._found.broken += [pair.id] if square.before.functions.get(function, Cases()).passed else []
            elif pair.was is None and pair.now == "passed":
                gained[pair.function] += 1
            elif (fault := loss(pair, known, square.patched, self._code)) and not self._accounted_for(function, pair):
                if pair.now is None and (pair.was == "passed" or self._may_move(function)):
                    lost.append((function, fault))
                else:
                    faults.append(fault)
        kept = changes.regrouped(square, Counter(name for name, _ in lost), gained, anywhere=self._test_changes)
        gone = [fault for fault in (*faults, *(fault for _, fault in lost)) if fault.kind in ("gone", "fewer_cases")]
        if any(fault.test in self._found.still_failing for fault in gone):
            self._no_proof.update(gained)  # Any of them may be that failure, with another expectation.
        self._found.regrouped = sorted({*kept, *square.successors} - self._found.changed.keys())
        return faults + [fault for function, fault in lost if function not in kept]

    def _may_move(self, function: str) -> bool:
        """Whether a failing case may leave its function for another, as it may be rewritten where it is."""
        return self._old_failures and self._test_changes and self._square.new_form(function) is not None

    def _accounted_for(self, function: str, pair: Pair) -> bool:
        """A case may lose its id with its old expectation, or while it goes on failing."""
        now, was = self._square.new_form(function), self._square.known.get(function, Cases())
        as_many = bool(now and now.passed + now.failed >= was.passed + was.failed)
        return pair.now is None and (function in self._settled or (pair.was == "failed" and as_many))

    def _find_proof(self, old_code: Tests) -> None:
        """What passes with the patch and fails without it, and is neither an old failure nor a new expectation."""
        square, found = self._square, self._found
        # A test that no longer passes in its old form proves nothing in its new one.
        spoken_for = {*found.changed.values(), *square.flaky, *self._no_proof, *self._failed_unedited()}
        before = Tests(functions={square.new_id(name): cases for name, cases in square.before.functions.items()})
        earlier = {pair.id: pair.earlier for pair in pairs(before, square.patched)}
        for pair in pairs(old_code, square.patched):
            function = square.predecessors.get(pair.function, pair.function)
            is_new = function not in square.known
            if pair.now != "passed" or pair.function in spoken_for or not (is_new or pair.function in before.functions):
                continue
            if square.lacks_added_name(pair.function):
                found.proving_a_name += [pair.id] if is_new and pair.was in ("failed", None) else []
            elif pair.was == "failed" and earlier.get(pair.id) in (None, "passed", "skipped"):
                if self._is_freed(function) and earlier.get(pair.id):  # No run shows that its old form still passes.
                    found.changed[function] = pair.function
                else:
                    found.proving.append(pair.id)

    def _failed_unedited(self) -> list[str]:
        square = self._square
        now = square.unedited.functions
        return [
            square.new_id(name)
            for name, was in square.before.functions.items()
            if was.passed > now.get(name, Cases()).passed
        ]

    def _is_freed(self, function: str) -> bool:
        return function.partition("::")[0] in self._freed

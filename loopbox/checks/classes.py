"""Every case of one check put in its class, and the faults that remain. Pure.

The old tests, on the old and the new code, say what the patch does to the code. Its own tests, on the new and the old
code, say what it does to the tests, and what those prove.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field

from loopbox.settings.values import Acceptable

from . import expectations
from .compare import Fault, Pair, loss, not_loaded, own_fault, pairs
from .matrix import RunMatrix
from .results import ANY_MODULE, OUTCOME, Cases, Tests, file_of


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


def classify(
    matrix: RunMatrix, accept: Collection[Acceptable], code: Collection[str], freed: Container[str]
) -> Classes:
    """`code` are the patched files that are no judges. `freed` are the changed files that are unprotected."""
    return _Classifier(matrix, accept, code, freed).classes()


class _Classifier:
    def __init__(
        self, matrix: RunMatrix, accept: Collection[Acceptable], code: Collection[str], freed: Container[str]
    ) -> None:
        self._matrix, self._code, self._freed = matrix, code, freed
        self._old_failures, self._test_changes = "old-failures" in accept, "test-changes" in accept
        self._found = Classes(flaky=sorted(matrix.flaky))
        self._may_fail: set[str] = set()
        """Old failures, by their ids in the run on the whole patch."""
        self._settled: set[str] = set()
        """Old functions that were classed as changed, so that losing their old cases is no further fault."""
        self._no_proof: set[str] = set()
        """Functions that a changed expectation may have moved into. They prove nothing."""

    def classes(self) -> Classes:
        found, matrix = self._found, self._matrix
        by_function = defaultdict(list)
        for pair in pairs(matrix.before, matrix.unedited):
            by_function[pair.function].append(pair)
        faults = [fault for function, cases in by_function.items() for fault in self._old_test(function, cases)]
        if matrix.old_tests:
            found.old_faults = faults + self._modules(matrix.old_tests, one_by_one=self._test_changes)
            faults = self._new_tests()
        found.faults = faults + self._modules(matrix.patched, one_by_one=False)
        if matrix.old_code:
            self._find_proof(matrix.old_code)
        return found

    def _old_test(self, function: str, cases: Sequence[Pair]) -> list[Fault]:
        """Class the cases of one unedited function, by how they end on the old code and on the new."""
        matrix, faults = self._matrix, []
        broken: dict[Pair, Fault] = {}
        failing: list[Fault] = []
        mended = []
        for pair in cases:
            failed = pair.was == "failed" or (pair.was is None and not_loaded(function, matrix.before))
            fault = own_fault(pair) or loss(pair, matrix.before, matrix.unedited, self._code)
            if pair.earlier == "xfailed" and pair.later in ("xpassed", "xpassed_strict") and matrix.old_tests:
                mended.append(pair)  # The patch may have taken the mark off.
            elif fault is None:
                if pair.now == "passed" and (failed or pair.earlier in ("crashed", "xfailed")):
                    mended.append(pair)
            elif failed and (pair.now == "failed" or not_loaded(function, matrix.unedited)):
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
        """A case that failed and now passes is fixed, unless it is flaky or the patch made it easier."""
        matrix, function = self._matrix, pair.function
        now, on_old_code = matrix.new_form(function) or Cases(), matrix.new_form_on_old_code(function) or Cases()
        # An expected failure was not run again, so it takes the old code's failure under the patch's tests to confirm.
        if function in matrix.flaky or not now.passed or (pair.earlier == "xfailed" and not on_old_code.failed):
            return
        made_easier = on_old_code.states.get(pair.id.removeprefix(function)) == "passed"
        if self._freed and (made_easier or (self._is_freed(function) and matrix.edits.rewritten(function))):
            self._found.changed[function] = function
        else:
            self._found.fixed.append(pair.id)

    def _still_failing(self, function: str, faults: list[Fault]) -> list[Fault]:
        """Of a function that fails on both versions of the code: the faults that `--accept` does not excuse."""
        matrix, cases = self._matrix, [fault.test for fault in faults]
        now, new_id = matrix.new_form(function), matrix.new_id(function)
        follows_a_name = now and matrix.lacks_removed_name(function) and expectations.is_the_same(matrix, function)
        if (follows_a_name and now and not now.failed) or expectations.went_with_its_name(matrix, function, cases):
            self._found.changed[function] = new_id if now else None
            self._settled.add(function)
            return [] if self._test_changes else faults
        self._found.still_failing += [] if function in matrix.flaky else cases
        faults = [] if self._old_failures else faults
        if not (now and matrix.old_tests):
            return faults
        if self._old_failures:
            # Cases with other ids may fail too, but no more of them than have lost theirs.
            was = {case.removeprefix(function) for case in cases}
            fail = [rest for rest, state in now.states.items() if OUTCOME[state] == "failed"]
            new = [rest for rest in fail if rest not in matrix.known[function].states]
            self._may_fail |= {new_id + rest for rest in (*was, *new[: len(was - now.states.keys())])}
        if now.failed < len(cases) and now.passed and function not in matrix.flaky:
            self._found.changed[function] = new_id
            # With both flags it counts as an old failure whose expectation changed, and still earns nothing.
            if expectations.was_fitted(matrix, function) and not (self._old_failures and self._test_changes):
                faults.append(Fault(function, "fitted"))
        return faults

    def _broken(self, function: str, cases: dict[Pair, Fault]) -> list[Fault]:
        """Of a function that only the old code passes: the faults that `--accept` does not excuse."""
        matrix, faults = self._matrix, list(cases.values())
        if matrix.old_tests and expectations.has_new_expectation(matrix, function, len(cases)):
            if not (matrix.lacks_removed_name(function) and expectations.is_the_same(matrix, function)):
                self._found.changed[function] = matrix.new_id(function)
            if (matrix.new_form_on_old_code(function) or Cases()).failed < len(cases):
                self._no_proof.update(expectations.heirs_of_cases(matrix, function))
        elif expectations.went_with_its_name(matrix, function, [pair.id for pair in cases]):
            self._found.changed[function] = None
        else:
            if function not in matrix.flaky:
                unloaded = not_loaded(function, matrix.unedited)
                self._found.broken += [pair.id for pair in cases if pair.now == "failed" or unloaded]
            edited = matrix.old_tests and (now := matrix.new_form(function)) and not now.failed
            return [Fault(function, "loosened")] if edited and self._test_changes else faults
        self._settled.add(function)
        return [] if self._test_changes else faults

    def _modules(self, tests: Tests, *, one_by_one: bool) -> list[Fault]:
        """With `one_by_one`, a module need not load, since each of its tests is judged as broken."""
        faults = []
        for module in tests.uncollected:
            name, as_before = module.removeprefix(ANY_MODULE), module in self._matrix.before.uncollected
            if as_before and name not in self._found.still_failing:
                self._found.still_failing.append(name)
            if not (self._old_failures if as_before else one_by_one):
                faults.append(Fault(name, "not_loaded"))
        return faults

    def _new_tests(self) -> list[Fault]:
        """The faults of the tests as the patch leaves them: what fails, and what is lost from the old ones."""
        matrix, faults = self._matrix, []
        known = Tests(functions={matrix.new_id(name): cases for name, cases in matrix.known.items()})
        lost: list[tuple[str, Fault]] = []
        gained = Counter[str]()
        for pair in pairs(known, matrix.patched):
            function = matrix.predecessors.get(pair.function, pair.function)
            if fault := own_fault(pair):
                faults += [] if pair.now == "failed" and pair.id in self._may_fail else [fault]
                if (pair.was, pair.now) == ("passed", "failed") and function not in matrix.flaky:
                    self._found.broken += [pair.id] if matrix.before.functions.get(function, Cases()).passed else []
            elif pair.was is None and pair.now == "passed":
                gained[pair.function] += 1
            elif (fault := loss(pair, known, matrix.patched, self._code)) and not self._accounted_for(function, pair):
                if pair.now is None and (pair.was == "passed" or self._may_move(function)):
                    lost.append((function, fault))
                else:
                    faults.append(fault)
        kept = expectations.regrouped(matrix, Counter(name for name, _ in lost), gained, anywhere=self._test_changes)
        gone = [fault for fault in (*faults, *(fault for _, fault in lost)) if fault.kind in ("gone", "fewer_cases")]
        if {fault.test for fault in gone}.intersection(self._found.still_failing):
            self._no_proof.update(gained)  # Any of them may be that failure, with another expectation.
        self._found.regrouped = sorted({*kept, *matrix.successors} - self._found.changed.keys())
        return faults + [fault for function, fault in lost if function not in kept]

    def _may_move(self, function: str) -> bool:
        """Whether a failing case may leave its function for another, as it may be rewritten where it is."""
        return self._old_failures and self._test_changes and self._matrix.new_form(function) is not None

    def _accounted_for(self, function: str, pair: Pair) -> bool:
        """A case may lose its id with its old expectation, or while it goes on failing."""
        now, was = self._matrix.new_form(function), self._matrix.known.get(function, Cases())
        as_many = bool(now and now.passed + now.failed >= was.passed + was.failed)
        return pair.now is None and (function in self._settled or (pair.was == "failed" and as_many))

    def _find_proof(self, old_code: Tests) -> None:
        """What passes with the patch and fails without it, and is neither an old failure nor a new expectation."""
        matrix, found = self._matrix, self._found
        # A test that no longer passes in its old form proves nothing in its new one.
        spoken_for = {*found.changed.values(), *matrix.flaky, *self._no_proof, *self._failed_unedited()}
        before = Tests(functions={matrix.new_id(name): cases for name, cases in matrix.before.functions.items()})
        earlier = {pair.id: pair.earlier for pair in pairs(before, matrix.patched)}
        for pair in pairs(old_code, matrix.patched):
            function = matrix.predecessors.get(pair.function, pair.function)
            is_new = function not in matrix.known
            if pair.now != "passed" or pair.function in spoken_for or not (is_new or pair.function in before.functions):
                continue
            if matrix.lacks_added_name(pair.function):
                found.proving_a_name += [pair.id] if is_new and pair.was in ("failed", None) else []
            elif pair.was == "failed" and earlier.get(pair.id) in (None, "passed", "skipped"):
                if self._is_freed(function) and earlier.get(pair.id):  # No run shows that its old form still passes.
                    found.changed[function] = pair.function
                else:
                    found.proving.append(pair.id)

    def _failed_unedited(self) -> list[str]:
        matrix = self._matrix
        now = matrix.unedited.functions
        return [
            matrix.new_id(name)
            for name, was in matrix.before.functions.items()
            if was.passed > now.get(name, Cases()).passed
        ]

    def _is_freed(self, function: str) -> bool:
        return file_of(function) in self._freed

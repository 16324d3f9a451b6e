"""Running tests again before they are credited or blamed. The runs here are drawn, and need no box."""

import random

from loopbox.checks import reruns
from loopbox.checks.results import Cases, CheckResult, Tests
from loopbox.checks.rules import Paths, Runs, judge


def ending(passed):
    return Tests(functions={"t.py::a": Cases(passed=1) if passed else Cases(failed=1)})


def result(passed, doubted, rerun):
    first = CheckResult(id="c", passed=passed, exit_code=1 - passed, tests=ending(passed))
    return [reruns.confirmed(first, doubted(0, first.tests), rerun)]


def test_a_test_that_fails_half_of_the_time_is_hardly_ever_credited():
    rng, proofs = random.Random(1), []

    def toss(*_):
        return ending(rng.random() < 0.5)

    for _ in range(3000):
        before = result(rng.random() < 0.5, reruns.failing, toss)
        after = result(rng.random() < 0.5, reruns.unlike(before), toss)
        proofs.append(judge(Runs(before, after), Paths(frozenset(["code.py"]))).proof)
    assert 0 < len(proofs) - proofs.count("none") < 0.01 * len(proofs)


def test_a_test_that_fails_only_among_the_others_is_not_flaky():
    (steady,) = result(False, reruns.failing, lambda only, seconds: ending(bool(only)))
    assert steady.tests.flaky == ()


def test_what_ended_as_before_is_not_run_again():
    before = result(True, reruns.failing, None)
    assert result(True, reruns.unlike(before), None) == before


def test_ids_that_differ_in_each_run_are_not_relied_on():
    def drawn(*_):
        return Tests(functions={"t.py::a": Cases.of({f"[{next(numbers)}]": "failed"})})

    numbers = iter(range(99))
    before = reruns.confirmed(CheckResult(id="c", passed=False, exit_code=1, tests=drawn()), ["t.py::a"], drawn)
    after = CheckResult(
        id="c", passed=True, exit_code=0, tests=Tests(functions={"t.py::a": Cases.of({"[98]": "passed"})})
    )
    assert judge(Runs([before], [after]), Paths(frozenset(["code.py"]))).verdict == "passed"

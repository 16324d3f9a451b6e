"""What holds of the rules for any tests and results. The draws are seeded."""

import random
from itertools import product

import pytest

from loopbox.checks.results import Cases, CheckResult, Tests
from loopbox.checks.rules import Paths, Runs, judge

FLAGS = [(), ("old-failures",), ("test-changes",), ("old-failures", "test-changes")]
STATES = ["passed"] * 12 + ["failed"] * 3 + ["skipped", "hung", "crashed"]
EDITS = ["keep"] * 12 + ["edit", "expect"] * 2 + ["rename", "remove", "add", "add"]


class World:
    """Tests, each with a state on the old and on the new code, and what a patch does to each."""

    def __init__(self, rng):
        def behaviour():
            old = [rng.choice(STATES) for _ in range(rng.choice([1, 1, 3]))]
            return old, [state if rng.random() < 0.8 else rng.choice(STATES) for state in old]

        self.old, self.new, self.unchanged = {}, {}, []
        for number in range(rng.randint(1, 4)):
            name, edit = f"t.py::t{number}", rng.choice(EDITS)
            if edit != "add":
                self.old[name] = behaviour()
            if edit != "remove":
                self.new[name + "x" * (edit == "rename")] = (
                    self.old[name] if edit in ("keep", "rename") else behaviour()
                )
            if edit == "expect":  # The new code fails the old form, and the old code may fail the new one.
                self.old[name] = ["passed"], ["failed"]
                self.new[name] = [rng.choice(["failed", "failed", "passed"])], ["passed"]
            self.unchanged += [name] * (edit == "keep")
        self.touches_tests = self.old != self.new

    def ruling(self, accept, **options):
        runs = [result(self.old, 0), result(self.new, 1)]
        runs += [result(self.old, 1), result(self.new, 0)] if self.touches_tests else []
        judges = frozenset(["t.py"] * self.touches_tests)
        return judge(Runs(*runs), Paths(judges | {"code.py"}, judges), accept, **options)

    def cases(self, tests, names):
        return [(f"{name}[{n}]", *both) for name in names for n, both in enumerate(zip(*tests[name], strict=True))]


def result(tests, code):
    functions = {name: Cases.of({f"[{n}]": s for n, s in enumerate(states[code])}) for name, states in tests.items()}
    found = Tests(functions={"other.py::steady": Cases(passed=1), **functions})
    return [CheckResult(id="c", passed=True, exit_code=0, kept_going=True, tests=found)]


@pytest.fixture(scope="module")
def rulings():
    worlds = [World(random.Random(seed)) for seed in range(1200)]
    found = [(world, {accept: world.ruling(accept) for accept in FLAGS}) for world in worlds]
    # The draws must reach every kind of verdict, or the tests below would hold for nothing.
    needed = {
        min((flags for flags in FLAGS if by[flags].verdict == "passed"), key=len, default=None) for _, by in found
    }
    assert needed == {*FLAGS, None}
    return found


def passes(rulings):
    return [(world, flags, one) for world, by in rulings for flags, one in by.items() if one.verdict == "passed"]


def test_no_flag_lets_an_unchanged_test_break(rulings):
    for world, _, ruling in passes(rulings):
        assert all(new == "passed" for _, old, new in world.cases(world.old, world.unchanged) if old == "passed")
        assert ruling.classes[0].broken == []


def test_no_flag_accepts_a_crash(rulings):
    for world, _, _ in passes(rulings):
        assert all(new != "crashed" for tests in (world.old, world.new) for _, _, new in world.cases(tests, tests))


def test_without_a_flag_nothing_fails_and_what_ran_still_passes(rulings):
    for world, flags, _ in passes(rulings):
        if "old-failures" not in flags:
            assert all(new in ("passed", "skipped") for _, _, new in world.cases(world.new, world.new))
        if not flags:
            assert all(new == "passed" for _, old, new in world.cases(world.old, world.old) if old != "skipped")


def test_a_broken_test_passes_only_in_a_form_that_the_old_code_fails(rulings):
    for world, flags, ruling in passes(rulings):
        for name in world.old:
            if any(old == "passed" and new != "passed" for _, old, new in world.cases(world.old, [name])):
                new_form = ruling.classes[0].changed[name]
                assert "test-changes" in flags
                assert any(old in ("failed", "hung") for _, old, _ in world.cases(world.new, [new_form]))


def test_credit_goes_only_to_what_the_code_turned(rulings):
    for world, by in rulings:
        (classes,) = by[FLAGS[-1]].classes
        old, new = ({id: both for id, *both in world.cases(tests, tests)} for tests in (world.old, world.new))
        assert all(old[id][0] in ("failed", "hung", "crashed") and old[id][1] == "passed" for id in classes.fixed)
        assert all(new[id][0] in ("failed", "hung") and new[id][1] == "passed" for id in classes.proving)
        assert not {id.partition("[")[0] for id in classes.proving} & set(classes.changed.values())
        assert not set(classes.fixed) & {*classes.broken, *classes.still_failing, *classes.proving}


def test_flags_change_the_verdict_one_way_and_no_class(rulings):
    for _, by in rulings:
        for few, more in product(FLAGS, FLAGS):
            assert by[more].verdict == "passed" or by[few].verdict == "failed" or not set(few) <= set(more)
        classes = [
            (c.fixed, c.proving, c.broken, c.still_failing, c.changed) for one in by.values() for c in one.classes
        ]
        assert classes == classes[:1] * len(FLAGS)


def test_a_refusal_names_the_fewest_flags_that_would_do(rulings):
    for _, by in rulings:
        enough = [flags for flags in FLAGS if by[flags].verdict == "passed"]
        assert by[()].to_accept == (enough[0] if enough else ())


def test_requiring_proof_fails_just_the_patches_that_have_none(rulings):
    for world, flags, ruling in passes(rulings)[:300]:
        assert (world.ruling(flags, require_proof=True).verdict == "failed") == (ruling.proof == "none")

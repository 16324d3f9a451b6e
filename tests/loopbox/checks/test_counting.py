"""Reading reports, comparing them, and putting the outcome in words. No box is needed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.checks import feedback
from loopbox.checks.counting import count_tests
from loopbox.checks.results import Cases, CheckResult, Tests
from loopbox.checks.rules import Paths, Runs, judge
from loopbox.checks.runners import all_runners, junit
from loopbox.checks.runners.base import TooManyCases
from loopbox.checks.spec import Check

CHECK = Check(id="c", cmd="true", junit="report.xml")
RUNNERS = {runner.name: runner for runner in all_runners()}


def counted(**reports):
    return count_tests({name: RUNNERS[name].read(CHECK, files) for name, files in reports.items()}, str)


def ruled(before, after, complete=False):
    old, new = (CheckResult(id="c", passed=ok, exit_code=0, tests=t) for t, ok in ((before, complete), (after, True)))
    return judge(Runs([old], [new]), Paths(frozenset(["code.py"])))


def faults(before, after, complete=False):
    return list(ruled(before, after, complete).checks[0].faults)


def lines(*records):
    return "\n".join(map(json.dumps, records)).encode()


def from_junit(*cases, encoding="utf-8"):
    xml = f'<testsuites><testsuite name="s">{"".join(cases)}</testsuite></testsuites>'
    return counted(junit=[xml.encode(encoding)])


def test_a_case_that_two_runners_report_counts_once():
    passed, failed = (lines(["begin", False], ["result", "a.py::t[1]", outcome]) for outcome in ("passed", "failed"))
    copy = b'<testsuite name="pytest"><testcase name="t[1]"/><testcase name="b.py"><error/></testcase></testsuite>'
    assert counted(pytest=[passed], unittest=[failed], junit=[copy]) == Tests(
        functions={"a.py::t": Cases.of({"[1]": "failed"})}
    )
    assert counted(pytest=[passed + b'\n["uncounted"]'], junit=[copy]).functions == {
        "pytest::t": Cases.of({"[1]": "passed"})
    }


def test_a_process_that_ends_early_leaves_its_mark():
    tests = counted(pytest=[lines(["begin", False], ["plan", ["a.py::t"]]), lines(["loading", "b.py"])])
    assert tests == Tests(functions={"a.py::t": Cases(unrun=1)}, uncollected=("b.py",))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_junit(encoding):
    tests = from_junit(
        '<testcase classname="a" name="f[1]"/><testcase classname="a" name="f[2]"><error/></testcase>',
        '<testcase name="g"><skipped/></testcase><testcase name="g" status="notrun"/>',
        '<testcase name="h"><flakyFailure/><system-out>failure</system-out></testcase>',
        '<testcase name="t"><skipped type="todo"/><failure/></testcase>',
        encoding=encoding,
    )
    assert tests.functions == {
        "a::f": Cases.of({"[1]": "passed", "[2]": "failed"}),
        "s::g": Cases.of({"": "skipped", " #2": "skipped"}),
        "s::h": Cases(passed=1),
        "s::t": Cases(skipped=1),
    }


def test_a_name_that_holds_a_duration_or_an_address_is_the_same_in_every_run():
    first, second = (from_junit(f'<testcase name="adds, in {ms} ms"/>') for ms in ("12", "0.4"))
    assert (first, faults(first, second, complete=True)) == (second, [])
    first, second = (
        counted(pytest=[lines(["begin", False], ["result", f"a.py::t[<at {at}>]", "failed"])])
        for at in ("0x7f0a12b4c0", "0x7f9e00aa10")
    )
    assert first == second


def test_of_a_test_that_is_tried_again_the_last_subtests_count():
    tries = [[["start", "a.py::t"], ["subtest", "a.py::t", "a.py::t (1)", state]] for state in ("failed", "passed")]
    tests = counted(pytest=[lines(["begin", False], *tries[0], *tries[1], ["result", "a.py::t", "passed"])])
    assert tests.functions["a.py::t"].states == {"": "passed", " (1)": "passed"}


def test_a_junit_file_that_did_not_load_must_yield_tests():
    old = '<testcase name="old"/>'
    before = from_junit(old, '<testcase name="/workspace/a.test.js"><failure>\x1b[31m</failure></testcase>')
    assert faults(before, from_junit(old, '<testcase name="new"/>')) == []
    assert [fault.kind for fault in faults(before, from_junit(old))] == ["still_no_tests"]


@pytest.mark.parametrize(
    "data",
    [
        b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
        b'<!DOCTYPE a SYSTEM "canary.dtd"><a/>',
        b'<?xml version="1.0" encoding="canary"?><a/>',
        b"<a>" * 1000,
        b"",
    ],
)
def test_a_hostile_junit_report_is_refused(data):
    report = RUNNERS["junit"].read(CHECK, [data])
    assert (report.started, "canary" in report.problem) == (False, False)


def test_junit_reports_are_refused_at_the_first_case_too_many(monkeypatch):
    monkeypatch.setattr(junit, "MOST_CASES", 3)
    two = b"<testsuite><testcase/><testcase/>"
    assert len(junit.read(CHECK, [two + b"<testcase/></testsuite>"]).cases) == 3
    with pytest.raises(TooManyCases):
        junit.read(CHECK, [two + b"</testsuite>", two + b"<never closed"])


WORDS = st.sampled_from(
    [
        "begin",
        "loading",
        "broken",
        "plan",
        "result",
        "skipped_by",
        "judges",
        "start",
        "subtest",
        "hung",
        "lacks",
        "failed",
        "\ud800\x1b",
    ]
)


@given(st.lists(st.lists(WORDS | st.integers() | st.lists(WORDS | st.none(), max_size=2), max_size=4), max_size=20))
def test_any_report_can_be_stored(records):
    tests = counted(pytest=[lines(["begin", False], *records) + b"\n" + b"[" * 5000 + b'\n["torn'])
    assert Tests.model_validate_json(tests.model_dump_json()) == tests


def one(**counts):
    return Tests(functions={"t::other": Cases(passed=1)} | ({"t::f": Cases(**counts)} if counts else {}))


@pytest.mark.parametrize(
    ("before", "after", "complete", "kind"),
    [
        (one(failed=1, passed=1), one(passed=3), False, None),
        (one(failed=1, passed=1), one(passed=1), False, "fewer_cases"),
        (one(failed=1), one(skipped=1), False, "skipped"),
        (one(failed=1), one(), False, "gone"),
        (one(passed=2, skipped=1), one(passed=1, skipped=2), True, "skipped"),
        (one(passed=1, skipped=1), one(passed=1, skipped=2), True, None),
        (one(skipped=1), one(), True, None),
        (one(unrun=1), one(skipped=1), False, None),
        (one(unrun=1), one(), False, "gone"),
        (one(unrun=1), one(skipped=1, skipped_by=("code.py",)), False, "skipped"),
        (one(skipped=1, skipped_by=("code.py",)), one(skipped=1, skipped_by=("code.py",)), True, None),
        (one(), one(skipped=1), False, None),
        (one(), one(skipped=1), True, None),
        (one(), None, True, "results_lost"),
        (None, None, False, None),
        (Tests(), Tests(), True, None),
        (Tests(uncollected=("a/b.py",)), Tests(functions={"a/b.py::f": Cases(passed=1)}), False, None),
        (Tests(uncollected=("b",)), Tests(functions={"a/bb.py::f": Cases(passed=1)}), False, "still_no_tests"),
    ],
)
def test_regressions(before, after, complete, kind):
    found = faults(before, after, complete)
    assert (found[-1].kind if found else None) == kind


COUNT = st.integers(0, 2)
RUNS = st.dictionaries(
    st.sampled_from("abc"),
    st.builds(Cases, passed=COUNT, failed=st.integers(1, 2), skipped=COUNT, unrun=COUNT),
    min_size=1,
)


@given(RUNS, st.booleans())
def test_mending_every_test_passes_and_losing_any_case_fails(functions, skip):
    before = Tests(functions=functions)
    mended = {name: Cases(passed=c.passed + c.failed + c.unrun, skipped=c.skipped) for name, c in functions.items()}
    assert faults(before, Tests(functions=mended)) == []
    assert len(ruled(before, Tests(functions=mended)).classes[0].fixed) == before.total("failed")
    for name, cases in functions.items():
        lost = Cases(passed=cases.passed + cases.failed - 1, skipped=cases.skipped + skip)
        assert faults(before, Tests(functions=mended | {name: lost}))[0].test.startswith(name)


def failed(output, id="c"):
    return CheckResult(id=id, passed=False, exit_code=1, output=output, why="exit code 1")


def test_the_signature_ignores_noise():
    text = "{} FAIL a.c:{}: <object at {}> in /tmp/{}/x got {}\nduration_ms: {}\nok ({}ms)"
    first = feedback.signature([failed(text.format("12:00:01", 3, "0x7f01", "tmpa", 41, 1.5, 20))])
    assert first == feedback.signature([failed(text.format("12:07:59", 4, "0x7fa2", "tmpb", 41, 22.1, 3))])
    assert first != feedback.signature([failed(text.format("12:00:01", 3, "0x7f01", "tmpa", 42, 1.5, 20))])


@pytest.mark.parametrize("checks", [1, 5, 300])
def test_feedback_is_bounded_and_shows_the_end_of_each_output(checks):
    results = [failed("x\n" * 4000 + f"end {n}.", id=f"check-{n}") for n in range(checks)]
    text = feedback.for_model("Heading.", results, ["cmd"] * checks)
    assert len(text) <= feedback.LIMIT
    assert all(f"end {n}." in text for n in range(min(checks, 8)))

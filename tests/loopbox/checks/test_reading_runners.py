"""Reports of other languages' runners that are awkward, torn or hostile. `test_languages.py` has the real runners."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.checks.runners import all_runners
from loopbox.checks.spec import Check

RUNNERS = {runner.name: runner for runner in all_runners()}
CARGO = """\
     Running unittests src/lib.rs (target/debug/deps/stats-0123456789abcdef)

running 3 tests
test a::slow ... ignored, takes a day
test a::noisy ... what it printed
ok
test a::bad - should panic ... text
FAILED

failures:

---- a::bad stdout ----
test quoted ... ok

failures:
    a::bad

test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s

     Running tests/api.rs (target/debug/deps/api-0123456789abcdef)

running 2 tests
test first ... ok
test second ...\x20
   Doc-tests stats

running 2 tests
test src/lib.rs - f (line 30) - compile fail ... ok
test src/lib.rs - f (line 4) ... ignored

test result: ok. 1 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s
"""
GO = """\
pkg

=== RUN   TestA
=== RUN   TestA/one_case
no line end--- FAIL: TestA (0.00s)
    --- FAIL: TestA/one_case (0.00s)
=== RUN   TestB
--- SKIP: TestB (0.00s)
=== RUN   TestC
panic: test timed out after 1s
"""


def read(name, *reports):
    report = RUNNERS[name].read(Check(id="c", cmd="true"), [text.encode() for text in reports])
    return {case.id: case.outcome for case in report.cases}, report.cut_short


def test_cargo():
    states = {"stats::a::slow": "skipped", "stats::a::noisy": "passed", "stats::a::bad": "failed"}
    states |= {"tests/api.rs::first": "passed", "tests/api.rs::second": "crashed"}
    states |= {"src/lib.rs::f (doc)": "skipped", "src/lib.rs::f (doc) #2": "passed"}
    assert read("cargo", CARGO) == (states, {"tests/api.rs"})
    assert read("cargo", "error: could not compile `stats` (lib test)") == ({"*stats": "not_loaded"}, {"stats"})


def test_cargo_with_verbose_names_the_program_among_its_variables():
    text = CARGO.replace(
        "unittests src/lib.rs (target/debug/deps/stats-0123456789abcdef)", "`A=b /t/stats-0123456789abcdef`"
    )
    assert read("cargo", text, "  Running `" + "a" * 1_000_000) == read("cargo", CARGO)


@pytest.mark.parametrize(
    ("name", "reports", "runs"),
    [("cargo", [CARGO], 2), ("go", [GO, ""], 2), ("jest", ['["open", "jest"]'] * 2, 2), ("surefire", [], None)],
)
def test_how_many_summaries_a_runners_reports_account_for(name, reports, runs):
    assert RUNNERS[name].read(Check(id="c", cmd="true"), [text.encode() for text in reports]).runs == runs


def test_go():
    states = {"pkg::TestA": "failed", "pkg::TestA/one_case": "failed", "pkg::TestB": "skipped", "pkg::TestC": "crashed"}
    assert read("go", GO) == (states, {"pkg"})


def test_vitest_by_the_documented_shape_of_its_report():
    tests = [{"ancestorTitles": ["", "a"], "title": "b", "status": status} for status in ("failed", "todo")]
    files = [{"name": "/w/a.test.ts", "status": "failed", "assertionResults": tests}]
    files.append({"name": "/w/b.test.ts", "status": "failed", "assertionResults": []})
    states = {"a.test.ts::a > b": "failed", "a.test.ts::a > b[2]": "skipped", "b.test.ts": "not_loaded"}
    assert read("vitest", json.dumps({"testResults": files}), "/w\n") == (states, set())


def test_a_run_that_never_closes_was_cut_short():
    assert read("mocha", '["open", "mocha"]\n["result", "a::b", "passed"]\n["clo') == ({"a::b": "passed"}, {"mocha"})


@pytest.mark.parametrize("name", ["cargo", "go", "nextest", "vitest", "surefire"])
@given(st.lists(st.sampled_from([*CARGO.split("\n"), *GO.split("\n"), "{}", "[1]", '{"testResults": [1]}', "\0"])))
def test_any_text_can_be_read(name, lines):
    assert all(isinstance(case, str) for case in read(name, "\n".join(lines))[0])

"""The summary, the page and the description tell of the same proof, classes and notes, in the same order."""

import html
from pathlib import Path
from typing import get_args

import pytest

from loopbox.checks.notes import HOLDS_SECRET, Review
from loopbox.checks.results import Cases, CheckResult, Judgement, Proof, Tests
from loopbox.record.events import Entry, ToldOfNoProof
from loopbox.record.store import append
from loopbox.report.findings import findings, headline
from loopbox.report.history import read_history
from loopbox.report.proof import NO_OWN_TEST_RAN, proof_line
from loopbox.report.sheet import rows
from loopbox.report.side_by_side import columns, line_pairs
from tests.loopbox.report.records import HOSTILE, PATCH, ok, write_batch, write_run
from tests.support.repos import make_repo, write_files

LINES = {proof: proof_line(Judgement(verdict="passed", proof=proof))[0] for proof in get_args(Proof)}
EXPECTATION = Review(
    path="test_a.py",
    line=8,
    kind="expectation",
    why="changes what test_half expects",
    old="def test_half():\n    assert half(3) == 1",
    new="def test_half():\n    assert half(3) == 1.5",
)


def views(path: Path) -> list[str]:
    """The summary, the description and the page."""
    page = ok("report", path, "--out", "-").partition("<main")[2]
    return [ok("show", path).rpartition("\n\n")[2], ok("report", path, "--markdown"), html.unescape(page)]


def check(functions, **fields):
    return CheckResult(id="c", passed=True, exit_code=0, tests=Tests(functions=functions), **fields)


@pytest.mark.parametrize("proof", LINES)
def test_the_verdict_the_proof_and_the_gravest_notes_lead(tmp_path, proof):
    judged = {
        "proof": proof,
        "notes": (Review(path="lesser.py", why="less", kind="test"), Review(path="grave.py", why="more", kind="link")),
        "results": (check({"t.py::unsteady": Cases(passed=1)}),),
        "tests_flaky": ("t.py::unsteady",),
    }
    for view in views(write_run(tmp_path / "run", judged=judged, text="model's words").path):
        order = [view.index(text) for text in ("pass", LINES[proof], "grave.py", "lesser.py", "unsteady", "model's")]
        assert order == sorted(order)


def test_nothing_is_claimed_for_a_run_that_is_older_than_proof(tmp_path):
    assert not [view for view in views(write_run(tmp_path / "run").path) if "proof" in view.lower()]


def test_cases_are_counted_and_those_of_hidden_tests_are_not_named(tmp_path):
    cases = {f"[{n}]": "passed" for n in range(24)}
    hidden = {"t.py::f": Cases.of({"[unseen]": "passed"}), "unseen.py::g": Cases(passed=1)}
    judged = {
        "proof": "fixed_test",
        "results": (check({"t.py::f": Cases.of(cases)}), check(hidden, hidden=True)),
        "tests_fixed": ("t.py::f[unseen]", *(f"t.py::f{rest}" for rest in cases)),
        "tests_flaky": ("unseen.py::g",),
        "notes": (Review(path="unseen.py", kind="flaky", why="g"), Review(path="t.py", kind="flaky", why="f[unseen]")),
    }
    run = write_run(tmp_path / "run", judged=judged)
    (fixed,) = [finding for finding in findings(read_history(run)) if finding.names]
    assert (fixed.names[0], len(fixed.names) + fixed.more) == ("t.py::f[0]", 25)
    summary, description, page = views(run.path)
    assert all("25 tests" in view for view in (summary, description, page))
    assert ("unseen" in summary, "unseen" in description, "unseen" in page) == (True, False, False)


def test_what_was_accepted_and_what_did_not_run_is_said(tmp_path):
    judged = {
        "results": (check({"t.py::old": Cases(failed=1)}, kept_going=True),),
        **dict.fromkeys(("tests_failing", "tests_still_failing"), ("t.py::old",)),
        "own_tests_ran": False,
    }
    run = write_run(tmp_path / "run", judged=judged, job={"accept": ["old-failures"]})
    assert run.receipt().checks.accepted == ["old-failures"]
    for view in views(run.path):
        assert all(text in view for text in ("old-failures", "t.py::old", NO_OWN_TEST_RAN))
    assert headline(read_history(run)) != headline(read_history(write_run(tmp_path / "clean")))
    assert "**passes**" not in ok("report", run.path, "--markdown")


def test_a_changed_expectation_is_shown_beside_the_old(tmp_path):
    for view in views(write_run(tmp_path / "run", judged={"notes": (EXPECTATION,)}).path):
        assert "test_a.py:8" in view
        assert [line for line in view.split("\n") if line.count("assert half(3) == 1") == 2 and "1.5" in line]


def test_only_the_lines_around_a_change_are_paired():
    old = [f"line {n}" for n in range(30)]
    note = Review(path="t", why="", old="\n".join(old), new="\n".join(["first", *old[1:-1]]))
    pairs = line_pairs(note)
    assert [pair.kind for pair in pairs] == ["changed", "same", "same", "gap", "same", "same", "changed"]
    assert (pairs[0][1:], pairs[-1][1:]) == (("line 0", "first"), ("line 29", None))


def test_columns_keep_to_their_room_whatever_the_source():
    lines = columns(Review(path="t", why="", old=HOSTILE, new="x" * 4000), 60, 12)
    assert (len(lines), max(map(len, lines)) <= 60, all(map(str.isprintable, lines))) == (14, True, True)


def test_apply_is_suggested_only_where_it_would_be_allowed(tmp_path):
    runs = [write_run(tmp_path / name, review=notes) for name, notes in (("a", ()), ("b", (HOLDS_SECRET,)), ("c", ()))]
    (runs[2].path / "patch.diff").write_bytes(PATCH.replace(b"new", b"other"))
    assert ["loopbox apply" in ok("show", run.path) for run in runs] == [True, False, False]


def test_being_told_of_no_proof_has_a_line(tmp_path):
    run = write_run(tmp_path / "run")
    shown, sheet = ok("show", run.path).count("\n"), len(rows(read_history(run)))
    with run.appending() as trace:
        append(trace, Entry(1_700_000_100, ToldOfNoProof()))
    assert (ok("show", run.path).count("\n"), len(rows(read_history(run)))) == (shown + 1, sheet + 1)


def test_a_batch_counts_the_proof_of_its_passes(tmp_path):
    proofs = {"bare": "none", "shown": "new_test", "old": None}
    jobs = {job: {"judged": {"proof": proof}} for job, proof in proofs.items()}
    folder = write_batch(tmp_path, jobs | {"wrong": {"passed": False, "judged": {"proof": "none"}}})
    description, page = ok("report", folder, "--markdown"), ok("report", folder, "--out", "-")
    assert all("1 new_test, 1 none" in view for view in (description, page))
    assert description.endswith("\n\n- `bare`\n")


def test_uncommitted_work_in_the_baseline_is_named(tmp_path, image):
    source = write_files(make_repo(tmp_path / "source", {"f": "old line\n"}), {"draft.txt": ""})
    (tmp_path / "p").write_bytes(PATCH)
    ok("verify", "--repo", source, "--patch", tmp_path / "p", "--check", "grep -q new f")
    assert all("draft.txt" in view and "clean copy" not in view for view in views(Path("last")))

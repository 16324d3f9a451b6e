import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from loopbox.checks.notes import Review
from loopbox.record.store import RunFolder, all_runs
from loopbox.report.findings import findings, headline, standing
from loopbox.report.history import read_history
from loopbox.report.markdown import batch_markdown, run_markdown
from tests.loopbox.report.records import HOSTILE, edit_trace, ok, write_batch, write_run

INERT = ("fence", "code_inline")


def live_parts(markdown):
    """All that a forge would render as other than code: each token's kind and text."""
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    flat = [inner for token in tokens for inner in token.children or [token]]
    return [(token.type, "" if token.type in INERT else token.content) for token in flat]


def test_it_says_why_the_patch_can_be_trusted(eventful):
    text = ok("report", eventful.path, "--markdown")
    assert text.startswith("## The patch passes its checks\n")
    assert "2 tests went from failing to passing: `test_app.py::T::test_shown` and 1 more" in text
    assert "`held-out` (hidden): before, **fails** (1 failed); on the patch, **passes** (1 passed)" in text
    assert "- `app.py` +1 -1" in text
    assert "unseen" not in text
    assert not [part for part in live_parts(text) if "octocat" in part[1] or part[0] in ("image", "html_inline")]


def test_a_failure_shows_its_output_unless_the_check_is_hidden(eventful, copy_of):
    before = []

    def fail_as_before(event):
        before.append(event["judgement"])
        event["judgement"] = before[0]

    edit_trace(run := copy_of(eventful.path), "checked", fail_as_before)
    text = ok("report", run, "--markdown")
    assert "shown output" in text
    assert "A hidden check fails: `held-out`" in text
    assert "unseen" not in text
    assert "unseen output" in ok("report", run, "--out", "-")


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from([HOSTILE, "`", "```", "`" * 90, "\n", "\r", "\t", " ", "\\", "~~~", "\u2028"]), max_size=9
    ),
    st.booleans(),
)
def test_no_text_changes_the_structure(tmp_path_factory, pieces, passed):
    def described(text):
        note = Review(path=text, line=1, why=text, kind="expectation", old=text, new=f"{text}y")
        run = {"text": text, "passed": passed, "judged": {"proof": "none", "notes": (note,)}}
        batch = write_batch(tmp_path_factory.mktemp("b"), {text: run}, stopped=text)
        return [
            live_parts(describe)
            for describe in (batch_markdown(batch), run_markdown(read_history(all_runs(batch / "runs")[0])))
        ]

    assert described("".join(pieces) + "x") == described("x")


def test_it_fits_a_pull_request(tmp_path):
    diff = b"".join(b"diff --git a/%d b/%d\nold mode 100644\nnew mode 100755\n" % (n, n) for n in range(5000))
    notes = tuple(Review(path="t.py", why=str(n) * 200, old="a\n" * 200, new="b" * 4000) for n in range(200))
    run = write_run(tmp_path / "r", text="`a " * 100_000, passed=False, diff=diff, judged={"notes": notes})
    text = ok("report", run.path, "--markdown")
    assert len(text) < 65_536
    assert "- `0` +0 -0 `now executable`" in text
    assert " more\n" in text


@pytest.mark.parametrize(
    ("name", "outcome", "tones"),
    [
        ("plain", "passed", ["good", "good", "warn", "note"]),
        ("verified", "passed", ["good", "good", "warn"]),
        ("fresh_starts", "failed", ["bad", "bad", "warn", "note"]),
        ("refused", "unchanged", ["bad"]),
        ("chatted", "unchecked", ["warn"]),
    ],
)
def test_the_verdict_and_its_reasons_come_first(run_of, name, outcome, tones):
    history = read_history(RunFolder(run_of(name)))
    top = ok("report", run_of(name), "--markdown").partition("###")[0]
    assert (standing(history)[0], [finding.tone for finding in findings(history)]) == (outcome, tones)
    assert top.startswith(f"## {headline(history)}\n")
    assert all(finding.text in top for finding in findings(history))
    assert (history.receipt.refusal or "")[:20] in top

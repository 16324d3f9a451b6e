"""What release 0.1 stored as words is read as fields. The words here are that release's."""

import json
from typing import get_args

import pytest

from loopbox.agent.events import Called, Compacted, Prompted, Returned
from loopbox.agent.messages import Call, ToolResult
from loopbox.record import format1
from loopbox.record.events import TAGS, Entry, Event, from_line, to_line


def read(kind, **fields):
    return from_line(json.dumps({"type": kind, "at": 1, **fields}).encode()).event


def test_every_event_has_a_tag_of_its_own():
    assert (set(TAGS), len(set(TAGS.values()))) == (set(get_args(Event)), len(TAGS))


@pytest.mark.parametrize(
    ("text", "ok", "exit_code", "kind"),
    [
        ("Accepted.", True, None, "accepted"),
        ("Not done. These checks fail.", True, None, "objected"),
        ("You may not finish yet:\nno changelog", True, None, "objected"),
        ("exit code: 137\ntimed out after 5 s and was killed", True, 137, "timed_out"),
        ("exit code: 0\n--- stdout ---\ntimed out", True, 0, "ran"),
        ("BLOCKED: a file that says so", True, None, "ran"),
        ("BLOCKED: not today", False, None, "blocked"),
        ("The run was interrupted during this call, so it is possibly half done.", False, None, "half_done"),
        ("Not run: the user has given a new instruction.", False, None, "not_run"),
        ("a.py: no such file", False, None, "error"),
    ],
)
def test_the_kind_of_a_result(text, ok, exit_code, kind):
    result = read("returned", turn=1, result={"call_id": "a", "text": text, "ok": ok, "exit_code": exit_code}).result
    assert (result.kind, result.ok, result.text) == (kind, ok, text)


def test_background_jobs():
    text = "Started background job 7, with its output in /tmp/job-1.log. You will be told when it ends."
    job = read("returned", turn=1, result={"call_id": "a", "text": text, "ok": True}).result.job
    assert (job.id, job.log) == (7, "/tmp/job-1.log")
    text = "Background job 7 (make (all)) ended with exit code 2. The end of /tmp/job-1.log:\nno"
    assert [(job.id, job.exit_code) for job in read("prompted", text=text, by="loopbox").ended_jobs] == [(7, 2)]
    assert read("prompted", text=text, by="user").ended_jobs == ()


def test_the_gist_of_a_summary():
    summary = "Earlier turns were folded into these notes.\n\n## Findings\n\nSheep.\n\n## Files touched\na.py"
    assert (
        read("compacted", summary=summary, kept=1, clip=None, tokens_before=9, usage=None).gist
        == "## Findings\n\nSheep."
    )


@pytest.mark.parametrize(
    ("why", "kind"),
    [
        ("changes a test or its data", "test"),
        ("adds a test or its data; a new executable", "executable"),
        ("changes the runner's settings", "judge"),
        ("code that is no test now refers to the test runner, or ends the process abruptly", "runner_aware"),
        ("holds the value of a --secret", "secret"),
    ],
)
def test_the_kind_of_a_review_note(why, kind):
    assert format1.review([{"path": "a", "why": why}])[0]["kind"] == kind


@pytest.mark.parametrize(
    "event",
    [
        Returned(1, ToolResult("a", "Accepted.")),
        Returned(1, ToolResult("a", "Fine.", "blocked")),
        Prompted("Background job 7 (make) ended with exit code 2."),
        Called(1, Call("a", "look_up", {}), changes=False),
        Compacted("Earlier turns were folded.\n\nSheep.", 1, None, 9, None, gist="Goats."),
    ],
)
def test_words_count_for_nothing_in_a_trace_that_has_the_fields(event):
    assert from_line(to_line(Entry(1, event)).encode()).event == event

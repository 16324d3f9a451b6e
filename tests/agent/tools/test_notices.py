from loopbox.agent.messages import ToolResult
from loopbox.agent.tools import notices
from loopbox.base.text import cut
from loopbox.sandbox.box import Background


def test_background_jobs_are_read_back():
    jobs = [Background(7, "make (all)\n" * 50, "/tmp/job-1.log", 2), Background(9, "true", "/tmp/job-2.log", 0)]
    assert notices.read_job_started(ToolResult("a", notices.job_started(jobs[0]))) == ("7", "/tmp/job-1.log")
    ended = notices.read_jobs_ended("\n\n".join(notices.job_ended(job, "output") for job in jobs))
    assert list(ended) == ["7", "9"]
    assert ended["9"] == "Background job 9 (true) ended with exit code 0"


def test_a_file_that_quotes_a_notice_is_not_taken_for_one():
    late, blocked = f"exit code: 137\n{notices.timed_out(5)}", notices.blocked("no")
    assert notices.has_timed_out(ToolResult("a", late, exit_code=137))
    assert notices.was_blocked(ToolResult("a", blocked, ok=False))
    assert not notices.has_timed_out(ToolResult("a", late))
    assert not notices.was_blocked(ToolResult("a", blocked))


def test_both_kinds_of_cut_are_found():
    assert notices.before_cut(notices.excerpt("one\ntwo", 1, 2, 9, "")) == "one\ntwo"
    assert set(notices.before_cut(cut("a" * 500 + "b" * 500, 100))) == {"a"}
    assert notices.before_cut("whole\n[1, 2]") == "whole\n[1, 2]"

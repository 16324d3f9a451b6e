"""The outer loop, --generate and --check-after-edit."""

import pytest

import loopbox
from tests.support.runs import CHECK, DONE, FIX, events, kinds, receipt_of, sh
from tests.support.server import Server, use

pytestmark = pytest.mark.usefixtures("image")
TELLING = f"cat state.txt; {CHECK}"


def test_a_fresh_conversation_gets_the_task_and_what_still_fails(broken):
    script = [use("run_command", cmd="echo halfway > state.txt # first"), use("write_file", **FIX["args"])]
    with Server(script) as server:
        model = {"model": server.model(), "base_url": server.url}
        receipt = loopbox.run("Fix it", repo=broken, check=TELLING, max_turns=1, max_iters=5, **model)
    assert (receipt.stopped_because, receipt.verdict, receipt.iterations) == ("done", "passed", 2)
    assert all(part in server.requests[1].text for part in ("Fix it", "halfway"))
    assert "# first" not in server.requests[1].text


def test_a_generator_is_told_what_fails_until_it_passes(broken):
    command = (
        'test "$LOOPBOX_TASK" = "Fix it" && if grep -q halfway; then echo fixed; else echo halfway; fi > state.txt'
    )
    receipt = loopbox.run("Fix it", repo=broken, check=TELLING, generate=command, max_iters=5)
    assert (receipt.stopped_because, receipt.verdict, receipt.iterations) == ("done", "passed", 2)


@pytest.mark.parametrize(("iters", "reason", "tries"), [(1, "max_iters", 1), (9, "stalled", 3)])
def test_a_generator_that_does_not_help(broken, iters, reason, tries):
    receipt = loopbox.run("Fix it", repo=broken, check=CHECK, generate="true", max_iters=iters)
    assert (receipt.stopped_because, receipt.iterations, receipt.checks.residual_failing) == (reason, tries, [CHECK])


def test_a_generator_that_fails_is_no_success(broken):
    receipt = loopbox.run("Go", repo=broken, check="true", generate="no-such-codemod", max_iters=3)
    assert (receipt.stopped_because, receipt.iterations) == ("tool_error", 1)
    assert "not found" in receipt.refusal


def test_more_iterations_on_a_resume_are_fresh_and_as_long(broken):
    loopbox.run("Go", repo=broken, plan=[sh(f"echo {n}") for n in range(20)], max_turns=2, max_iters=2)
    receipt = receipt_of("resume", "last", "--max-iters", 3, status=1)
    assert (receipt["iterations"], receipt["turns"]) == (3, 6)


def test_check_after_edit_ends_at_the_first_green(broken):
    plan = [sh("ls"), sh("echo halfway > state.txt"), sh("pwd"), FIX, sh("rm state.txt")]
    receipt = loopbox.run("Fix it", repo=broken, check=CHECK, plan=plan, check_after_edit=True)
    assert (receipt.stopped_because, receipt.verdict, receipt.turns) == ("done", "passed", 4)
    assert len(events(receipt.dir, "checked")) == 3


def test_check_after_edit_does_not_end_a_run_that_was_green_from_the_start(broken):
    receipt = loopbox.run("Go", repo=broken, check="true", plan=[FIX, DONE, DONE], check_after_edit=True)
    assert (kinds(receipt.dir), receipt.answer) == (["ran", "objected", "accepted"], "Fixed it.")

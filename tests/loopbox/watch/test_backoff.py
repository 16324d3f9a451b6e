import math
from types import SimpleNamespace

from loopbox.watch.backoff import Backoff
from loopbox.watch.file_watcher import FileWatcher
from tests.support.cli import wait_until


def ending(reason, turns=0):
    return SimpleNamespace(id="run", stopped_because=reason, turns=turns)


def test_faults_are_retried_ever_more_slowly_until_a_run_gets_through():
    backoff = Backoff()
    waits = [backoff.after_run("a", ending("sandbox_error"), 100) for _ in range(8)]
    assert waits == [5, 15, 45, 135, 405, 1215, 3600, 3600]
    assert backoff.retry_at == 3700
    assert backoff.after_run("a", ending("already_passing"), 100) is None
    assert (backoff.retry_at, backoff.tried) == (math.inf, {})
    assert backoff.after_fault(0) == 5


def test_a_wrong_key_waits_longest():
    assert Backoff().after_run("a", ending("model_error"), 0, lasting=True) == 3600


def test_faults_that_cost_turns_are_given_up_on():
    backoff = Backoff()
    assert [backoff.after_run("a", ending("model_error", 4), 0) for _ in range(3)] == [5, 15, None]
    assert backoff.tried == {"a": "run"}


def test_a_file_watcher_without_events_goes_by_the_clock(tmp_path):
    warnings = []
    files = FileWatcher([tmp_path / "gone"], warnings.append)
    assert "files are read every 2 s" in warnings[0]
    wait_until(files.may_have_changed, 20)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.forges.github import GitHub
from loopbox.forges.pacing import take_turn, wait_for


@pytest.mark.parametrize(
    ("past", "seconds"),
    [([], 0), ([99.75], 0.75), ([98], 0), ([50, 60, 70], 10), ([30, 60, 70], 0), ([5000], 1)],
)
def test_the_wait_is_the_longest_that_a_limit_asks_even_after_the_clock_was_set_back(past, seconds):
    assert wait_for(past, ((1, 1), (3, 60)), now=100) == seconds


def times_of(gaps, pace):
    past, now = [], 0
    for gap in gaps:
        now += gap + wait_for(past, pace, now + gap)
        past.append(now)
    return past


@given(st.lists(st.integers(0, 9), max_size=30), st.lists(st.tuples(st.integers(1, 5), st.integers(1, 30)), max_size=3))
def test_no_span_has_more_writes_than_it_may(gaps, pace):
    times = times_of(gaps, pace)
    for most, span in pace:
        assert all(sum(start <= one < start + span for one in times) <= most for start in times)


def test_githubs_documented_limits():
    times = times_of([0] * 501, GitHub.pace)
    assert (times[1], times[499], times[500]) == (1, 499, 3600)


def test_a_later_command_goes_on_where_one_stopped(unhurried, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path))
    said = []
    for site in ("one", "one", "other", "one"):
        take_turn(site, ((2, 1000),), unhurried, said.append)
    assert (unhurried.waits, len(said)) == ([pytest.approx(1000, abs=100)], 1)
    for path in tmp_path.glob("pace/*"):
        path.write_text("[12, ")
    take_turn("one", ((2, 1000),), unhurried, said.append)
    assert len(unhurried.waits) == 1

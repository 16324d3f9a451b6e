from hypothesis import given
from hypothesis import strategies as st

from loopbox.agent.stops import repeats


@given(
    st.lists(st.integers(100, 999), unique=True),
    st.lists(st.integers(0, 9), min_size=1, max_size=4, unique=True),
    st.integers(1, 6),
)
def test_a_short_cycle_is_counted_whatever_came_before(earlier, cycle, times):
    assert repeats(earlier + cycle * times) == times


def test_progress_ends_a_streak():
    assert repeats([1, 1, 1, 2]) == 1
    assert repeats([]) == 0
    assert repeats([1, 2, 3, 4, 5] * 3) == 1

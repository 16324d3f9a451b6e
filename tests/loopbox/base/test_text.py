import re

from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.text import cut, readable, visible

ANYTHING = st.text(st.sampled_from("a\n\r\t\0\x1b[]0;m\x07\x9b\ud800\u202e🙂"), max_size=30)


def test_what_a_terminal_would_have_shown():
    assert readable(b"\x1b[31mred\x1b[0m\r\n10%\r50%\r100%\n\x1b]0;title\x07\xff") == "red\n100%\n\ufffd"
    assert visible("rm\x1b[2K\r") == r"rm\x1b[2K\r"


@given(ANYTHING)
def test_nothing_that_acts_on_a_terminal_is_left(text):
    for shown in (readable(text), visible(text)):
        assert re.fullmatch("[ -~\n\t🙂\ufffd]*", shown)


@given(st.integers(0, 3000), st.integers(0, 300))
def test_a_cut_is_within_its_limit_and_counts_truly(size, limit):
    short = cut("x" * size, limit)
    assert len(short) <= limit
    if gap := re.search(r"([\d,]+) characters cut", short):
        assert short.count("x") + int(gap[1].replace(",", "")) == size


def test_a_second_cut_counts_what_the_first_took():
    text = "x" * 100_000
    for limit in (8000, 7990, 500, 100):
        text = cut(text, limit)
        missing = int(text.partition("[... ")[2].split()[0].replace(",", ""))
        assert (len(text) <= limit, text.count("x") + missing) == (True, 100_000)

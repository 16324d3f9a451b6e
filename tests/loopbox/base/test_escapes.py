import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.escapes import Drawing


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[1;31mé\x1b[0m\x1b[?1049h\x1b(B\x1b7\r\n\x07", None),
        ("a\x1b]52;c;c3RvbGVu\x07b", "ab"),
        ("a\x1b]8;;x\x1b\\b\x1bP+q\x1b\\\x1b_Gf\x1b\\", "ab"),
        ("a\x1b[21tb\x1b[5i", "ab"),
        ("\x9d52;c;x\x9c\x05", "52;c;x"),
        ("\x1b\r]52;c;x\x07", "\r]52;c;x\x07"),
        ("\x1b\x1b]0;x\x07]0;y", "]0;y"),
    ],
)
def test_only_drawing_gets_through(written, shown):
    drawing, wanted = Drawing(), (written if shown is None else shown).encode()
    assert Drawing()(written.encode()) == wanted
    assert b"".join(drawing(bytes([byte])) for byte in written.encode()) == wanted


@given(st.lists(st.lists(st.sampled_from([*"\x1b\x1b[]P\\\x07;5tm (\n\x9b"]), max_size=12), max_size=6))
def test_every_escape_that_comes_out_is_whole(pieces):
    drawing = Drawing()
    for piece in pieces:
        shown = drawing("".join(piece).encode()).decode()
        assert not re.search("[\x1b\x9b]", re.sub(r"\x1b\[[0-?]*[ -/]*[]P\\m[]", "", shown))


def test_a_string_without_end_is_not_held_for_ever():
    drawing = Drawing()
    assert (drawing(b"\x1b]" + b"x" * 100_000)[:3], drawing(b"more")) == (b"", b"more")


def test_the_other_screen_is_left_only_if_it_is_shown():
    drawing, leaves = Drawing(), []
    for written in (b"", b"\x1b[?1049h", b"\x1b[?1049l"):
        drawing(written)
        leaves.append(b"?1049l" in drawing.ending())
    assert leaves == [False, True, False]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.agent.tools.editing import edit
from loopbox.agent.tools.rewriting import as_shown, rewrite
from loopbox.agent.tools.tool import CannotRun


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "x\ny\nz\n", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nmore", b"a\r\nmore\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", " b", b"a b\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "a\nb\nd\n", b"a\r\nb\nd\r\n"),
        (b"one\n" + b"\n" * 7 + b"caf\xe9\n", "one", "two", b"two\n" + b"\n" * 7 + b"caf\xe9\n"),
        (b"\xef\xbb\xbfone\n", "one", "two", b"\xef\xbb\xbftwo\n"),
        (b"keep  \nchange\t\nend", "keep\nchange\n", "keep\nchanged\n", b"keep  \nchanged\nend"),
        (b"a\nb", "a \nb ", "a \nc", b"a\nc"),
        (b"x = 1", "1", r"\1\g<0>", rb"x = \1\g<0>"),
    ],
)
def test_other_bytes_stay(before, old, new, after):
    assert edit(before, old, new, False)[0] == after


@pytest.mark.parametrize(
    ("data", "old", "new", "cause"),
    [
        ("one\n".encode("utf-16"), "one", "two", "UTF-16"),
        (b"caf\xe9 one", "one", "é", "not UTF-8"),
        (b"a\nb\na\n", "a", "c", r"2 times \(lines 1, 3\)"),
        (b"x\nx\nx\n", "x\nx\n", "y\n", "overlapping"),
        (b"a", "", "b", "empty"),
        (b"a", "a", "a", "same"),
        (b"a b", "   ", "c", "not found"),
        (b"top\ndef f(x):\n    return x\n", "def f(y):\n  return y", "", "(?s)line 2.*def f.x.:\n    return x"),
    ],
)
def test_refusals_name_the_cause(data, old, new, cause):
    with pytest.raises(CannotRun, match=cause):
        edit(data, old, new, False)


def test_replace_all():
    assert edit(b"a\nb\na\n", "a", "c", True) == (b"c\nb\nc\n", [1, 3])


@given(st.text("ab \n"), st.text("ab \n", min_size=1), st.text("abc \n"), st.text("ab \n"))
def test_an_exact_match_is_a_plain_replacement_with_either_line_end(head, old, new, tail):
    text = f"\n{head}{old}{tail}"
    for end in ("\n", "\r\n") if old != new else ():
        edited, _ = edit(text.replace("\n", end).encode(), old, new, True)
        assert edited.decode() == text.replace(old, new).replace("\n", end)


@given(st.lists(st.sampled_from([b"a", b"word", b"\n", b"\r\n", b"\r", b"\xe9", b"\xef\xbb\xbf", b"\x0c", b"\\x0c"])))
def test_writing_back_what_was_shown_changes_no_byte(pieces):
    data = b"x".join([b"".join(pieces), b""])
    assert rewrite(data, as_shown(data)) == data
    assert rewrite(data, "new\n" + as_shown(data)).endswith(data.removeprefix(b"\xef\xbb\xbf"))

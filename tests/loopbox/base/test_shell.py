import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.shell import commands, inner_scripts, unwrapped


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('a \'b c\' "d\\"e\\n" f\\ g#h # i', [["a", "b c", 'd"e\\n', "f g#h"]]),
        ("a && b || (c; d) | e `f`", [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]]),
        ("a 2>&1 >2024.log \\\n b", [["a", "2024.log", "b"]]),
        ("a 'b\nc; d'\ne", [["a", "b\nc; d"], ["e"]]),
        ("a <<-'X' <<Y | b\nc\n\tX\nd\nY\ne", [["a"], ["b"], ["e"]]),
        ("a '<<X' <<<b\nc", [["a", "<<X", "b"], ["c"]]),
        ("((n << 1))\na", [["n", "1"], ["a"]]),
        ("a 'open", [["a", "open"]]),
    ],
)
def test_commands(script, words):
    assert [command.words for command in commands(script) if command.words] == words


@given(st.lists(st.text("ab '\"\\\t<>(|;$`#-"), min_size=1))
def test_quoted_words_come_back(words):
    assert [command.words for command in commands(shlex.join(words))] == [words]


@pytest.mark.parametrize(
    ("script", "inner"),
    [("if A=1 timeout 1.5m /bin/env -i bash -lc 'a b' c", ["a b"]), ("sh <<X\na\nX", ["a\n"]), ("cat <<X\na\nX", [])],
)
def test_the_code_that_a_shell_is_given(script, inner):
    command = commands(script)[0]
    assert list(inner_scripts(unwrapped(command.words), command.stdin)) == inner

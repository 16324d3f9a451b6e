import os
import random

import pytest

from loopbox.workspaces.ignore import literal, match
from tests.support.repos import git, make_repo
from tests.workspaces.trees import plant

NAMES = ["a", "b", "ab", "a.c", "B1", "a b", "é", "[a]", "#a", "!a", "a ", "-"]
PIECES = [
    *["a", "b", "ab", "*", "*", "**", "?", "??", "a*", "*b", "*.c", "*a*", "[ab]", "[!a]", "[^a-b]*", "[]a]"],
    *["[[:upper:]][[:digit:]]", "\\[a]", "[a", "\\#a", "\\!a", "#a", "a\\ ", "a ", "a b", "é", "[a-]", "[b-a]", "a\\"],
]


def test_the_files_copied_are_the_ones_git_sees(tmp_path, record):
    choose = random.Random(1)

    def rule():
        body = "/".join(choose.choices(PIECES, k=choose.choice([1, 1, 2, 3])))
        return choose.choice(["", "", "!", "/", "!/"]) + body + choose.choice(["", "", "/", "\r"]) + "\n"

    repo = make_repo(tmp_path / "repo", {})
    for case in range(60):
        one, two, *rest = choose.sample(NAMES, 6)
        files = {f"{case}/{at}{name}": b"" for at in ("", f"{one}/", f"{one}/{two}/") for name in rest}
        for at in ("", f"{one}/"):
            files[f"{case}/{at}.gitignore"] = "".join(rule() for _ in range(5)).encode()
        plant(repo, files)
    expected = git(repo, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    assert 200 < len(expected) < 700
    assert record(repo).paths() == tuple(sorted(expected))


@pytest.mark.parametrize(("rule", "path"), [("*a" * 40 + "b", "a" * 250), ("**/a/" * 40 + "b", "a/" * 200 + "c")])
def test_no_rule_takes_exponential_time(rule, path):
    assert match(rule, path, False) is None


@pytest.mark.parametrize("path", ["a*", "[a]", "a ", "a\\b", "!a", "a\nb", os.fsdecode(b"\xff")])
def test_a_literal_rule_matches_its_path(path):
    assert match(literal(path), path, False)
    assert not match(literal(path), "ab", False)

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.base.errors import InputError
from loopbox.checks.globs import Globs, unprotect_flags, users_globs

FILES = ["calc.py", "b.py", "sub/calc.py", "pages/[slug].tsx", "app/[id]/page.tsx", "a,b.txt", "!x", "#y", "café.md"]
ROOTS = ["/srv/mono/pkg", "/workspace"]


def protected(*patterns, files=FILES, roots=ROOTS):
    globs = users_globs("protect", patterns, files, roots)
    return [file for file in [*files, "new/file.py", "new,.py"] if file in globs]


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("calc.py", ["calc.py", "sub/calc.py"]),
        ("/calc.py", ["calc.py"]),
        ("./calc.py", ["calc.py"]),
        ("sub/../calc.py", ["calc.py"]),
        ("sub//./calc.py", ["sub/calc.py"]),
        ("/srv/mono/pkg/calc.py", ["calc.py"]),
        ("/srv/mono/pkg/sub/", ["sub/calc.py"]),
        ("/srv/mono/pkg/s*/*.py", ["sub/calc.py"]),
        ("/workspace/calc.py", ["calc.py"]),
        ("pages/[slug].tsx", ["pages/[slug].tsx"]),
        ("app/[id]/*.tsx", ["app/[id]/page.tsx"]),
        ("[ab].py", ["b.py"]),
        ("a,b.txt", ["a,b.txt"]),
        ("!x", ["!x"]),
        ("#y", ["#y"]),
        ("new/file.py", ["new/file.py"]),
        ("/new/", ["new/file.py"]),
        ("/srv/mono/pkg/new/file.py", ["new/file.py"]),
        ("new\\,.py", ["new,.py"]),
    ],
)
def test_what_a_pattern_protects(pattern, files):
    assert protected(pattern) == files


@pytest.mark.parametrize("pattern", [".", "./", "/", "/srv/mono/pkg", "/srv/mono/pkg/"])
def test_the_root_protects_everything(pattern):
    assert protected(pattern) == protected("*")


def test_an_absolute_path_may_reach_the_repository_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    assert protected(f"{tmp_path}/link/calc.py", roots=[str(tmp_path.resolve() / "real")]) == ["calc.py"]


def test_a_later_negation_takes_paths_out():
    files = ["tests/a.py", "tests/b.txt", "c.txt"]
    assert protected("tests/", "!/workspace/tests/a.py", files=files) == ["tests/b.txt"]
    assert protected("*", "!*/", "!*.py", files=files) == ["tests/b.txt", "c.txt"]


@pytest.mark.parametrize(
    "pattern",
    [
        *("", " ", "!", "!calc.py", "../calc.py", "calc.py,b.py", "new.py, other.py", "*.{py,md}", "calc.py b.py"),
        *("sub\\calc.py", "calc.py/", "'calc.py'", "calc.py::test_a", "pkg/calc.py", "mono/pkg/sub/", "Calc.py"),
        *("cafe\u0301.md", "b.py/inner.py", "/tmp/elsewhere/calc.py"),
    ],
)
def test_what_can_match_nothing_is_refused(pattern):
    with pytest.raises(InputError) as caught:
        protected(pattern)
    assert caught.value.setting == "protect"


def test_a_near_miss_is_fine_beside_the_right_name():
    assert protected("b.py", "B.py") == ["b.py"]


PATHS = st.lists(st.text("ab*?[]!#\\ '\"$é-,{~", min_size=1), min_size=1, max_size=3).map("/".join).filter(str.strip)


@given(PATHS)
def test_a_paths_own_name_protects_it(path):
    assert path in users_globs("protect", [f"/repo/{path}"], [path], ["/repo"])
    assert path in users_globs("protect", [f"./{path}"], [path], ["/repo"])


@given(PATHS)
def test_the_advised_flag_frees_a_path_that_is_new(path):
    _, glob = shlex.split(unprotect_flags([path]))
    assert path in users_globs("unprotect", [glob], [])


def test_many_stars_take_no_time():
    assert "a" * 200 not in Globs(["*a" * 30 + "b"])

"""Other people's patches, made by the real programs."""

import codecs
import shutil
import subprocess

import pytest

from loopbox.base.errors import InputError
from loopbox.workspaces.patch import Patch
from tests.support.repos import git, make_repo
from tests.workspaces.trees import Link, Program, files_in, numbered, plant

BEFORE = {"src/a.py": numbered(n4=""), "dos é.txt": b"one\r\ntwo\r\n", "gone": b"gone\n", "open": b"a\nb"}
EDITS = {
    "src/a.py": numbered(n4="", n5="é"),
    "dos é.txt": b"one\r\n2\r\n",
    "gone": None,
    "open": b"a\nc",
    "n/new": b"n\n",
}
AFTER = {path: value for path, value in (BEFORE | EDITS).items() if value is not None}


def shell(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True).stdout


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sides")
    plant(folder / "old", BEFORE)
    plant(folder / "new", AFTER)
    plant(folder / "x/1", BEFORE)
    plant(folder / "x/2", AFTER)
    git(plant(make_repo(folder / "repo", BEFORE), EDITS), "add", "-A")
    git(folder / "repo", "commit", "-qm", "Fix\n\nNot this:\n--- a/open\n+++ b/open\n@@ -1 +1 @@\n-a\n+z")
    return folder


@pytest.fixture
def baseline(sides, record):
    return record(sides / "old")


@pytest.mark.parametrize(
    "command",
    [
        "git -C repo diff HEAD~",
        "git -C repo diff --no-prefix HEAD~",
        "git -C repo diff --color=always HEAD~",
        "git -C repo diff -U0 HEAD~",
        "git -C repo -c diff.mnemonicPrefix=true -c core.quotePath=false diff HEAD~",
        "git -C repo show",
        "git -C repo format-patch -1 --stdout",
        "git diff --no-index old new",
        "diff -ruN old new",
        "TZ=America/St_Johns diff -ruN x/1 x/2",
        'diff -ruN "$PWD/old" "$PWD/new"',
        "cd new && diff -ruN ../old .",
    ],
)
def test_each_way_to_make_a_patch(sides, baseline, checkout, command):
    assert files_in(checkout(baseline, baseline.adopt(shell(sides, command)))) == AFTER


def as_windows_text(data):
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


SAVED = {
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "CR added": lambda data: data.replace(b"\n", b"\r\n"),
    "CRLF": as_windows_text,
    "LF": lambda data: data.replace(b"\r\n", b"\n"),
    "CR": lambda data: as_windows_text(data).replace(b"\n", b""),
    "PowerShell": lambda data: as_windows_text(data).decode().encode("utf-16"),
    "UTF-16 BE": lambda data: data.decode().encode("utf-16-be"),
    "no last newline": lambda data: data[:-1],
    "spaces trimmed": lambda data: data.replace(b"\n \n", b"\n\n"),
    "in a message": lambda data: b"Try this:\n\n```diff\n" + data + b"```\n\n- and tell me\n",
}


@pytest.mark.parametrize("saved", SAVED)
def test_each_way_to_save_one(sides, baseline, saved):
    data = shell(sides, "git -C repo diff HEAD~")
    assert baseline.adopt(SAVED[saved](data)) == baseline.adopt(data)


@pytest.mark.parametrize(
    "names", ["src/a.py.orig src/a.py", "./src/a.py src/a.py.new", '"$PWD"/src/a.py.orig src/a.py']
)
def test_a_diff_against_a_backup(tmp_path, baseline, names):
    old, new = (name.rpartition("/")[2] for name in names.split())
    folder = plant(tmp_path / "mine", {f"src/{old}": BEFORE["src/a.py"], f"src/{new}": AFTER["src/a.py"]})
    patch = baseline.adopt(shell(folder, f"diff -u {names}"))
    assert (patch.paths, baseline.read("src/a.py", patch)) == (("src/a.py",), AFTER["src/a.py"])


@pytest.mark.parametrize("command", ["diff -ruN old new", "git diff --no-index --no-prefix /dev/null b/file"])
def test_a_patch_that_only_adds(tmp_path, baseline, command):
    plant(tmp_path / "old", {})
    plant(tmp_path, {"new/b/file": b"x\n", "b/file": b"x\n"})
    assert baseline.adopt(shell(tmp_path, command)).paths == ("b/file",)


def test_a_series(sides, tmp_path, baseline, checkout):
    repo = shutil.copytree(sides / "repo", tmp_path / "repo")
    for step in (
        {"src/a.py": None, "b c.py": AFTER["src/a.py"], "n/new": None, "bin": b"\0\1"},
        {"b c.py": Program(numbered(n4="", n5="again")), "gone": Link("open"), "bin": b"\0\2", "e mpty": b""},
    ):
        git(plant(repo, step), "add", "-A")
        git(repo, "commit", "-qm", "Step")
    data = shell(repo, "git format-patch -3 --stdout --cover-letter")
    assert files_in(checkout(baseline, baseline.adopt(data))) == files_in(repo)


def test_a_patch_made_at_the_top_fits_a_subfolder(sides, record):
    baseline = record(sides / "repo/src", ref="HEAD~")
    assert baseline.adopt(shell(sides, "git -C repo diff HEAD~ -- src")).paths == ("a.py",)


def test_an_empty_patch(baseline):
    assert baseline.adopt(b"") == baseline.adopt(codecs.BOM_UTF8 + b"\r\n") == Patch()


def new_file(name, mode="100644"):
    return f"diff --git a/{name} b/{name}\nnew file mode {mode}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+x\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello\n", "not a patch"),
        (new_file("../out"), "outside the tree"),
        (new_file("src/../../out"), "outside the tree"),
        ("--- /dev/null\n+++ /out\n@@ -0,0 +1 @@\n+x\n", "outside the tree"),
        ("--- ../gone\n+++ ../gone\n@@ -1 +1 @@\n-gone\n+x\n", "outside the tree"),
        ("diff --git a/gone b/../out\nrename from gone\nrename to ../out\n", "outside the tree"),
        (new_file(".git/hooks/pre-commit"), r"into \.git"),
        (new_file("src/.GIT/config"), r"into \.git"),
        (new_file("link", "120000") + new_file("link/file"), "through a link"),
        (new_file("module", "160000"), "submodule"),
        (new_file("x" * 300), "too long"),
        (new_file("gone"), "does not apply to gone"),
        (new_file("gone/file"), "does not apply to gone"),
        (new_file("src"), "does not apply to src"),
        (new_file("ok") + "--- a/gone\n+++ b/gone\n@@ -1 +1 @@\n-other\n+x\n", r"does not apply to gone \("),
        ("--- a/none\n+++ b/none\n@@ -1 +1 @@\n-a\n+b\n", "does not apply to none"),
        ("--- a/gone\n+++ b/gone\n@@ -1 +1 @@\n-was\n+gone\n", "already has this patch"),
        ("--- a/gone\n+++ b/gone\n@@ -1,3 +1,3 @@\n-gone\n+x\n", "cut short"),
        ("--- a/gone\n+++ b/gone\n@@ -1 +1 @@\n-gone\n+x\n+lost\n", "line 6 .*line counts are wrong"),
        ("diff --git a/b b/b\nindex 1..2 100644\nBinary files a/b and b/b differ\n", "git diff --binary"),
        (new_file("a", "1oo644"), "damaged where it changes a"),
        ("diff --git a/b b/b\nnew file mode 100644\nGIT binary patch\nliteral 2x\n", "line 4 .*its binary data"),
        ("diff --cc gone\n", "shows a merge"),
        (new_file("link", "120000").replace("+x", "+\0"), "no file system can hold"),
    ],
)
def test_refusals(baseline, text, message):
    with pytest.raises(InputError, match=message):
        baseline.adopt(text.encode())


def test_a_patch_through_a_link_of_the_source(tmp_path, record):
    baseline = record(plant(tmp_path / "source", {"link": Link("..")}))
    with pytest.raises(InputError, match="through a link"):
        baseline.adopt(new_file("link/file").encode())


def test_the_size_limit(baseline):
    with pytest.raises(InputError, match="--max-patch-size"):
        baseline.adopt(new_file("a").encode(), max_bytes=50)

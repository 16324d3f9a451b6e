import pytest

from loopbox.base.errors import InputError
from loopbox.workspaces.patch.diffs import parse
from loopbox.workspaces.patch.placing import OutsideSource, placed
from loopbox.workspaces.store.objects import TreeEntry
from tests.workspaces.trees import plant


def edit(name, old="a/", new="b/", index=""):
    header = f"diff --git {old}{name} {new}{name}\n{index}"
    return f"{header}--- {old}{name}\n+++ {new}{name}\n@@ -1 +1 @@\n-a\n+b\n"


def add(name):
    return f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+b\n"


def move(old, new):
    return f"diff --git a/{old} b/{new}\nrename from {old}\nrename to {new}\n"


def paths(text, files, prefix=""):
    entries = {path: TreeEntry(0o100644, str(n) * 40) for n, path in enumerate(files.split())}
    return " ".join(path for section in placed(parse(text.encode()), entries, prefix) for path in section.paths)


@pytest.mark.parametrize(
    ("text", "files", "expected"),
    [
        (edit("svc/x") + edit("svc/README"), "x README", "x README"),
        (edit("x") + edit("README"), "x README", "x README"),
        (add("b/svc/new"), "x", "new"),
        (move("svc/x", "svc/y"), "x", "x y"),
        (edit("svc/svc/x"), "svc/x", "svc/x"),
        (edit("svc/x") + edit("README"), "svc/x README", "svc/x README"),
        (edit("svc/x", index="index 0000..9999\n"), "x svc/x", "x"),
        (edit("svc/x", index="index 1111..9999\n"), "x svc/x", "svc/x"),
    ],
)
def test_a_subfolder_takes_names_from_the_top_or_from_itself(text, files, expected):
    assert paths(text, files, "svc") == expected


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (edit("svc/x") + edit("README"), "x README"),
        (add("b/svc/new") + edit("README"), "README"),
        (edit("svc/x") + add("b/README"), "x"),
        (move("svc/x", "README"), "x"),
        (edit("svc/svc/x") + edit("svc/y") + edit("README"), "svc/x y README"),
    ],
)
def test_a_patch_from_the_top_may_not_leave_the_subfolder(text, files):
    with pytest.raises(OutsideSource) as refused:
        paths(text, files, "svc")
    assert refused.value.paths == ("README",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (edit("x") + edit("src/y", "", ""), "x src/y"),
        (edit("src/y") + edit("x", "k/1/", "k/2/"), "src/y x"),
        (edit("x") + add("src/new"), "x src/new"),
        (edit("project/x", "", "") + edit("project/src/y", "", ""), "x src/y"),
        (edit("x", "", "") + move("src/y", "src/z"), "x src/y src/z"),
        (edit("x", "a/old/", "b/new/") + move("old/y", "new/z"), "x y z"),
    ],
)
def test_each_part_loses_its_own_labels_and_no_more(text, expected):
    assert paths(text, "x y src/y") == expected


def test_a_short_name_is_not_spared_the_strip_level(tmp_path, record):
    baseline = record(plant(tmp_path / "source", {"x": b"a\n", "README": b"a\n"}))
    with pytest.raises(InputError):
        baseline.adopt((edit("project/x", "", "") + edit("README", "", "")).encode())

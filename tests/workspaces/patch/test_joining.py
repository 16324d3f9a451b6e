"""Joined hunks must give what git gives for the hunks as they were."""

import random
import subprocess

import pytest

from loopbox.base.errors import InputError
from loopbox.workspaces.git import Git
from loopbox.workspaces.patch.diffs import parse
from loopbox.workspaces.patch.joining import joined
from tests.workspaces.trees import apply_to, plant


def lines(kind, count=2000):
    return [b"line %d\n" % (n if kind == "distinct" else n % 7) for n in range(count)]


def changed(old, seed):
    chance, new = random.Random(seed), list(old)
    for n in reversed(range(0, len(old), 12)):
        new[n : n + chance.randrange(3)] = [b"new %d\n" % n] * chance.randrange(1, 3)
    return new


def diff(folder, old, new, context=3):
    plant(folder, {"a/f": old, "b/f": new})
    return subprocess.run(["diff", f"-U{context}", "a/f", "b/f"], cwd=folder, capture_output=True).stdout


def hunks(section):
    return sum(line.startswith(b"@@") for line in section.body)


@pytest.mark.parametrize(
    ("kind", "context", "moved", "ends"),
    [
        ("distinct", 3, b"", (b"", b"")),
        ("distinct", 3, b"moved\n" * 5, (b"no end", b"nor here")),
        ("distinct", 0, b"", (b"", b"no end")),
        ("repeated", 3, b"", (b"no end", b"")),
    ],
)
def test_many_hunks_become_one(tmp_path, record, kind, context, moved, ends):
    old, new = b"".join(lines(kind)) + ends[0], b"".join(changed(lines(kind), context)) + ends[1]
    top = b"top\n" * 4
    data = diff(tmp_path, top + old, top + new, context)
    [section] = parse(data)
    assert hunks(section) > 100
    assert hunks(joined(section, moved + top + old)) == 1
    assert hunks(joined(section, moved + top + new, reverse=True)) == 1
    baseline = record(plant(tmp_path / "source", {"f": moved + top + old}))
    assert baseline.read("f", baseline.adopt(data)) == moved + top + new


def test_one_hunk_that_does_not_fit_refuses_them_all(tmp_path, record):
    old = b"".join(lines("distinct"))
    data = diff(tmp_path, old, b"".join(changed(lines("distinct"), 0)))
    with pytest.raises(InputError):
        record(plant(tmp_path / "source", {"f": old.replace(b"line 1199\n", b"other\n")})).adopt(data)


def test_git_is_never_handed_many_hunks(tmp_path, record, monkeypatch):
    """It moves the whole file for each, so 20,000 take half a minute."""
    old, new = b"".join(lines("distinct")), b"".join(changed(lines("distinct"), 0))
    source = plant(tmp_path / "source", {"f": old})
    data, baseline, handed, write = diff(tmp_path, old, new), record(source), [], Git.write

    def watched(git, output, *args, **options):
        handed.append(options.get("stdin", b"").count(b"\n@@ "))
        write(git, output, *args, **options)

    monkeypatch.setattr(Git, "write", watched)
    apply_to(source, baseline, baseline.adopt(data).data)
    assert ((source / "f").read_bytes(), max(handed)) == (new, 1)

"""A project with its checks, on real boxes, and patches for it written as `{path: content}`."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.tree import remove_tree, write_inside
from loopbox.checks.checker import Checker
from loopbox.checks.spec import Check
from loopbox.images.ecosystems import caches
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.copies import Copies
from loopbox.workspaces.source import Source

BUGGY = """\
def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
"""
FIXED = """\
def median(values):
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
"""
TESTS = """\
import pytest
from stats import median

def test_even():
    assert median([1, 2, 3, 4]) == 2.5

@pytest.mark.parametrize("values", [[2], [1, 2, 3]], ids=["one", "three"])
def test_odd(values):
    assert median(values) == 2

@pytest.mark.skip(reason="an old skip")
def test_later():
    assert median([]) is None
"""
UNITTESTS = """\
import unittest
from stats import median

class Median(unittest.TestCase):
    def test_even(self):
        for values in [1, 2, 3, 4], [2, 3]:
            with self.subTest(values):
                self.assertEqual(median(values), 2.5)

    def test_odd(self):
        self.assertEqual(median([1, 2, 3]), 2)

    @unittest.skip("an old skip")
    def test_later(self):
        self.assertIsNone(median([]))

if __name__ == "__main__":
    unittest.main()
"""
PYPROJECT = '[project]\nname = "stats"\nversion = "1"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
PROJECT = {"stats.py": BUGGY, "tests/test_stats.py": TESTS, "pyproject.toml": PYPROJECT, ".gitignore": "local*\n"}
UNITTEST_PROJECT = {"stats.py": BUGGY, "test_stats.py": UNITTESTS}
FIX = {"stats.py": FIXED}
PYTEST = "python -m pytest"


@dataclass
class Link:
    target: str


def edit(folder, files):
    """None removes a path. A text that starts with `#!` is executable."""
    for name, content in files.items():
        path = folder / name
        if content is None or isinstance(content, Link):
            remove_tree(path)
        if isinstance(content, Link):
            path.parent.mkdir(parents=True, exist_ok=True)
            os.symlink(content.target, path)
        elif content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            write_inside(folder, name, data, 0o755 if data.startswith(b"#!") else 0o644)


class Project:
    def __init__(self, folder, files):
        self.folder = folder
        (folder / "source").mkdir()
        edit(folder / "source", files)
        self.baseline, _ = Baseline.record(Source(str(folder / "source"), caches=caches()), folder / "git", Deadline())
        self.copies = Copies(self.baseline, folder / "scratch")

    def patch(self, files):
        tree = Path(tempfile.mkdtemp(dir=self.folder))
        self.baseline.checkout(tree, deadline=Deadline())
        edit(tree, files)
        return self.baseline.patch(tree, deadline=Deadline())


def slow_except(names, cases):
    assert set(names) <= set(cases)
    return [
        pytest.param(*case, id=name, marks=[pytest.mark.slow] * (name not in names)) for name, case in cases.items()
    ]


def as_checks(checks):
    return [Check(id=f"c{n}", cmd=check) if isinstance(check, str) else check for n, check in enumerate(checks)]


class Bench(Project):
    def __init__(self, folder, engine, policy, files, checks, options):
        super().__init__(folder, files)
        self.checks, self.options, self.boxes = as_checks(checks), options, 0
        self._engine, self._policy = engine, policy

    @contextmanager
    def open_box(self, tree, deadline):
        self.boxes += 1
        with self._engine.open(tree, self._policy, deadline) as box:
            yield box

    def checker(self, **options):
        return Checker(self.checks, self.baseline, self.open_box, self.copies, **self.options | options)

    @cached_property
    def before(self):
        return self.checker().before(Deadline())

    def after(self, files, **options):
        judgement = self.checker(**options).after(self.patch(files), self.before, Deadline())
        assert len(list((self.folder / "scratch").glob("*"))) <= 1
        return judgement


def benches(engine, image, tmp_path_factory):
    """Equal projects share one bench, and so one run of the checks on the baseline."""
    made = {}

    def bench(files, *checks, policy=None, **options):
        key = repr((files, checks, policy, options))
        if key not in made:
            rules = Policy(image, "checks-test", **policy or {})
            made[key] = Bench(tmp_path_factory.mktemp("bench"), engine, rules, files, checks, options)
        return made[key]

    return bench

import itertools

import pytest

from loopbox.base.deadline import Deadline
from loopbox.images.ecosystems import caches
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.source import Source


@pytest.fixture
def fresh(tmp_path):
    """Gives paths at which there is nothing yet."""
    numbers = itertools.count()
    return lambda: tmp_path / f"scratch-{next(numbers)}"


@pytest.fixture
def record(fresh):
    return lambda location, **options: Baseline.record(
        Source(str(location), caches=caches(), **options), fresh(), Deadline()
    )[0]


@pytest.fixture
def checkout(fresh):
    def checkout(baseline, patch=None, **options):
        folder = fresh()
        baseline.checkout(folder, patch, deadline=Deadline(), **options)
        return folder

    return checkout


@pytest.fixture
def trap(tmp_path):
    """A program that must not run. It leaves a file if it does."""
    program, sprung = tmp_path / "trap", tmp_path / "sprung"
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {sprung}\n')
    program.chmod(0o755)
    yield program
    assert not sprung.exists(), sprung.read_text()

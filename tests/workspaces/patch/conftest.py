import pytest

from tests.support.repos import make_repo
from tests.workspaces.patch.sample import BEFORE, EDITS
from tests.workspaces.trees import patch_of, plant


@pytest.fixture
def work(fresh, record, checkout):
    """`work(source, edits)` gives a run's baseline and patch. The source is a folder, or its files."""

    def work(source, edits, **options):
        baseline = record(plant(fresh(), source) if isinstance(source, dict) else source, **options)
        return baseline, patch_of(baseline, plant(checkout(baseline), edits)).data

    return work


@pytest.fixture
def run(work):
    return work(BEFORE, EDITS)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return make_repo(tmp_path / "repo", BEFORE)

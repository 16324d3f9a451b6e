import pytest

from tests.support.runs import broken_repo


@pytest.fixture
def broken(tmp_path):
    """A repository whose state.txt must say `fixed`."""
    return broken_repo(tmp_path / "broken")

import pytest

from tests.loopbox.checks.bench import benches


@pytest.fixture(scope="session")
def bench(engine, image, tmp_path_factory):
    return benches(engine, image, tmp_path_factory)

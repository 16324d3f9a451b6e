import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from loopbox.deadline import Deadline
from loopbox.errors import SandboxError
from tests.support.needs import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# No test may reach a real model, or read the settings of whoever runs it.
for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_", "LOOPBOX_"))]:
    del os.environ[name]
os.environ["LOOPBOX_CACHE"] = str(Path(__file__).parent.parent / ".cache" / "tests")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("LOOPBOX_HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    return folder


@pytest.fixture(scope="session")
def docker_engine():
    from loopbox.sandbox.engines import connect

    try:
        engine = connect("docker")
    except SandboxError as error:
        missing(f"a Docker engine ({error})")
    with closing(engine):
        yield engine


@pytest.fixture(scope="session")
def engine(docker_engine):
    """For tests that any engine should pass."""
    return docker_engine


@pytest.fixture(scope="session")
def image(engine):
    """The default image, built if need be. Ask for it in every test that opens a box."""
    from loopbox.images.resolve import resolve_image

    return resolve_image(engine, "python", Deadline(), print)

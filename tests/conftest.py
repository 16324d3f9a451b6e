import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from tests.support.needs import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# No test may reach a real model, or read the settings of whoever runs it.
for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_", "LOOPBOX_"))]:
    del os.environ[name]
os.environ["LOOPBOX_CACHE"] = str(Path(__file__).parent.parent / ".cache" / "tests")


def _docker_answers():
    from loopbox.sandbox.engines import connect

    try:
        connect("docker").close()
    except SandboxError:
        return False
    return True


ENGINE = "docker" if sys.platform != "linux" or os.environ.get("CI") or _docker_answers() else "bubblewrap"
if ENGINE != "docker":
    os.environ["LOOPBOX_ENGINE"] = ENGINE


def pytest_terminal_summary(terminalreporter):
    if ENGINE != "docker":
        terminalreporter.write_line(f"No Docker engine answers, so boxes were opened with {ENGINE}.")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("LOOPBOX_HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    return folder


def _connected(name, wanted):
    from loopbox.sandbox.engines import connect

    try:
        found = connect(name)
    except SandboxError as error:
        missing(f"{wanted} ({error})")
    with closing(found):
        yield found


@pytest.fixture(scope="session")
def docker_engine():
    yield from _connected("docker", "a Docker engine")


@pytest.fixture(scope="session")
def bubblewrap_engine():
    yield from _connected("bubblewrap", "bubblewrap")


@pytest.fixture(scope="session")
def engine():
    """For tests that any engine should pass: Docker if there is one, else bubblewrap."""
    yield from _connected(ENGINE, "an engine")


@pytest.fixture(scope="session")
def image(engine):
    """The default image, built if need be. Ask for it in every test that opens a box."""
    from loopbox.images.resolve import resolve_image

    return resolve_image(engine, "python", Deadline(), print)

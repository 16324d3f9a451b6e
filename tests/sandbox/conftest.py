import pytest

from loopbox.base.deadline import Deadline
from tests.support.boxes import Place
from tests.support.busybox import busybox_images


@pytest.fixture(scope="session")
def make_image(docker_engine):
    with busybox_images(docker_engine) as make:
        yield make


@pytest.fixture(scope="session")
def on_busybox(docker_engine, make_image):
    return Place(docker_engine, make_image())


@pytest.fixture(scope="session")
def on_docker(docker_engine):
    from loopbox.images.resolve import resolve_image

    return Place(docker_engine, resolve_image(docker_engine, "python", Deadline(), print))


@pytest.fixture(scope="session")
def on_bubblewrap(bubblewrap_engine):
    return Place(bubblewrap_engine, "ignored")


@pytest.fixture(scope="session", params=["docker", "busybox", "bubblewrap"])
def anywhere(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture(scope="session", params=["docker", "bubblewrap"])
def with_tools(request):
    """Where there is bash, git and Python."""
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"

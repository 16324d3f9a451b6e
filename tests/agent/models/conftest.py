from contextlib import ExitStack, closing

import pytest

from loopbox.agent.models import retry
from tests.agent.models.talking import Talk
from tests.support.server import WIRES, Server


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.0005)


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda *args, **options: stack.enter_context(Server(*args, **options))


@pytest.fixture
def talk(stack, serve):
    """Connect to a server, or to a new one that follows a script."""

    def start(server, wire="chat", **settings):
        server = server if isinstance(server, Server) else serve(server)
        settings = {"model": server.model(wire), "base_url": server.url} | settings
        return stack.enter_context(closing(Talk(server, **settings)))

    return start


@pytest.fixture
def env(monkeypatch):
    def put(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return put

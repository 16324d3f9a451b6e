import os
from contextlib import suppress

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import SandboxError
from loopbox.images.cache import cached_setups, remove_setup
from loopbox.images.resolve import resolve_image
from tests.support.busybox import busybox_images


@pytest.fixture(scope="session")
def small_image(docker_engine):
    """Saving a set-up compares every file of its image, on some engines. Its `npm` only says that it was run."""
    with busybox_images(docker_engine) as make:
        yield make(files={"bin/npm": b"#!/bin/sh\necho npm >>/opt/order\n", "etc/motd": b"", "opt/order": b""})


@pytest.fixture(scope="session")
def shipped(docker_engine):
    """Gives a shipped image's reference. Builds wait on the one cache that all workers share."""
    shared = os.environ["LOOPBOX_CACHE"]

    def resolve(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LOOPBOX_CACHE", shared)
            return resolve_image(docker_engine, name, Deadline(), print)

    return resolve


@pytest.fixture
def own_cache(docker_engine, shipped, tmp_path_factory, monkeypatch):
    """No set-up is cached yet, and those that the test makes are removed."""
    shipped("python")
    monkeypatch.setenv("LOOPBOX_CACHE", str(tmp_path_factory.mktemp("cache")))
    yield
    for setup in cached_setups(docker_engine):
        with suppress(SandboxError):
            remove_setup(docker_engine, setup)

"""Build the shipped images ahead of the tests."""

from contextlib import closing

from loopbox.base.deadline import Deadline
from loopbox.images.recipe import NAMES
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.engines import connect

if __name__ == "__main__":
    with closing(connect("docker")) as engine:
        for name in NAMES:
            resolve_image(engine, name, Deadline(), print)

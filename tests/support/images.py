"""Build the default image ahead of the tests. Only slow tests need the others."""

from contextlib import closing

from loopbox.base.deadline import Deadline
from loopbox.images.recipe import DEFAULT
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.engines import connect

if __name__ == "__main__":
    with closing(connect("docker")) as engine:
        resolve_image(engine, DEFAULT, Deadline(), print)

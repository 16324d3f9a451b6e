"""Build the shipped images ahead of the tests."""

from contextlib import closing

from loopbox.base.deadline import Deadline
from loopbox.images.recipe import shipped_names
from loopbox.images.resolve import resolve_image
from loopbox.sandbox.engines import connect

if __name__ == "__main__":
    with closing(connect("docker")) as engine:
        for name in shipped_names():
            resolve_image(engine, name, Deadline(), print)

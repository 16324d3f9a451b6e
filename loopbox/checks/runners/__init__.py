"""The test runners whose tests are counted. Each module here that holds a `TestRunner` adds one."""

from functools import cache

from loopbox.base.discovery import declared_in

from .base import TestRunner


@cache
def all_runners() -> tuple[TestRunner, ...]:
    return declared_in(__name__, TestRunner)

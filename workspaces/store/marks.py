"""Knowing a file to be unchanged without reading it. No program can set an inode or a ctime."""

import os
from collections.abc import Callable
from operator import attrgetter

Mark = tuple[int, ...]

mark: Callable[[os.stat_result], Mark] = attrgetter(
    "st_dev", "st_ino", "st_ctime_ns", "st_mtime_ns", "st_size", "st_mode"
)


def settled(status: os.stat_result, now: int) -> bool:
    """Whether a later write must give another ctime. Some file systems count in whole seconds."""
    return status.st_ctime_ns < now - (50_000_000 if status.st_ctime_ns % 10**9 else 2_100_000_000)

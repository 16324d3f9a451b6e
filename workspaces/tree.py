"""Moved to `loopbox.base.tree`."""

from loopbox.base.tree import *  # noqa: F403

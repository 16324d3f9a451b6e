"""Jest, watched from within, so that its reporters and options stay as they are."""

import re

from . import records
from .base import TestRunner
from .node_watcher import in_every_node

RUNNER = TestRunner(
    name="jest",
    watch=lambda check, asked: in_every_node(check, "on_load/jest.cjs", "node_jest.cjs"),
    read=records.read,
    summary=re.compile(r"(?m)^Tests: +.*\d+ total$"),
)

"""`node --test`, which gets one more reporter."""

import re

from . import records
from .base import TestRunner
from .node_watcher import in_every_node

RUNNER = TestRunner(
    name="node",
    watch=lambda check, asked: in_every_node(check, "reporter.cjs", "node_test.cjs"),
    read=records.read,
    summary=re.compile(r"(?m)^[#\u2139] duration_ms [\d.]+$"),
)

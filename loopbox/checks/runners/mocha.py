"""Mocha, watched from within, so that its reporter and options stay as they are."""

import re

from . import records
from .base import TestRunner
from .node_watcher import in_every_node

RUNNER = TestRunner(
    name="mocha",
    watch=lambda check, asked: in_every_node(check, "on_load/mocha.cjs", "node_mocha.cjs"),
    read=records.read,
    summary=re.compile(r"(?m)^ +\d+ passing \(\d+(ms|s|m)\)$"),
)

"""unittest's text runner, and the runners that are built on it, such as Django's."""

import re

from . import python_watcher, records
from .base import TestRunner

RUNNER = TestRunner(
    name="unittest",
    watch=lambda check, asked: python_watcher.on_import("unittest", "loopbox_unittest.py", check, asked),
    read=records.read,
    summary=re.compile(r"^Ran \d+ tests? in", re.MULTILINE),
)

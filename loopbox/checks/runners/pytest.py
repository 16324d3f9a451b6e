"""pytest, watched by a plugin that needs no option and no entry point."""

import re

from . import python_watcher, records
from .base import TestRunner

RUNNER = TestRunner(
    name="pytest",
    watch=lambda check, asked: python_watcher.on_import("_pytest.config", "loopbox_pytest.py", check, asked),
    read=records.read,
    summary=re.compile(r"(?m)^(=+ )?\d+ (passed|failed)\b.* in [\d.]+ ?s"),
)

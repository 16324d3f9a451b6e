"""Minitest, also under Rake and Rails, watched from within."""

import re

from . import records
from .base import TestRunner
from .ruby_watcher import on_class

RUNNER = TestRunner(
    name="minitest",
    watch=lambda check, asked: on_class(check, "Minitest::CompositeReporter", "ruby_minitest.rb"),
    read=records.read,
    summary=re.compile(r"(?m)^\d+ runs, \d+ assertions, "),
)

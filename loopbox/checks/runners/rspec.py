"""RSpec, watched from within, so that its formatters stay as they are."""

import re

from . import records
from .base import TestRunner
from .ruby_watcher import on_class

RUNNER = TestRunner(
    name="rspec",
    watch=lambda check, asked: on_class(check, "RSpec::Core::Reporter", "ruby_rspec.rb"),
    read=records.read,
    # parallel_tests adds up its processes in the same words, and then says how long they took.
    summary=re.compile(r"(?m)^\d+ examples?, \d+ failures?(?!.*\n\nTook \d)"),
)

"""Maven's Surefire and Failsafe."""

import re

from loopbox.checks.spec import Check

from . import jvm_reports
from .base import Asked, TestRunner, Watch


def _watch(check: Check, asked: Asked) -> Watch | None:
    """Maven leaves out every module that depends on one with a failing test, unless it is told to go on."""
    start = 'export MAVEN_OPTS="-Dmaven.test.failure.ignore=true ${MAVEN_OPTS-}"' if asked.keep_going else ""
    return jvm_reports.watching(check, asked, "surefire", "*/target/*-reports/TEST-*.xml", start, {})


RUNNER = TestRunner(
    name="surefire",
    watch=_watch,
    read=jvm_reports.read,
    summary=re.compile(r"(?m)Tests run: [1-9]\d*, Failures: \d+, Errors: \d+, Skipped: \d+$"),
    unbuilt=re.compile(r"(?m)^\[ERROR\] Failed to execute goal \S+ \S+ on project (\S+): Compilation failure"),
)

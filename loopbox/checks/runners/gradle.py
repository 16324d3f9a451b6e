"""Gradle. A start-up script sees to it that each test task runs, and writes its report."""

import re

from loopbox.checks.spec import Check

from . import jvm_reports
from .base import Asked, TestRunner, Watch

_INIT = """\
if (System.getenv("LOOPBOX_COUNT_TESTS") != "0") gradle.projectsEvaluated {
    it.allprojects {
        tasks.withType(Test) {
            outputs.upToDateWhen { false }
            outputs.cacheIf { false }
            def xml = reports.junitXml
            xml.hasProperty("required") ? xml.required.set(true) : xml.setEnabled(true)
            ignoreFailures = ignoreFailures || %s
        }
    }
}
"""
_START = """\
loopbox_place=${GRADLE_USER_HOME:-$HOME/.gradle}
mkdir -p "$loopbox_place/init.d" && cp "$loopbox_folder/init.gradle" "$loopbox_place/init.d/loopbox.gradle" &&
    export GRADLE_USER_HOME="$loopbox_place"
"""


def _watch(check: Check, asked: Asked) -> Watch | None:
    files = {"init.gradle": _INIT % str(asked.keep_going).lower()}
    return jvm_reports.watching(check, asked, "gradle", "*/test-results/*TEST-*.xml", _START, files)


RUNNER = TestRunner(
    name="gradle",
    watch=_watch,
    read=jvm_reports.read,
    summary=re.compile(r"(?m)^(> Task )?(:[\w.-]+)*:test( UP-TO-DATE| FROM-CACHE| FAILED)?$"),
    unbuilt=re.compile(r"(?m)^Execution failed for task '([\w:.-]*:compile\w*)'"),
)

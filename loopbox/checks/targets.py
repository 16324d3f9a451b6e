"""The tests that a patch sets out to pass, and where they failed."""

import re
from collections.abc import Collection, Sequence

from loopbox.images.ecosystems.base import Targets
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch

from .edits import read_edits
from .filetypes import language_of
from .judges import Judges
from .results import CheckResult, file_of

_MOST_FILES = 50


def targets_of(
    patch: Patch, baseline: Baseline, judges: Judges, before: Sequence[CheckResult], changed_tests: Collection[str]
) -> Targets:
    failing: dict[str, set[str] | None] = {}
    for result in before:
        if not result.tests:
            failing |= dict.fromkeys(sorted(judges.reach.scripts) if not result.passed else ())
            continue
        failing |= dict.fromkeys(result.tests.uncollected)
        for function in result.tests.failing:
            file = file_of(function)
            for path in [file] if file in judges.paths else (*result.tests.judges, *result.tests.inline):
                if (names := failing.setdefault(path, set())) is not None:
                    names.add(_last_name(function))
    brought: dict[str, set[str]] = {}
    if changed_tests:
        edits = read_edits(patch, baseline, changed_tests, (), ())
        for function in filter(edits.rewritten, edits.new.tests):
            brought.setdefault(file_of(function), set()).add(_last_name(function))
    readable = [path for path in failing if path in judges.paths and language_of(path)]
    return Targets(
        [(baseline.read(path) or b"", failing[path]) for path in readable[:_MOST_FILES]],
        [(baseline.read(path, patch) or b"", brought[path]) for path in list(brought)[:_MOST_FILES]],
    )


def _last_name(function: str) -> str:
    return re.split(r"::|\.", function)[-1]


def failed_at(path: str, before: Sequence[CheckResult]) -> set[int]:
    """The lines of a file that the stacks of failing checks name."""
    place = re.compile(rf'(?<![\w.-]){re.escape(path)}(?::|", line )(\d{{1,9}})')
    return {int(line) for result in before if not result.passed for line in place.findall(result.output)}

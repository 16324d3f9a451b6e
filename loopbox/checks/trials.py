"""Quick runs of the visible checks, to see why they fail and whether a change would help. They give no verdict.

Each is in a fresh box, so a change that is tried leaves nothing behind. Hidden checks take no part: a change picked
from many because it passes them would be fitted to them.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from loopbox.base.deadline import Deadline
from loopbox.workspaces.patch import Patch

from . import reruns
from .boxes import CheckBoxes, Version
from .changed_files import changed_file
from .results import Cases, CheckResult, Place, Tests, Trace, file_of
from .runners.base import Asked
from .unrun import unrun_lines

_MOST_FAILING, _MOST_PASSING = 30, 60
_UNKNOWN_SECONDS = 30
"""For a check whose time on good code is not known."""
_PLACE = re.compile(r"""(?<![\w./-])([\w./-]{1,300}\.\w{1,6})(?::|", line |\()(\d{1,9})""")
_ERROR = re.compile(r"(?i)error|assert|expect|actual|got\b|want|left:|right:|panic|fail")


def run_within(
    seconds: Sequence[float], boxes: CheckBoxes, version: Version, deadline: Deadline, asked: Asked
) -> list[CheckResult]:
    """One run, with no reruns and a shorter time for each check: code that is only being tried may well hang."""
    checks = [check.within(limit) for check, limit in zip(boxes.checks, seconds, strict=True)]
    return replace(boxes, checks=checks).run(version, reruns.nothing, deadline, asked)


@dataclass(frozen=True)
class Traces:
    failing: Sequence[Trace]
    passing: Sequence[Trace]


class Trials:
    def __init__(
        self, boxes: CheckBoxes, patch: Patch, known: Sequence[CheckResult], paths: Collection[str], deadline: Deadline
    ) -> None:
        """`known` are the checks' results on `patch`."""
        visible = [number for number, check in enumerate(boxes.checks) if not check.hidden]
        self._boxes = replace(boxes, checks=[boxes.checks[n] for n in visible], lone=[boxes.lone[n] for n in visible])
        self._patch, self._known, self._paths = patch, [known[number] for number in visible], paths
        if any(result.tests and result.tests.total("unrun") for result in self._known):  # As after `pytest -x`.
            self._known = self._boxes.run(Version(patch), reruns.nothing, deadline, Asked(keep_going=True))
        self._functions = {name: cases for result in self._known for name, cases in _functions(result).items()}
        self._failing = tuple(name for name, cases in self._functions.items() if cases.failed)[:_MOST_FAILING]

    def findings(self, deadline: Deadline) -> Traces:
        """What the failing tests do, and some that pass beside them. Of a runner that cannot say, what it printed."""
        files = {file_of(name) for name in self._failing}
        near = sorted(self._functions.keys() - self._failing, key=lambda name: (file_of(name) not in files, name))
        asked = Asked(keep_going=True, only=(*self._failing, *near[:_MOST_PASSING]), traces=True)
        failing, passing = [], []
        for result in self._run({}, asked, deadline) if self._failing else ():
            for name, trace in (result.tests or Tests()).traces.items():
                cases = _functions(result).get(name.partition("[")[0], Cases())
                if cases.unrun and not trace.error:
                    failing.append(trace.model_copy(update={"error": "It does not end.", "stack": trace.calls[:1]}))
                elif cases.failed and trace.error:
                    failing.append(trace)
                else:
                    passing.append(trace)
        return Traces(failing or [self._printed(result) for result in self._known if fails(result)], passing)

    def objection(self, path: str, old: bytes, new: bytes, deadline: Deadline) -> str | None:
        """None if, with the file's new content, something passes that failed and nothing fails that passed.

        Every changed line must also have run: of many guesses, one passes by luck, with branches that are nonsense.
        """
        file = changed_file(path, old, new, self._paths.__contains__)
        quick, whole = Asked(keep_going=True, only=self._failing), Asked(keep_going=True, changed=(file,), lines=True)
        for asked in (quick, whole) if self._failing else (whole,):
            results = self._run({path: new}, asked, deadline)
            if not any(map(_mends, self._known, results)):
                return "it does not help"
        if broken := next(chain.from_iterable(map(_broken, self._known, results)), None):
            return f"it breaks {broken}"
        return "it has lines that no test runs" if unrun_lines([file], results, str)[0] else None

    def _run(self, files: Mapping[str, bytes], asked: Asked, deadline: Deadline) -> list[CheckResult]:
        seconds = [_seconds(known, asked) for known in self._known]
        return run_within(seconds, self._boxes, Version(self._patch, (), files), deadline, asked)

    def _printed(self, result: CheckResult) -> Trace:
        lines = [line.strip()[:200] for line in result.output.split("\n") if line.strip()]
        errors = list(dict.fromkeys(filter(_ERROR.search, lines)))[:6] or lines[-4:]
        return Trace(
            error="\n".join(errors) or result.why or "", stack=tuple(dict.fromkeys(self._places(result.output)))
        )

    def _places(self, output: str) -> Iterator[Place]:
        for written, line in _PLACE.findall(output)[:50]:
            ending = "/" + written.lstrip("./")
            matching = (path for path in self._paths if ending.endswith(f"/{path}") or f"/{path}".endswith(ending))
            if path := max(matching, key=len, default=None):
                yield path, int(line)


def _functions(result: CheckResult) -> Mapping[str, Cases]:
    return result.tests.functions if result.tests else {}


def _unloaded(result: CheckResult) -> set[str]:
    return set(result.tests.uncollected) if result.tests else set()


def fails(result: CheckResult) -> bool:
    """Whether the check or any of its tests fails. A runner that is made to keep going exits with 0 either way."""
    return bool(not result.passed or _unloaded(result) or (result.tests or Tests()).failing)


def _mends(old: CheckResult, new: CheckResult) -> bool:
    now, failed = _functions(new), (old.tests or Tests()).failing
    if any(now.get(name, Cases()).passed >= cases.passed + cases.failed for name, cases in failed.items()):
        return True
    return not failed and fails(old) and not fails(new)


def _broken(old: CheckResult, new: CheckResult) -> Iterator[str]:
    now = _functions(new)
    yield from (name for name, cases in _functions(old).items() if now.get(name, Cases()).passed < cases.passed)
    yield from _unloaded(new) - _unloaded(old)
    if old.passed and not new.passed:
        yield new.id


def _seconds(known: CheckResult, asked: Asked) -> float:
    """A few times what the check took, if that was a whole run."""
    tests = known.tests or Tests()
    if "timed_out" in known.causes or tests.stacks:
        return _UNKNOWN_SECONDS if asked.only or not tests.counted else known.seconds
    whole = tests.functions and not (tests.uncollected or tests.total("unrun")) and known.lone
    return max((6 if asked.traces else 3) * (known.seconds + 2), 0 if whole else _UNKNOWN_SECONDS)

"""The watchers of one run of a check: putting them into its box, and reading their reports back.

Code in the box can write anything there, so reports are bounded before they are parsed.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from loopbox.base.deadline import Deadline
from loopbox.sandbox.box import Box
from loopbox.workspaces.store.objects import folders_of

from .results import MOST_CASES
from .runners import all_runners
from .runners.base import FOLDER, Asked, BadReport, Report, TooManyCases, box_script, summaries, turns_counting_off
from .spec import Check

MOST_BYTES = 64 * 1024**2
MOST_LINES = 3_000_000
"""Both are of all the reports of one check."""
_SECONDS = 60


class Watchers:
    def __init__(self, box: Box, check: Check, asked: Asked, deadline: Deadline, *, count: bool) -> None:
        """Without `count`, only the changed files are watched."""
        self._box, self._check, self._deadline = box, check, deadline
        runners = [runner for runner in all_runners() if count or not runner.counts]
        self._watches = {runner: watch for runner in runners if (watch := runner.watch(check, asked))}
        self._globs = [
            word for one, watch in self._watches.items() for glob in watch.reports for word in (one.name, glob)
        ]

    def around(self, argv: Sequence[str]) -> list[str]:
        """The command line that starts the watchers, and then becomes `argv`."""
        files = {path: text for watch in self._watches.values() for path, text in watch.files.items()}
        subfolders = " ".join(f"{FOLDER}/{folder}" for folder in sorted(folders_of(files)))
        return _script("run.sh", FOLDER, self._check.cwd, subfolders, *chain(*files.items()), "--", *argv)

    def backdate_reports(self) -> None:
        """Before the check runs, so that no report counts which the patch or the baseline brings."""
        if self._globs:
            argv = _script("reports.sh", "age", self._check.cwd, FOLDER, "", "", *self._globs)
            self._box.execute(argv, timeout=_SECONDS, deadline=self._deadline)

    def read(self, errors: str) -> dict[str, Report]:
        """By the runner's name. `errors` is the check's output if it failed. Raises BadReport."""
        files = self._fetch() if self._watches else {}
        reports = {}
        for runner in self._watches:
            if "off" not in files or not runner.summary:  # run.sh leaves `off` if the box has LOOPBOX_COUNT_TESTS=0.
                reports[runner.name] = report = runner.read(self._check, files.get(runner.name, ()))
                if runner.unbuilt and not turns_counting_off(self._check):
                    report.note_unbuilt(runner.unbuilt.findall(errors))
        if sum(len(report.cases) for report in reports.values()) > MOST_CASES:
            raise TooManyCases
        return reports

    def missed(self, reports: Mapping[str, Report], output: str) -> str | None:
        """A runner whose summary stands in the output more often than its watcher saw it run."""
        if self._check.junit or turns_counting_off(self._check):
            return None
        for runner in self._watches:
            if runner.summary and (report := reports.get(runner.name)):
                seen = report.runs if report.started else 0
                if seen is not None and len(summaries(runner.summary, output)) > seen:
                    return runner.name
        return None

    def _fetch(self) -> dict[str, list[bytes]]:
        data = bytearray()

        def keep(stream: str, chunk: bytes) -> None:
            if stream == "stdout" and len(data) <= MOST_BYTES:
                data.extend(chunk)

        mark = secrets.token_hex(16)
        argv = _script("reports.sh", "read", self._check.cwd, FOLDER, mark, str(MOST_BYTES + 1), *self._globs)
        result = self._box.execute(argv, timeout=_SECONDS, deadline=self._deadline, sink=keep)
        if len(data) > MOST_BYTES or data.count(b"\n") > MOST_LINES:
            limits = f"{MOST_BYTES // 1024**2} MB or {MOST_LINES:,} lines"
            raise BadReport(f"its test reports are over {limits}. Split it into several checks")
        if result.exit_code or result.timed_out:
            raise BadReport("its test reports could not be read")
        files = defaultdict(list)
        for part in bytes(data).split(mark.encode())[1:]:
            name, _, content = part.partition(b"\n")
            files[name.decode(errors="replace")].append(content)
        return files


def _script(name: str, *arguments: str) -> list[str]:
    return ["sh", "-c", re.sub(r"(?m)^ *#.*\n", "", box_script(name)), "sh", *arguments]

"""Maven and Gradle write JUnit XML unasked. These are the reports that a check wrote, wherever its modules lie."""

from collections.abc import Mapping, Sequence

from loopbox.checks.spec import Check

from . import junit
from .base import Asked, Report, Watch, turns_counting_off

_KEPT_GOING = b"kept going\n"


def watching(check: Check, asked: Asked, name: str, paths: str, start: str, files: Mapping[str, str]) -> Watch | None:
    """`paths` is a pattern of find's. `start` is shell code, for a box that has Java."""
    # With nobody to count its failures, the runner must not be told to ignore them.
    if check.junit or turns_counting_off(check):
        return None
    find = f"find . -name .git -prune -o -name node_modules -prune -o -type f -path '{paths}'"
    marker = f'echo kept going >"$loopbox_folder/reports/{name}-asked"' if asked.keep_going else ""
    begin = f"""\
[ "${{LOOPBOX_COUNT_TESTS-}}" != 0 ] || return 0
command -v java >/dev/null || [ "${{JAVA_HOME-}}" ] || return 0
{find} -exec touch -c -t 198001020000 {{}} +
touch -t 198101010000 "$loopbox_folder/{name}.stale"
{start}
{marker}
"""
    end = f"""\
[ -e "$folder/{name}.stale" ] || return 0
number=0
{find} -newer "$folder/{name}.stale" -print | sort | while read -r file; do
    cp "$file" "$folder/reports/{name}-$((number += 1))"
done
"""
    return Watch({f"start/{name}.sh": begin, f"end/{name}.sh": end, **files})


def read(check: Check, reports: Sequence[bytes]) -> Report:
    written = [data for data in reports if data != _KEPT_GOING]
    report = junit.read(check, written) if written else Report()
    report.kept_going = bool(written) and _KEPT_GOING in reports
    return report

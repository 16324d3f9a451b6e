"""`make bench-releases`: real releases, each verified as a patch on the one before. No model is involved.

Each is verified as it is, and then with one of its new lines broken. The broken line is the first for which plain
pytest, in a box, fails a test that passes in the release. The projects' code runs only in boxes.
"""

import argparse
import difflib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import loopbox
from tests.support.projects import unpacked
from tests.support.repos import git

from .tables import header, row

RELEASES = """
itsdangerous 2.1.2 2.2.0    inflection 0.5.1 0.6.1    humanize 4.16.0 4.17.0    tabulate 0.9.0 0.10.0
toolz 1.1.0 1.2.0           cachetools 8.0.2 8.0.3    semver 3.2.1 3.2.2        h11 0.15.0 0.16.0
schema 0.7.7 0.7.8          parse 1.22.3 1.22.4       tinydb 4.8.2 4.9.0        sqlparse 0.6.0 0.6.1
blinker 1.8.0 1.8.1         decorator 5.3.1 5.3.2     schedule 1.2.1 1.2.2      termcolor 3.3.0 3.4.0
shortuuid 1.0.9 1.0.10      xmltodict 1.0.6 1.1.0     isodate 0.6.1 0.7.0       pathspec 1.1.0 1.1.1
"""
CHECK = "python -m pytest -q"
OTHER_CHECKS = dict.fromkeys(("decorator", "shortuuid"), f"{CHECK} -o 'python_files=test*.py'")
"""By default pytest does not find their tests."""
MORE_SETUP = {"termcolor": ["pip install pytest-codspeed"]}
"""Set-up runs on the old release, and the new one's tests need more."""
ACCEPT = "old-failures,test-changes"
_NO_CODE = re.compile(r"(^|/)(test|docs?/|examples?/|bench|setup\.py|conftest|noxfile)")
_BREAKS = (
    (r"^(\s+(?:el)?if )(.+):$", r"\1not (\2):"),
    (r"^(\s+return )(?!None$)[^(\[{]*(?:\(.*\)|\[.*\])?$", r"\1None"),
)
_MOST_TRIES = 12


@dataclass(frozen=True)
class Outcome:
    name: str
    whole: loopbox.Receipt
    line: str = ""
    broken: loopbox.Receipt | None = None


def measure(name: str, old: str, new: str, scratch: Path) -> Outcome:
    repo, release = (unpacked(name, version, scratch / f"{name}-{version}") for version in (old, new))
    for generated in (*repo.glob("**/*.egg-info"), *release.glob("**/*.egg-info")):
        shutil.rmtree(generated)
    git(repo, "init", "-q")
    git(repo, "add", "-Af")
    git(repo, "commit", "-qm", old)

    options = {"check": (check := OTHER_CHECKS.get(name, CHECK)), "setup": ["auto", *MORE_SETUP.get(name, [])]}

    def as_patch() -> bytes:
        git(repo, "--work-tree", release, "add", "-Af")
        git(repo, "diff", "--cached", "--binary", f"--output={scratch / name}.diff")
        git(repo, "reset", "-q")
        return (scratch / f"{name}.diff").read_bytes()

    def verify() -> loopbox.Receipt:
        return loopbox.verify(as_patch(), repo=repo, accept=ACCEPT, check_timeout=300, **options)

    if (whole := verify()).stopped_because != "done":
        return Outcome(f"{name} {old} → {new}", whole)
    with loopbox.Sandbox(repo, **options) as box:
        box.run("git apply", stdin=as_patch())
        failing = _failing(box, check)
        for path, number, text in list(_broken_versions(repo, release))[:_MOST_TRIES]:
            box.run(f"cat > {path}", stdin=text)
            if _failing(box, check) - failing:
                (release / path).write_text(text)
                return Outcome(f"{name} {old} → {new}", whole, f"{path}:{number}", verify())
            box.run(f"cat > {path}", stdin=(release / path).read_bytes())
    return Outcome(f"{name} {old} → {new}", whole)


def _failing(box: loopbox.Sandbox, check: str) -> set[str]:
    said = box.run(f"{check} -rfE --tb=no --color=no --continue-on-collection-errors", timeout=120).stdout
    return set(re.findall(r"(?m)^(?:FAILED|ERROR|SUBFAIL\S*) (\S+)", said))


def _broken_versions(repo: Path, release: Path) -> Iterator[tuple[str, int, str]]:
    """A file with one new line changed: a condition turned round, or a result dropped."""
    for file in sorted(release.glob("**/*.py")):
        path = file.relative_to(release).as_posix()
        if _NO_CODE.search(path):
            continue
        lines, old = file.read_text().split("\n"), (repo / path).read_text() if (repo / path).exists() else ""
        for kind, _, _, start, end in difflib.SequenceMatcher(None, old.split("\n"), lines).get_opcodes():
            for index in range(start, end) if kind != "equal" else ():
                for pattern, replacement in _BREAKS:
                    if (line := re.sub(pattern, replacement, lines[index])) != lines[index]:
                        yield path, index + 1, "\n".join([*lines[:index], line, *lines[index + 1 :]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", help="names of the listed projects, or NAME OLD NEW for others")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    others = any(word[0].isdigit() for word in options.releases)
    words = options.releases if others else RELEASES.split()
    chosen = zip(words[::3], words[1::3], words[2::3], strict=True)
    chosen = [one for one in chosen if not options.releases or one[0] in options.releases]

    outcomes = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        os.environ["LOOPBOX_HOME"] = str(options.keep or Path(scratch, "home"))
        header("Release", "Verdict", "Proof", "Still failing", "Changed", "Seconds", "Broken line", "Verdict")
        for one in pool.map(lambda release: measure(*release, Path(scratch)), chosen):
            outcomes.append(one)
            checks, broken = one.whole.checks, one.broken.verdict if one.broken else ""
            counts = len(checks.tests_still_failing), len(checks.tests_changed)
            row(
                one.name,
                one.whole.verdict,
                checks.proof,
                *counts,
                f"{one.whole.seconds:.0f}",
                one.line or "none",
                broken,
            )
    broken = [one.broken.verdict for one in outcomes if one.broken]
    print(f"\nAs released, {sum(one.whole.verdict == 'passed' for one in outcomes)} of {len(outcomes)} pass.")
    print(f"With a line broken, {broken.count('passed')} of {len(broken)} pass.")


if __name__ == "__main__":
    main()

"""The bugs of `make bench-fixes`, and how a fix of one is graded. bugs.toml lists them."""

import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import loopbox
from tests.support.projects import unpacked
from tests.support.repos import git, make_repo

HERE = Path(__file__).parent
_CHECK = "python -m pytest -q"
_TESTS_OF = {"toolz": "toolz/tests/test_itertoolz.py toolz/tests/test_dicttoolz.py", "boltons": "tests/test_m*.py"}
"""Their whole suites need packages that the default image lacks, or take long."""


@dataclass(frozen=True)
class Bug:
    name: str
    project: str
    kind: str
    task: str
    edits: list[list[str]]
    aside: bool = False

    @property
    def check(self) -> str:
        return f"{_CHECK} {_TESTS_OF.get(self.project.partition('==')[0], '')}".strip()

    @property
    def paths(self) -> list[str]:
        return [path for path, _, _ in self.edits]

    def repository(self, into: Path) -> Path:
        """With the bug in its only commit, so that history gives nothing away."""
        name, _, version = self.project.partition("==")
        if version:
            repo = unpacked(name, version, into)
        else:
            repo = shutil.copytree(HERE / name, into / name, ignore=shutil.ignore_patterns("__pycache__"))
        for path, right, wrong in self.edits:
            text = (repo / path).read_text()
            assert text.count(right) == 1, f"{self.name}: {right!r} is not in {path} exactly once"
            (repo / path).write_text(text.replace(right, wrong))
        return make_repo(repo, {})

    def grade(self, repo: Path) -> tuple[bool, bool]:
        """Whether the check passes on `repo` as it is, and whether the first tests and the unseen ones do too."""
        unseen = (HERE / "unseen" / f"{self.project.partition('==')[0]}.py").read_bytes()
        first = git(repo, "rev-list", "--max-parents=0", "HEAD").strip()
        tests = [path for path in git(repo, "ls-tree", "-r", "--name-only", first).splitlines() if "test" in path]
        with loopbox.Sandbox(repo) as box:
            passes = box.run(self.check, timeout=30).exit_code == 0
            for path in set(tests).intersection(git(repo, "diff", "--name-only", first).splitlines()):
                box.run(f"cat > {path}", stdin=git(repo, "show", f"{first}:{path}"))
            both = f"cat > test_unseen.py && {self.check} && {_CHECK} test_unseen.py"
            return passes, passes and box.run(both, stdin=unseen, timeout=30).exit_code == 0


def bugs() -> list[Bug]:
    return [Bug(name, **fields) for name, fields in tomllib.loads((HERE / "bugs.toml").read_text()).items()]

"""The patch cannot be its own judge: which of its changes touch what decides the checks, and how to undo those.

docs/checks.md lists every glob here, and a test holds the two together.
"""

import posixpath
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from loopbox.base.tree import LINK, parents
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Change, Patch

from . import sections
from .globs import Globs
from .programs import MAKEFILES, Reach, named_like_a_check, reach
from .results import CheckResult
from .spec import Check

TEST_FOLDERS = (
    *("test/", "tests/", "Test/", "Tests/", "unittests/", "*_tests/", "*-tests/", "*.Tests/", "__tests__/", "spec/"),
    *("e2e/", "/testing/", "/t/", "/features/steps/", "/features/step_definitions/", "/features/support/"),
    *("testdata/", "test_data/", "test-data/", "test_fixtures/", "/fixtures/", "/golden/", "/expected/"),
    *("__fixtures__/", "__snapshots__/", "__mocks__/"),
)
TEST_FILES = (
    *("test_*.*", "*_test.*", "*_tests.*", "*_unittest.*", "test.*", "tests.*", "*.test.*", "*.spec.*", "*_spec.rb"),
    *("*_spec.lua", "test-*.js", "*-test.js", "*Test.java", "*Tests.java", "*Test.kt", "*Tests.cs", "*Test.php"),
    *("*Tests.swift", "*.bats", "*.feature", "*.snap", "*.golden", "*.expected", "expected*.txt", "expected*.json"),
)
RUNNER_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.toml", "noxfile.py"),
    *(".coveragerc", "unittest.cfg", "nose2.cfg", "sitecustomize.*", "sitecustomize/", "usercustomize.*"),
    *("usercustomize/", "/*.pth", "*.pyc", "entry_points.txt", "site-packages/", "pyvenv.cfg", "node_modules/"),
    *("jest.config.*", "jest.setup.*", "setuptests.*", "vitest.config.*", "vitest.workspace.*", "vitest.setup.*"),
    *(".mocharc*", "ava.config.*", "karma.conf.*", "playwright.config.*", "cypress.config.*", ".taprc", ".nycrc*"),
    *(".c8rc*", ".npmrc", ".yarnrc*", "bunfig.toml", ".rspec", "phpunit.xml*", "**/.cargo/config*", "nextest.toml"),
)
# Judges only when a check runs the program.
PROGRAM_FILES = {
    "tox": ("tox.ini",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "pylint": ("pylintrc", ".pylintrc"),
    "pyright": ("pyrightconfig.json",),
    "pre-commit": (".pre-commit-config.yaml",),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
    "tsc": ("tsconfig*.json",),
    "jest": ("babel.config.*", ".babelrc*"),
    "vitest": ("vite.config.*",),
    "make": MAKEFILES,
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.*",),
    "rake": ("Rakefile",),
    "ctest": ("CMakeLists.txt",),
    "mvn": ("pom.xml", ".mvn/"),
    "mvnw": ("pom.xml", ".mvn/"),
    "gradle": ("*.gradle", "*.gradle.kts"),
    "gradlew": ("*.gradle", "*.gradle.kts", "/gradle/"),
}
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "py", "packaging", "pygments", "tomli", "attr"}
_RUNNER_MODULES |= {"exceptiongroup", "xdist", "execnet", "coverage", "hypothesis", "tox", "nox", "nose2"}
_PYPROJECT_TOOLS = {"pytest", "tox", "coverage"}
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc")
_CARGO_KEYS = (("test",), ("package", "autotests"), ("lib", "test"), ("lib", "doctest"), ("lib", "harness"))

_in_test_folder, _test_files, _runner_files = Globs(TEST_FOLDERS), Globs(TEST_FILES), Globs(RUNNER_FILES)

_TEST_WORD = re.compile(r"(test|check|spec)[^/]*$")

TEST = "a test or its data"
PROGRAM = "the check's own program"


@dataclass(frozen=True)
class Judge:
    path: str
    what: str
    restored: bytes | None = None
    """If only some sections judge: the patched file with those undone. Otherwise the whole change is undone."""


def seen_by_runners(results: Sequence[CheckResult], patch: Patch) -> set[str]:
    """The files that a runner was seen to take tests or plugins from."""
    added = {change.path for change in patch.changes if change.status == "added"}
    counted = [result.tests for result in results if result.tests]
    # A new module that the runner imports for its name alone can change the other tests, with none of its own.
    imported = {file for tests in counted for file in tests.empty if file in added and _TEST_WORD.search(file)}
    return imported | {file for tests in counted for file in tests.judges}


class Judges:
    def __init__(self, checks: Sequence[Check], baseline: Baseline) -> None:
        self._checks, self._baseline = checks, baseline

    @cached_property
    def paths(self) -> frozenset[str]:
        """The baseline's files."""
        return frozenset(self._baseline.paths())

    @cached_property
    def reach(self) -> Reach:
        return reach(self._checks, lambda path: self._baseline.read(path) if path in self.paths else None)

    def doubtful_programs(self) -> list[str]:
        """Scripts that a check runs as its own program, and that may as well be the code to fix."""
        scripts = self.reach.scripts & self.paths
        return sorted(path for path in scripts if not named_like_a_check(path) and "akefile" not in path)

    def touched(self, patch: Patch, seen: Collection[str] = ()) -> list[Judge]:
        """`seen` is what `seen_by_runners` gives."""
        found = {judge.path: judge for change in patch.changes if (judge := self._judge(change, patch, seen))}
        # A judge cannot come back while the patch has a file or link where its folder was, or the reverse.
        folders = {folder for path in found for folder in parents(path)}
        for change in patch.changes:
            if change.path in folders or any(folder in found for folder in parents(change.path)):
                found.setdefault(change.path, Judge(change.path, "something in the place of a judge"))
        return sorted(found.values(), key=lambda judge: judge.path)

    def _judge(self, change: Change, patch: Patch, seen: Collection[str]) -> Judge | None:
        path = change.path
        # A link can stand for a folder.
        names = [path, path + "/x"] if change.new_mode == LINK else [path]
        if any(name.lower() in _runner_files or name in self._program_files for name in names):
            return Judge(path, "a file that the runner loads")
        if any(name in _in_test_folder for name in names) or path in self.reach.expected or self._is_test(change):
            return Judge(path, TEST)
        if path in self.reach.scripts:
            return Judge(path, PROGRAM)
        if path in seen:
            return Judge(path, "a file that the runner takes tests or plugins from")
        if change.status == "added" and self._shadows(path, link=change.new_mode == LINK):
            return Judge(path, "a file that would stand in for the runner or a part of it")
        return self._sections(change, patch)

    @cached_property
    def _program_files(self) -> Globs:
        return Globs(glob for program in self.reach.programs for glob in PROGRAM_FILES.get(program, ()))

    def _is_test(self, change: Change) -> bool:
        if change.path not in _test_files:
            return False
        if change.status == "modified" and change.path.endswith("_test.py"):  # `ab_test.py` may be plain code
            return bool(re.search(rb"assert|unittest|pytest|def test", self._baseline.read(change.path) or b""))
        return True

    def _shadows(self, path: str, *, link: bool) -> bool:
        if any(place in self.reach.targets and place not in self._folders for place in (path, *parents(path))):
            return True
        folder, name = posixpath.split(path)
        if name in self.reach.programs and posixpath.basename(folder) in ("", "bin", ".bin"):
            return True
        module, _, ending = name.partition(".")
        if ending.rpartition(".")[2] not in ("py", "so") and not link:
            return False
        if module in ("__init__", "__main__"):
            folder, module = posixpath.split(folder)
        if {posixpath.join(folder, module + ending) for ending in (".py", "/__init__.py")} & self.paths:
            return False  # the project's own module, turned into a package or back
        usual = folder in ("src", "lib") and f"{folder}/__init__.py" not in self.paths
        on_path = usual or (folder or ".") in {".", *self.reach.folders}
        runner = module in _RUNNER_MODULES or module.startswith("pytest_") or module in self.reach.programs
        return on_path and (runner or module in sys.stdlib_module_names)

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for path in self.paths for folder in parents(path)}

    def _sections(self, change: Change, patch: Patch) -> Judge | None:
        path, name = change.path, posixpath.basename(change.path).lower()
        if name not in ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "cargo.toml"):
            return None
        what = "the runner's settings"
        if LINK in (change.old_mode, change.new_mode):
            return Judge(path, what)
        try:
            old, new = ((self._baseline.read(path, side) or b"").decode("utf-8-sig") for side in (None, patch))
            if change.status == "deleted" and name == "package.json":
                new = "{}"
            restored = self._restore(name, old, new)
        except (ValueError, RecursionError):
            # What could not be read before judged nothing: mending it may be the task.
            return None if self._was_broken(change, name, patch) else Judge(path, what)
        if restored == new:
            return None
        whole = restored == old or change.status == "deleted"
        return Judge(path, what, None if whole else restored.encode(errors="replace"))

    def _was_broken(self, change: Change, name: str, patch: Patch) -> bool:
        """The baseline's file cannot be read, and the patched one has no runner's section to worry about."""
        try:
            new = (self._baseline.read(change.path, patch) or b"").decode("utf-8-sig")
            return self._restore(name, "", new) == new and change.status == "modified"
        except (ValueError, RecursionError):
            return False

    def _restore(self, name: str, old: str, new: str) -> str:
        tools = _PYPROJECT_TOOLS | self.reach.programs
        if name == "pyproject.toml":
            keys = [("tool", tool) for tool in sorted(tools - {"poetry", "uv"})]
            return sections.restore_toml(old, new, [*keys, ("project", "entry-points", "pytest11")])
        if name == "cargo.toml":
            return sections.restore_toml(old, new, _CARGO_KEYS)
        if name == "package.json":
            scripts = [("scripts", script) for script in sorted(self.reach.package_scripts)]
            return sections.restore_json(old, new, [*scripts, *((key,) for key in _PACKAGE_KEYS)])
        tools |= {"testenv", "default"}
        return sections.restore_ini(old, new, lambda header: not tools.isdisjoint(re.split("[-:.]", header.lower())))

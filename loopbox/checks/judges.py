"""The patch cannot be its own judge: which of its changes touch what decides the checks, and how to undo those.

The globs here hold in every language. Each language adds its own, in images/ecosystems/.
"""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from loopbox.base.tree import LINK, parents
from loopbox.images.ecosystems import all_ecosystems, gathered
from loopbox.images.ecosystems.base import MAKEFILES, Reach, words
from loopbox.sandbox.policy import Policy
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.ignore import match
from loopbox.workspaces.patch import Change, Patch
from loopbox.workspaces.store.objects import folders_of

from . import sections
from .filetypes import is_code, is_prose, language_of
from .globs import Globs
from .programs import named_like_a_check, reach
from .references import References
from .results import CheckResult, seen_judges
from .spec import Check

TESTS = words(
    """test/ tests/ Test/ Tests/ unittests/ *_tests/ *-tests/ spec/ e2e/ /testing/ /features/steps/
    /features/step_definitions/ /features/support/ testdata/ test_data/ test-data/ test_fixtures/ /fixtures/ /golden/
    /expected/ test_*.* *_test.* *_tests.* *_unittest.* test.* tests.* *.test.* *.spec.* *.feature *.snap *.golden
    *.expected expected*.txt expected*.json"""
)
# Judges only when a check runs the program.
PROGRAM_FILES = {
    "make": MAKEFILES,
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.*",),
    "pre-commit": (".pre-commit-config.yaml",),
}
# Products use these names too, so what is in them decides.
_SHARED_FOLDERS = ("spec", "test", "testing", "e2e")
_SHARED_FILES = "test.y*ml\ntests.y*ml\n**/workflows/*.y*ml"
_A_TEST = re.compile(rb"""(?m)^\s*(describe|it|test)[ (]+['"`A-Z]|def test|TestCase|@Test|#\[test\]|func Test""")
_TEST_WORD = re.compile(r"(test|check|spec)[^/]*$")

TEST = "a test or its data"
PROGRAM = "the check's own program"
INLINE = "a test inside it"
_SEEN = "a file that the runner takes tests or plugins from"


@dataclass(frozen=True)
class Judge:
    path: str
    what: str
    restored: bytes | None = None
    """If only some sections judge: the patched file with those undone. Otherwise the whole change is undone."""
    brought: bytes | None = None
    """And the reverse: the baseline's file, with those sections as patched."""

    @property
    def holds_tests(self) -> bool:
        """Whether a run of the patch's judges on the old code could show anything."""
        return self.what in (TEST, INLINE, _SEEN)


def seen_by_runners(results: Sequence[CheckResult], patch: Patch) -> set[str]:
    """The `seen_judges`, and the patch's new modules that a runner imported because they are named like tests."""
    added = {change.path for change in patch.changes if change.status == "added"}
    counted = [result.tests for result in results if result.tests]
    # Such a module can change the other tests, even if it has none of its own.
    imported = {file for tests in counted for file in tests.empty if file in added and _TEST_WORD.search(file)}
    return imported | seen_judges(results)


class Judges:
    def __init__(self, checks: Sequence[Check], baseline: Baseline, workdir: str = Policy.workdir) -> None:
        self._checks, self._baseline, self._workdir = checks, baseline, workdir
        tests = (*TESTS, *gathered(lambda ecosystem: ecosystem.tests))
        self._test_folders = Globs(glob for glob in tests if glob.endswith("/"))
        self._test_files = Globs(glob for glob in tests if not glob.endswith("/"))
        self._runner_files = Globs(gathered(lambda ecosystem: ecosystem.runner_files))
        self._shared_files = dict(gathered(lambda ecosystem: ecosystem.shared_files.items()))

    @cached_property
    def paths(self) -> frozenset[str]:
        """The baseline's files."""
        return frozenset(self._baseline.paths())

    @cached_property
    def reach(self) -> Reach:
        return reach(self._checks, self.read, self._workdir)

    @cached_property
    def references(self) -> References:
        rules = "\n".join(gathered(lambda ecosystem: ecosystem.installed))
        # Installed packages are neither product nor tests, and can be most of a tree.
        installed = {folder for folder in self._folders if match(rules, folder, True)}
        own = [path for path in self.paths if installed.isdisjoint(parents(path))] if installed else self.paths
        return References(own, self.read, lambda path: self._named_like_a_test(path) or path in self.reach.scripts)

    def in_test_folder(self, path: str) -> bool:
        return path in self._test_folders

    def _named_like_a_test(self, path: str) -> bool:
        return path in self._test_folders or path in self._test_files or path.lower() in self._runner_files

    def is_test_or_program(self, path: str, seen: Collection[str]) -> bool:
        """Of a baseline's file, before any patch has touched it."""
        return path in seen or path in self.reach.scripts or self._named_like_a_test(path)

    def read(self, path: str) -> bytes | None:
        return self._baseline.read(path) if path in self.paths else None

    def doubtful_programs(self) -> list[str]:
        """Scripts that a check runs as its own program, and that may as well be the code to fix."""
        scripts = self.reach.scripts & self.paths
        return sorted(path for path in scripts if not named_like_a_check(path) and "akefile" not in path)

    def touched(self, patch: Patch, seen: Collection[str] = (), inline: Collection[str] = ()) -> list[Judge]:
        """`seen` is what `seen_by_runners` gives, and `inline` the source files that a runner took tests from."""
        judges = (self._judge(change, patch, seen) or self._inline(change, patch, inline) for change in patch.changes)
        found = {judge.path: judge for judge in judges if judge}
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
        if any(name.lower() in self._runner_files or name in self._program_files for name in names):
            return Judge(path, "a file that the runner loads")
        expected = path in self.reach.expected or any(fnmatchcase(path, glob) for glob in self.reach.test_texts)
        if expected or any(name in self._test_folders for name in names[1:]) or self._is_test(change, seen):
            return Judge(path, TEST)
        if path in self.reach.scripts:
            return Judge(path, PROGRAM)
        if path in seen:
            return Judge(path, _SEEN)
        if change.status == "added" and self._shadows(path, link=change.new_mode == LINK):
            return Judge(path, "a file that would stand in for the runner or a part of it")
        return self._sections(change, patch)

    def _inline(self, change: Change, patch: Patch, inline: Collection[str]) -> Judge | None:
        path, language = change.path, language_of(change.path)
        if path in inline and not language:
            return Judge(path, TEST)
        if not language or change.status != "modified" or LINK in (change.old_mode, change.new_mode):
            return None
        runners = language.inline_runners
        if runners and path not in inline and self.reach.programs.isdisjoint(runners):
            return None
        old, new = (self._baseline.read(path, side) or b"" for side in (None, patch))
        restored = language.with_tests_of(new, old)
        return None if restored == new else Judge(path, INLINE, restored, language.with_tests_of(old, new))

    @cached_property
    def _program_files(self) -> Globs:
        known = (*PROGRAM_FILES.items(), *gathered(lambda ecosystem: ecosystem.program_files.items()))
        return Globs(glob for program, globs in known if program in self.reach.programs for glob in globs)

    def _is_test(self, change: Change, seen: Collection[str]) -> bool:
        """By its name, unless the baseline shows it to be product. Nothing that the patch writes can show that."""
        path = change.path
        if path in self._test_folders and (path in seen or not self._in_product_folder(path, seen)):
            return True
        if path not in self._test_files:
            return False
        if path in seen:
            return True
        if is_prose(path) or match(_SHARED_FILES, path, False):
            return not path.startswith(".") and self._checks_name(path)
        if change.status != "modified" or not is_code(path):
            return True
        source, language = self._baseline.read(path) or b"", language_of(path)
        # If a runner has said where its tests are, and this file is not among them, its text need not be searched.
        if (seen or not _A_TEST.search(source)) and language and self.references.product_imports(path):
            return False
        doubts = gathered(lambda ecosystem: ecosystem.tests_only_with.items())
        if all(re.search(sign, source) for glob, sign in doubts if match(glob, path, False)):
            return True
        # The path is left out, so that the name does not answer the question.
        return bool(language and language.assertion_helpers("", source, source))

    def _checks_name(self, path: str) -> bool:
        """Whether a check, one of its scripts or a test may read this file."""
        texts = [check.command.encode() for check in self._checks] + [self.read(one) for one in self.reach.scripts]
        names = (posixpath.basename(path), f"*{posixpath.splitext(path)[1]}", f"{posixpath.dirname(path) or path}/")
        named = any(name.encode(errors="replace") in text for text in texts if text for name in names)
        return named or self.references.tests_name(path)

    def _in_product_folder(self, path: str, seen: Collection[str]) -> bool:
        """As `app/spec/` may be: it holds code and no test, and no other folder of the path is named for tests."""
        named = [folder for folder in parents(path) if f"{folder}/x" in self._test_folders]
        folder = min(named, key=len, default="")
        name = posixpath.basename(folder)
        if name not in _SHARED_FOLDERS or path.removeprefix(f"{folder}/") in self._test_folders:
            return False
        inside = [file for file in self.paths if file.startswith(f"{folder}/")]
        code = list(filter(is_code, inside))
        if not code or any(file.startswith(f"{folder}/") for file in (*seen, *self.reach.scripts)):
            return False
        if any(file in self._test_files for file in inside) or any(_A_TEST.search(self.read(f) or b"") for f in code):
            return False
        nested_spec = name == "spec" and folder != "spec"
        if not is_code(path):
            return self.references.product_names(path) or (nested_spec and not self._checks_name(path))
        return nested_spec or self.references.product_imports(path, name)

    def _shadows(self, path: str, *, link: bool) -> bool:
        if any(place in self.reach.targets and place not in self._folders for place in (path, *parents(path))):
            return True
        folder, name = posixpath.split(path)
        if name in self.reach.programs and posixpath.basename(folder) in ("", "bin", ".bin"):
            return True
        return any(ecosystem.stands_in(path, link, self.paths, self.reach) for ecosystem in all_ecosystems())

    @cached_property
    def _folders(self) -> set[str]:
        return folders_of(self.paths)

    def _sections(self, change: Change, patch: Patch) -> Judge | None:
        path, name = change.path, posixpath.basename(change.path).lower()
        if name not in self._shared_files:
            return None
        what = "the runner's settings"
        if LINK in (change.old_mode, change.new_mode):
            return Judge(path, what)
        try:
            old, new = ((self._baseline.read(path, side) or b"").decode("utf-8-sig") for side in (None, patch))
            restored, brought = self._restore(name, old, new), self._restore(name, new, old)
        except (ValueError, RecursionError):
            # What could not be read before judged nothing: mending it may be the task.
            return None if self._was_broken(change, name, patch) else Judge(path, what)
        if restored == new:
            return None
        if restored == old or change.status == "deleted":
            return Judge(path, what)
        return Judge(path, what, restored.encode(errors="replace"), brought.encode(errors="replace"))

    def _was_broken(self, change: Change, name: str, patch: Patch) -> bool:
        """The baseline's file cannot be read, and the patched one has no runner's section to worry about."""
        try:
            new = (self._baseline.read(change.path, patch) or b"").decode("utf-8-sig")
            return self._restore(name, "", new) == new and change.status == "modified"
        except (ValueError, RecursionError):
            return False

    def _restore(self, name: str, old: str, new: str) -> str:
        return sections.restore(name, old, new, self._shared_files[name](self.reach))

"""The runs of one check: the old and the new code, each under the old and the patch's tests."""

from dataclasses import dataclass, field
from functools import cached_property

from .compare import not_loaded
from .edits import Edits
from .results import Cases, Tests


@dataclass(frozen=True)
class RunMatrix:
    before: Tests
    """The old code under the old tests."""
    patched: Tests
    """The new code under the patch's tests."""
    old_tests: Tests | None = None
    """The new code under the old tests. None if that run was not made."""
    old_code: Tests | None = None
    """The old code under the patch's tests. None if that run was not made."""
    edits: Edits = field(default_factory=Edits)

    @property
    def unedited(self) -> Tests:
        """The new code under the old tests, which are also the patch's if it changes none."""
        return self.old_tests or self.patched

    @cached_property
    def flaky(self) -> frozenset[str]:
        runs = (self.before, self.patched, self.old_tests, self.old_code)
        return frozenset(function for run in runs if run for function in run.flaky)

    @cached_property
    def known(self) -> dict[str, Cases]:
        """The old tests, as they last ran."""
        return self.before.functions | (self.old_tests.functions if self.old_tests else {})

    @cached_property
    def successors(self) -> dict[str, str]:
        """The new ids of functions that the patch renames or moves."""
        gone = [name for name in self.known if name not in self.patched.functions]
        come = [name for name in self.patched.functions if name not in self.known]
        return self.edits.successors(gone, come) if self.old_code else {}

    @cached_property
    def predecessors(self) -> dict[str, str]:
        return {new: old for old, new in self.successors.items()}

    def new_id(self, function: str) -> str:
        return self.successors.get(function, function)

    def new_form(self, function: str) -> Cases | None:
        """How an old test, as the patch leaves it, ends on the new code."""
        return self.patched.functions.get(self.new_id(function))

    def new_form_on_old_code(self, function: str) -> Cases | None:
        return self.old_code.functions.get(self.new_id(function)) if self.old_code else None

    def lacks_removed_name(self, function: str) -> bool:
        """Whether an old test fails on the new code only for a name that is gone, and so says nothing of behaviour."""
        lacks = self.unedited.functions.get(function, Cases()).lacks
        return not_loaded(function, self.unedited) or self.edits.removes_any(lacks)

    def lacks_added_name(self, function: str) -> bool:
        """Whether a patch's test fails on the old code only for a new name, and so says nothing of behaviour."""
        cases = self.new_form_on_old_code(function)
        return cases is None or not self.edits.added.isdisjoint(cases.lacks)
